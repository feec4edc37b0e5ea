"""A revision: all that Guard and the watchdog enforce for one sandbox. `build.build_revision` makes one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from ..._profile.allow import AllowRule
from ..._profile.network import PublishedPort
from .boundary import Boundary
from .canonical import meaning, policy_hash, sha256
from .config import Budget, Canaries
from .credentials import LOGIN, Credential
from .l7 import L7
from .link import Link
from .policy import DEFAULT_LIMITS, Egress, GuardPolicy, Limits, egress_of, ordered, ordered_rules


@dataclass(frozen=True)
class Grant:
    """Destinations that a person approved, on top of the policy."""

    id: str
    rules: tuple[AllowRule, ...]
    approved_by: str
    expires: float | None = None  # Unix time


@dataclass(frozen=True)
class Revision:
    """Nothing here reads a clock: whoever applies revisions makes a new one when `expires` has passed."""

    policy: GuardPolicy = field(default_factory=GuardPolicy)  # without the grants
    l7: L7 = field(default_factory=L7)
    canaries: Canaries = field(default_factory=Canaries)
    boundary: Boundary = field(default_factory=Boundary)
    topology: str = "inside"
    timeout_ms: int = 10_000
    max_model_requests: int | None = None
    budget: Budget | None = None
    model_tools: tuple[str, ...] = ()  # what the provider may be asked to do
    models: tuple[str, ...] = ()  # patterns; none is any
    agent_settings: tuple[str, ...] = ()  # whole paths at the model's host that the agent may GET, at no cost
    dns_servers: tuple[str, ...] = ()
    dns_disabled: bool = False
    ports: tuple[PublishedPort, ...] = ()
    grants: tuple[Grant, ...] = ()
    opened: float | None = None  # the Unix time at which `airlock open` ends
    provisioning: bool = False

    @cached_property
    def base_hash(self) -> str:
        return policy_hash(self.policy)

    @cached_property
    def hash(self) -> str:
        return policy_hash(self.policy, self.granted, opened=self.opened is not None)

    @cached_property
    def digest(self) -> str:
        return sha256(meaning(replace(self, policy=GuardPolicy())) | {"policy": self.hash})

    @cached_property
    def granted(self) -> tuple[Egress, ...]:
        return ordered_rules(
            replace(rule, origin=f"grant {grant.id}, approved by {grant.approved_by}")
            for grant in self.grants
            for rule in egress_of(grant.rules)
        )

    @cached_property
    def listed(self) -> frozenset[str]:
        """The names and wildcards that a rule or a grant allows."""
        return frozenset(rule.host for rule in (*self.policy.egress, *self.granted))

    @cached_property
    def limits(self) -> Limits:
        """What is enforced, with defaults and the boundary's ceilings filled in. None is unlimited."""
        wanted = DEFAULT_LIMITS | self.policy.limits.given()
        ceilings = {name: min(most, wanted.get(name, most)) for name, most in self.boundary.limits.given().items()}
        return Limits(**wanted | ceilings, origin=self.policy.limits.origin)

    @cached_property
    def link(self) -> Link:
        return Link(self.boundary.link_cidr, any(":" in host for host in self.listed))

    @property
    def expires(self) -> float | None:
        """When the first grant, or the open window, ends."""
        ends = (self.opened, *(grant.expires for grant in self.grants))
        return min((end for end in ends if end is not None), default=None)

    @cached_property
    def token_hosts(self) -> tuple[str, ...]:
        """Where the agent gets and renews its tokens, if its login stays on the host."""
        return tuple(host for item in self.policy.credentials if item.type == LOGIN for host in item.hosts)

    @property
    def guest_credentials(self) -> tuple[Credential, ...]:
        """Those for which the guest gets a placeholder in a variable."""
        model = self.policy.model
        kept_out = model.credential if model and self.topology == "outside" else ""
        return tuple(item for item in self.policy.credentials if item.name != kept_out and item.type != LOGIN)

    @property
    def secret_names(self) -> tuple[str, ...]:
        """The variables whose values Guard needs."""
        proxy = self.boundary.upstream_proxy
        names = [name for item in self.policy.credentials for name in item.secret_names]
        return ordered(filter(None, [*names, proxy.credential if proxy else ""]))

    def only_port(self, host: str) -> int | None:
        """The model's host, its token host and a host service have one port, whatever wider rule covers them."""
        model = self.policy.model
        fixed = model if model and model.host == host else self.boundary.host_services.get(host)
        return fixed.port if fixed else 443 if host in self.token_hosts else None
