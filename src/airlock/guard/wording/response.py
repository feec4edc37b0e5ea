"""What Guard says for itself, where no origin answers."""

from dataclasses import dataclass

from ..messages import Headers


@dataclass(frozen=True)
class LocalResponse:
    """A whole response of Guard's own."""

    status: int
    content_type: str
    body: bytes
    headers: Headers = ()
    after_body: bool = False  # for a client that misreads a response which comes while it is still sending
