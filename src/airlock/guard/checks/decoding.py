"""If any stage reads the response, it is asked for with no compression, and inflated or refused if it has some."""

from collections.abc import Iterable, Iterator

from airlock.library.policy import Reason

from ..inspectors import aws
from ..inspectors.coding import CODINGS, Inflater
from ..inspectors.heads import coding
from ..messages import Chunk, Request, Response, header, without
from ..refusal import Refusal
from .stage import Stage


class Decoding(Stage):
    _inflater: Inflater | None = None

    def depart(self, head: Request) -> None:
        """Not sooner: an inspector knows whether it wants the response only when it has read the request's body."""
        if self.exchange.reads_response:
            grpc = ((b"grpc-accept-encoding", b"identity"),) if header(head.headers, b"grpc-accept-encoding") else ()
            rest = without(head.headers, b"accept-encoding", b"grpc-accept-encoding", b"sec-websocket-extensions")
            head.headers = (*rest, (b"accept-encoding", b"identity"), *grpc)

    def response_head(self, head: Response) -> None:
        self.exchange.reads_response &= not aws.is_object(self.exchange.decision, self.exchange.request, head)
        if self.exchange.bodiless or not self.exchange.reads_response:
            return
        for name, value in head.headers:
            if name in (b"grpc-encoding", b"sec-websocket-extensions") and value != b"identity":
                raise _unreadable("its messages are compressed")
        if coded := coding(head.headers):
            if coded not in CODINGS:
                raise _unreadable("its Content-Encoding is not gzip, deflate or zstd")
            self._inflater = Inflater(coded)
            head.headers = without(head.headers, b"content-encoding")

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        return (chunk,) if self._inflater is None else _inflate(self._inflater, chunk)


def _inflate(inflater: Inflater, chunk: Chunk) -> Iterator[Chunk]:
    try:
        yield from map(Chunk, inflater.feed(chunk.data, chunk.end))
    except ValueError as error:
        raise _unreadable(error) from None
    yield Chunk(b"", chunk.end, chunk.trailers)


def _unreadable(why: object) -> Refusal:
    return Refusal(Reason.UNREADABLE_RESPONSE, detail=f"The response cannot be checked: {why}.")
