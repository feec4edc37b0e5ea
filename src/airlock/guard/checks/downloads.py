"""At a download-only host, a request carries only what a download needs. `Route` has checked its method and path."""

from collections.abc import Iterable

from airlock.library.policy import download_kind

from ..inspectors.downloads import Body
from ..inspectors.handouts import Handouts
from ..keyring import KEY_HEADERS
from ..messages import Chunk, Request, Response
from .stage import Stage

# Any other header is dropped, since some service takes it for a credential.
_PASSED = KEY_HEADERS | {
    *b"accept accept-encoding accept-language content-encoding content-type git-protocol user-agent".split(),
    *b"cache-control if-match if-modified-since if-none-match if-range if-unmodified-since pragma range".split(),
    b"x-github-api-version",
}


class Downloads(Stage):
    terms = ("download",)

    def applies(self) -> bool:
        return self.exchange.decision.download_only

    def request_head(self, head: Request) -> None:
        exchange, kind = self.exchange, download_kind(head.method, head.target)
        self._body = Body(kind, head)
        self._handouts = Handouts(exchange.counters.issued, exchange.to.host, kind, head)
        exchange.reads_response |= self._handouts.in_body

    def request_body(self, chunk: Chunk) -> None:
        chunk.become(self._body.feed(chunk.data, chunk.end))
        chunk.trailers = ()

    def depart(self, head: Request) -> None:
        passed = _PASSED | {credential.header.encode() for credential in self.exchange.decision.credentials}
        head.headers = tuple(pair for pair in head.headers if pair[0] in passed or self.exchange.was_issued(*pair))

    def response_head(self, head: Response) -> None:
        self._handouts.read_head(head)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        chunk.data = self._handouts.feed(chunk.data, chunk.end)
        return (chunk,)
