"""At a download-only host, a request carries only what a download needs. `Route` has checked its method and path."""

from airlock.library.policy import download_kind

from ..inspectors.downloads import NEEDED_HEADERS, Body
from ..inspectors.keys import takes_a_key
from ..messages import Chunk, Request
from .stage import Stage


class Downloads(Stage):
    terms = ("download",)

    def applies(self) -> bool:
        return self.exchange.decision.download_only

    def request_head(self, head: Request) -> None:
        self._body = Body(download_kind(head.method, head.target), head)

    def request_body(self, chunk: Chunk) -> None:
        chunk.become(self._body.feed(chunk.data, chunk.end))
        chunk.trailers = ()

    def depart(self, head: Request) -> None:
        """A header that takes a key has passed `Credentials`."""
        bound, host, issued = self.exchange.decision.credentials, self.exchange.to.host, self.exchange.counters.issued
        head.headers = tuple(
            (name, value)
            for name, value in head.headers
            if name in NEEDED_HEADERS or takes_a_key(name, bound) or issued.find(host, name, value)
        )
