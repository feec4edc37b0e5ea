"""Refuses a placeholder that is out of place and a stranger's key, and puts the real key in as the request leaves."""

from ..keyring import Swap
from ..messages import Chunk, Request, Response, without
from ..patterns import substitutes
from .stage import Stage


class Credentials(Stage):
    def request_head(self, head: Request) -> None:
        self._swap = self._work_out(head)
        self.terms = (self._swap.credential,)

    def request_body(self, chunk: Chunk) -> None:
        if chunk.trailers:
            self.exchange.config.keyring.check_trailers(chunk.trailers, self.exchange.decision.credentials)

    def depart(self, head: Request) -> None:
        exchange = self.exchange
        swap = self._work_out(head) if exchange.reconfigured else self._swap  # the keys of this moment
        head.headers = swap.headers
        exchange.credential, exchange.echoes = swap.credential, swap.echoes
        if exchange.decision.proxied and exchange.to.scheme == "http" and exchange.config.proxy_token:
            # A proxy's error page may quote the request.
            exchange.echoes = {**exchange.echoes, **substitutes(exchange.config.proxy_token, b"hidden")}
        exchange.reads_response |= bool(exchange.echoes)

    def response_head(self, head: Response) -> None:
        if self.exchange.decision.credentials or self.exchange.credential:
            head.headers = without(head.headers, b"set-cookie")  # a session that the real key opened

    def _work_out(self, head: Request) -> Swap:
        return self.exchange.config.keyring.swap(head, self.exchange.decision, self.exchange.was_issued)
