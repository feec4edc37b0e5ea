"""Refuses a placeholder that is out of place and a stranger's key, and puts the real key in as the request leaves."""

from ..keyring import Swap
from ..messages import Chunk, Request, Response, without
from ..patterns import substitutes
from .stage import Stage


class Credentials(Stage):
    def request_head(self, head: Request) -> None:
        self._work_out(head)
        self.terms = tuple(self.exchange.swap.used)

    def request_body(self, chunk: Chunk) -> None:
        if chunk.trailers:
            self.exchange.config.keyring.check_trailers(chunk.trailers, self.exchange.decision.credentials)

    def depart(self, head: Request) -> None:
        exchange = self.exchange
        if exchange.reconfigured or exchange.changes_login:
            self._work_out(head)  # the keys of this moment
        head.headers, head.target = exchange.swap.headers, exchange.swap.target
        if exchange.decision.proxied and exchange.to.scheme == "http" and exchange.config.proxy_token:
            exchange.swap.echoes |= substitutes(exchange.config.proxy_token, b"hidden")  # its error page may quote it
        exchange.reads_response |= bool(exchange.swap.echoes)

    def response_head(self, head: Response) -> None:
        if self.exchange.decision.credentials or self.exchange.credential:
            head.headers = without(head.headers, b"set-cookie")  # a session that the real key opened

    def _work_out(self, head: Request) -> None:
        exchange = self.exchange
        exchange.swap = Swap(exchange.config.keyring, exchange.counters.issued, exchange.to, exchange.decision, head)
