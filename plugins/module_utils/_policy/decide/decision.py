"""What is asked of a policy, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass

from ..._profile.allow import SCHEME_PORTS
from ..schema import hosts
from ..schema.boundary import Service
from ..schema.l7 import GitRule, GraphqlRules, HttpRule, McpRules
from ..schema.policy import Credential, Egress, Model
from .reasons import Reason

RequestRule = Egress | Model | HttpRule


@dataclass(frozen=True)
class Question:
    """A look-up; with a port, a connection; with a method, a request. `address` is what the name resolved to."""

    host: str
    port: int | None = None
    scheme: str = ""
    method: str = ""
    target: str = ""
    address: str = ""

    def __str__(self) -> str:
        if self.method:
            port = None if self.port == SCHEME_PORTS.get(self.scheme) and ":" not in self.host else self.port
            return f"{self.method} {self.scheme}://{hosts.destination(self.host, port)}{self.target}"
        text = f"connect to {hosts.destination(self.host, self.port)}" if self.port else f"look up {self.host}"
        return f"{text} at {self.address}" if self.address else text


@dataclass(frozen=True)
class Decision:
    """An allowed connection or request also says how to carry it."""

    reason: Reason
    rule: str  # in a reader's words; a denial's may quote the guest
    origin: str = ""  # where the rule was written
    inspected: bool = False  # each request must be checked; what is not HTTP is refused
    decrypt: bool = False  # Guard may end TLS here; if inspected without this, only plain HTTP passes
    model: bool = False
    credentials: tuple[Credential, ...] = ()  # bound here
    service: Service | None = None  # dial this, and resolve nothing
    proxied: bool = False  # go through the boundary's upstream_proxy, by name
    git: tuple[GitRule, ...] = ()
    layers: tuple[tuple[RequestRule, ...], ...] = ()  # a request must pass one rule of each
    # For requests only:
    read_only: bool = False
    mcp: McpRules | None = None
    graphql: GraphqlRules | None = None

    @property
    def allowed(self) -> bool:
        return self.reason.allows
