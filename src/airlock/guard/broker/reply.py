"""What happens to a response on its way to the guest: decoded, metered, rewritten, and cleared of secrets. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from airlock.library.policy import Reason

from ..inspect import Inspection
from ..limits.usage import Meter
from ..messages import UPGRADED, Headers, Response, Spelling, coding, header, is_grpc, remembered, without
from ..patterns import Inflater, Redactor
from ..refusal import Refused
from . import frames


class Reply:
    """Changes `head` to suit the body that `feed` gives."""

    def __init__(
        self,
        head: Response,
        bodiless: bool,
        echoes: Mapping[bytes, bytes],
        inspection: Inspection | None,
        meter: Meter | None,
    ) -> None:
        self._echoes, self._meter = echoes, meter
        self._inflater: Inflater | None = None
        self._frames: frames.Frames | None = None
        self._redactor = self._rewriter = None
        if echoes:
            head.headers = self.clean(head.headers, head.spelling)
        if bodiless or not (echoes or meter or inspection):
            return
        if inspection is not None and inspection.rewrites:
            self._rewriter = inspection.rewriter(head.headers)
        if echoes:
            if head.status == UPGRADED or is_grpc(head.headers):
                # A message has no closing newline, and its length is already written.
                self._frames = frames.Frames(frames.websocket if head.status == UPGRADED else frames.grpc)
                echoes = {secret: b"*" * len(secret) for secret in echoes}
            self._redactor = Redactor(echoes)
        if (echoes or self._rewriter or meter) and (coded := _readable_coding(head.headers)):
            self._decode(head, coded)
        if echoes or self._rewriter or self._inflater:
            head.length = None

    def clean(self, headers: Headers, spelling: Spelling) -> Headers:
        if not any(map(_text(headers, spelling).__contains__, self._echoes)):
            return headers
        redactor, lowered = Redactor(self._echoes), [secret.lower() for secret in self._echoes]
        kept = [pair for pair in headers if not any(secret in pair[0] for secret in lowered)]
        return tuple((name, redactor.feed(value, whole=True)) for name, value in kept)

    def feed(self, data: bytes, end: bool) -> Iterable[tuple[bytes, bool]]:
        """Pieces for the guest, at least one, each with whether it is the last of the body."""
        return [(self._filter(data, end), end)] if self._inflater is None else self._inflate(self._inflater, data, end)

    def _inflate(self, inflater: Inflater, data: bytes, end: bool) -> Iterator[tuple[bytes, bool]]:
        try:
            for piece in inflater.feed(data, end):
                yield self._filter(piece, False), False
        except ValueError as error:
            raise _unreadable(str(error)) from None
        yield self._filter(b"", end), end

    def _filter(self, data: bytes, end: bool) -> bytes:
        if self._meter is not None:
            self._meter.feed(data)
        if self._rewriter is not None:
            data = self._rewriter.feed(data, end)
        if self._redactor is None:
            return data
        return self._redactor.feed(data, end or (self._frames is not None and self._frames.ends_with(data)))

    def _decode(self, head: Response, coded: bytes) -> None:
        try:
            self._inflater = Inflater(coded)
        except ValueError as error:
            raise _unreadable(str(error)) from None
        head.headers = without(head.headers, b"content-encoding")


@remembered
def readable(headers: Headers) -> Headers:
    """A request's headers, changed to ask for a response that Guard can read."""
    asked = without(headers, b"accept-encoding", b"grpc-accept-encoding", b"sec-websocket-extensions")
    asked += ((b"accept-encoding", b"identity"),)
    if header(headers, b"grpc-accept-encoding"):
        asked += ((b"grpc-accept-encoding", b"identity"),)
    return asked


@remembered
def _readable_coding(headers: Headers) -> bytes:
    """The request asked for no compression, but an origin is free to use it."""
    for name, value in headers:
        if name in (b"grpc-encoding", b"sec-websocket-extensions") and value != b"identity":
            raise _unreadable("its messages are compressed")
    return coding(headers)


@remembered
def _text(headers: Headers, spelling: Spelling) -> bytes:
    return b"\n".join([*spelling, *[part for pair in headers for part in pair]])


def _unreadable(why: str) -> Refused:
    return Refused(Reason.UNREADABLE_RESPONSE, detail=f"The response cannot be checked: {why}.")
