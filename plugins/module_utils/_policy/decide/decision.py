"""What a policy answers."""

from __future__ import annotations

from typing import NamedTuple

from ..schema.boundary import Service
from ..schema.credentials import Credential
from ..schema.l7 import GitRule, GraphqlRules, HttpRule, McpRules
from ..schema.policy import Egress, Model
from .reasons import Reason

RequestRule = Egress | Model | HttpRule


class Decision(NamedTuple):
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
    download_only: bool = False
    layers: tuple[tuple[RequestRule, ...], ...] = ()  # a request must pass one rule of each
    # For requests only:
    read_only: bool = False
    no_body: bool = False  # nothing would read or count one
    mcp: McpRules | None = None
    graphql: GraphqlRules | None = None

    @property
    def allowed(self) -> bool:
        return self.reason.allows
