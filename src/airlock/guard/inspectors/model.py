"""Reads a model request far enough to bound what it may cost."""

from airlock.library.policy import Reason
from airlock.tokens import Reservation, reservation

from ..messages import Request, coding
from ..refusal import Refusal
from .coding import Inflater

MAX_READ = 4 * 1024 * 1024  # of a request, to find its cap on output


def price(head: Request, body: bytearray, end: bool) -> Reservation | None:
    """None while more of the body is worth waiting for."""
    if not end and max(head.length or 0, len(body)) <= MAX_READ:
        return None
    decoded = _inflated(bytes(body), coded, end) if (coded := coding(head.headers)) else bytes(body)
    return reservation(head.target, decoded if end else None, max(head.length or 0, len(decoded)))


def _inflated(body: bytes, coded: bytes, end: bool) -> bytes:
    decoded = bytearray()
    try:
        for piece in Inflater(coded).feed(body, end):
            decoded += piece
            if len(decoded) > MAX_READ:
                break
        if not end or len(decoded) > MAX_READ:
            raise ValueError(f"it is compressed and holds more than {MAX_READ} bytes")
    except ValueError as error:
        detail = f"The request's cost cannot be bounded: {error}. Send it uncompressed."
        raise Refusal(Reason.UNINSPECTABLE, "budget", detail) from None
    return bytes(decoded)
