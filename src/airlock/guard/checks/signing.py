"""The guest signs for AWS with its placeholder. Guard signs again with the real key, over what really leaves."""

from airlock.library.policy import SIGV4

from ..inspectors import aws, sigv4
from ..messages import Chunk, Request, Response
from .stage import Stage


class Signing(Stage):
    terms = ("signed",)

    def applies(self) -> bool:
        return any(credential.type == SIGV4 for credential in self.exchange.decision.credentials)

    def request_head(self, head: Request) -> None:
        self._signed = sigv4.read(head)
        aws.refuse_other_keys(head, self._signed)
        self._body = aws.Body(head, self._signed)
        self.exchange.reads_response = True

    def request_body(self, chunk: Chunk) -> None:
        self._body.feed(chunk)

    def depart(self, head: Request) -> None:
        if self._signed:
            names = [each.name for each in self.exchange.decision.credentials if each.type == SIGV4]
            self._secret = sigv4.secret_for(head, map(self.exchange.config.keyring.secrets.get, names))
            self._signature = sigv4.sign(head, self._signed, self._secret, self._body.whole)

    def response_head(self, head: Response) -> None:
        self._answer = aws.Answer(head, self.exchange.to.host, self.exchange.decision.model)
        if self._signed:
            self.exchange.swap.echoes |= aws.echoes(self._signature, self._secret, head.status)

    def response_body(self, chunk: Chunk) -> tuple[Chunk, ...]:
        return self._answer.feed(chunk)
