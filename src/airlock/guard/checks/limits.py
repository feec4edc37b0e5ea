"""A request against the limits on rate, concurrency and bytes. One that is refused for its head counts towards none."""

from collections.abc import Iterable

from airlock.library.policy import hosts

from ..inspectors.heads import size
from ..messages import Chunk, Request, Response
from .stage import Stage


class Limits(Stage):
    _head = _body = 0  # the bytes that leave at departure; trailers count as a head

    def applies(self) -> bool:
        return self.exchange.to.host != hosts.INTERNAL

    def request_head(self, head: Request) -> None:
        self._head = len(head.method) + len(head.target) + len(head.authority) + size(head.headers)
        self.exchange.quota.check_out(head.length or 0, self._head)
        self.exchange.quota.admit(self.exchange.config.share(self.exchange.to.host))

    def request_body(self, chunk: Chunk) -> None:
        exchange = self.exchange
        if exchange.departed:
            exchange.quota.count_out(len(chunk.data), size(chunk.trailers))
            return
        exchange.quota.check_out(exchange.received)
        if chunk.held:
            exchange.quota.hold(exchange.received)
        self._body = len(chunk.data)
        self._head += size(chunk.trailers)

    def depart(self, head: Request) -> None:
        self.exchange.quota.count_out(self._body, self._head)

    def response_head(self, head: Response) -> None:
        if not self.exchange.changes_login:  # that answer is the only copy of the tokens
            self.exchange.quota.count_in(0, size(head.headers), 0 if self.exchange.bodiless else head.length or 0)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        if not self.exchange.changes_login:
            self.exchange.quota.count_in(len(chunk.data), size(chunk.trailers))
        return (chunk,)
