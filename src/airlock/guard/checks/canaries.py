"""A request that holds a planted value is refused, and that refusal stops all of the sandbox's traffic."""

from ..messages import Chunk, Request
from .stage import Stage

SHORT_BODY = 16384


class CanarySearch(Stage):
    """A short body is held until it is whole, so that not even the head of such a request leaves.

    A longer one, or one of no stated length, may be a stream, and goes on as it is searched.
    """

    def applies(self) -> bool:
        return bool(self.exchange.config.canaries)

    def request_head(self, head: Request) -> None:
        self.exchange.config.canaries.check_head(head)
        self._search = self.exchange.config.canaries.search(head.headers)
        self._held = b"" if head.length and head.length <= SHORT_BODY else None

    def request_body(self, chunk: Chunk) -> None:
        self._search.feed(chunk.data)
        self.exchange.config.canaries.check(*map(b"\n".join, chunk.trailers))
        if self._held is not None:
            self._held += chunk.data
            chunk.become(self._held if chunk.end else None)
