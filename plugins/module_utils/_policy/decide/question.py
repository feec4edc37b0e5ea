"""A question for the Decider, as a value: what the verifier, `probe` and `explain` store, replay and print."""

from __future__ import annotations

from dataclasses import dataclass

from ..._profile.allow import SCHEME_PORTS
from ..schema import hosts
from .decider import Decider
from .decision import Decision


@dataclass(frozen=True)
class Question:
    """A look-up; with a port, a connection; with a method, a request. `address` is what the name resolved to."""

    host: str
    port: int | None = None
    scheme: str = ""
    method: str = ""
    target: str = ""
    address: str = ""

    def put_to(self, decider: Decider) -> Decision:
        if self.port is None:
            return decider.resolve(self.host)
        route = decider.dial(self.host, self.port, self.address)
        if route.allowed and self.method:
            return decider.request(self.host, self.port, self.scheme, self.method, self.target)
        return route

    def __str__(self) -> str:
        if self.method:
            port = None if self.port == SCHEME_PORTS.get(self.scheme) and ":" not in self.host else self.port
            return f"{self.method} {self.scheme}://{hosts.destination(self.host, port)}{self.target}"
        text = f"connect to {hosts.destination(self.host, self.port)}" if self.port else f"look up {self.host}"
        return f"{text} at {self.address}" if self.address else text
