"""A real key that the origin sends back, in a header, a body or a trailer, never reaches the guest."""

from collections.abc import Iterable

from ..inspectors import frames
from ..inspectors.event_stream import EventRedactor, is_event_stream
from ..inspectors.heads import is_grpc
from ..messages import UPGRADED, Chunk, Headers, Response, Spelling
from ..patterns import Redactor
from .stage import Stage


class Redaction(Stage):
    _redactor: Redactor | EventRedactor | None = None
    _frames: frames.Frames | None = None

    def response_head(self, head: Response) -> None:
        if not (echoes := self.exchange.swap.echoes):
            return
        head.headers = self._clean(head.headers, head.spelling)
        if head.status == UPGRADED or is_grpc(head.headers):
            self._frames = frames.Frames(frames.websocket if head.status == UPGRADED else frames.grpc)
        if keeps_length := self._frames is not None or not self.exchange.reads_response:  # a message's, or a file's
            echoes = {secret: b"*" * len(secret) for secret in echoes}
        self._redactor = (EventRedactor if is_event_stream(head.headers) and not keeps_length else Redactor)(echoes)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        if self._redactor is not None:
            whole = chunk.end or (self._frames is not None and self._frames.ends_with(chunk.data))
            chunk.data = self._redactor.feed(chunk.data, whole)
            chunk.trailers = chunk.trailers and self._clean(chunk.trailers)
        return (chunk,)

    def _clean(self, headers: Headers, spelling: Spelling = ()) -> Headers:
        echoes, text = self.exchange.swap.echoes, b"\n".join([*spelling, *[part for pair in headers for part in pair]])
        if not any(map(text.__contains__, echoes)):
            return headers
        redactor, lowered = Redactor(echoes), [secret.lower() for secret in echoes]
        kept = [pair for pair in headers if not any(secret in pair[0] for secret in lowered)]
        return tuple((name, redactor.feed(value, whole=True)) for name, value in kept)
