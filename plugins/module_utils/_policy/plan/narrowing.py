"""What stays in force when a host refuses a sandbox's change: only what both the old policy and the new one allow.

The new policy may be contradictory, and its secrets missing, so nothing of it is trusted to widen. The two sets of
egress rules are intersected. Rules on requests (the model, credentials and `l7`) cannot be, so those of one side are
tried, less every destination at which they allow more than the other side's. The plan's own comparison then judges
the result. If it finds a gain over either policy, whichever side was tried, nothing is allowed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..decide.indexed import IndexedDecider
from ..schema import hosts, path_rules, paths
from ..schema.boundary import HostNetwork
from ..schema.credentials import LOGIN, Credential
from ..schema.policy import Egress, GuardPolicy, Limits, ordered, ordered_rules
from ..schema.revision import Revision
from ..schema.sandbox import Sandbox
from ..verify.templates import Assembly
from .changes import plan
from .deployment import Site
from .reach import INTERCEPTION, wider_at


def narrowed(current: Revision, sandbox: Sandbox, site: Site, host_network: HostNetwork) -> Revision:
    """`current`, under the site's boundary, less all that the sandbox's declaration takes away."""
    assembly = Assembly(sandbox.guard, sandbox.profile.network, site.registries, sandbox.agent, sandbox.agent_auth)
    declared = replace(assembly.revision(site.boundary), grants=current.grants, opened=current.opened)
    # A new canary file or variable has no value until it is planted.
    canaries = replace(current.canaries, hostnames=_both(current.canaries.hostnames, declared.canaries.hostnames))
    old, new = replace(current, boundary=site.boundary, canaries=canaries), replace(declared, canaries=canaries)
    if not _gains(old, new, host_network):
        return old
    for base in (new, old):
        candidate = _without_wider(_common(base, old, new), (old, new), host_network)
        if not any(_is_wider(candidate, side, host_network) for side in (old, new)):
            return candidate
    return replace(old, policy=GuardPolicy(), ports=(), grants=(), opened=None)


def _both(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return old if set(new) <= set(old) else ordered([*old, *new])


def _gains(mine: Revision, other: Revision, host_network: HostNetwork) -> bool:
    """That Guard reads more is no gain of the guest's."""
    sandbox = Sandbox("")
    gained = plan((sandbox, other), (sandbox, mine), host_network, {}).gained
    return any(access.topic != INTERCEPTION for access in gained)


def _is_wider(mine: Revision, other: Revision, host_network: HostNetwork) -> bool:
    at_some_destination = any(wider_at(IndexedDecider(mine, host_network), IndexedDecider(other, host_network)))
    return at_some_destination or _gains(mine, other, host_network)


def _common(base: Revision, old: Revision, new: Revision) -> Revision:
    """`base`, with the lesser of all that can be compared, and the resolver as it was."""
    limits = [side.limits.given() for side in (old, new)]
    policy = replace(
        base.policy,
        egress=ordered_rules(_common_rules(old.policy.egress, new.policy.egress)),
        deny_lan=old.policy.deny_lan is not False or new.policy.deny_lan is not False,
        credentials=tuple(item for item in base.policy.credentials if _has_value(item, old, new)),
        limits=Limits(
            **{name: min(each[name] for each in limits if name in each) for name in limits[0] | limits[1]},
            origin=base.policy.limits.origin,
        ),
    )
    caps = [cap for cap in (old.max_model_requests, new.max_model_requests) if cap is not None]
    return replace(
        base,
        policy=policy,
        max_model_requests=min(caps, default=None),
        budget=min(filter(None, (old.budget, new.budget)), key=lambda budget: budget.tokens, default=None),
        model_tools=tuple(tool for tool in old.model_tools if tool in new.model_tools),
        agent_settings=tuple(path for path in old.agent_settings if path in new.agent_settings),
        ports=tuple(port for port in old.ports if port in new.ports),
        timeout_ms=min(old.timeout_ms, new.timeout_ms),
        dns_servers=old.dns_servers,
        dns_disabled=old.dns_disabled,  # the guest's own settings go with it
    )


def _has_value(item: Credential, old: Revision, new: Revision) -> bool:
    if item.from_command:  # it is run only if both name it
        same = (item.name, item.variables, item.from_command)
        sides = (side.policy.credentials for side in (old, new))
        return all(same in [(each.name, each.variables, each.from_command) for each in side] for side in sides)
    return item in old.policy.credentials if item.type == LOGIN else item.from_env in old.secret_names


def _common_rules(old: Sequence[Egress], new: Sequence[Egress]) -> Iterator[Egress]:
    """Of two host patterns that overlap, one covers the other."""
    for inner, outer in ((old, new), (new, old)):
        index = hosts.HostIndex((rule.host, rule.port, rule) for rule in outer)
        for rule in inner:
            yield from filter(None, (_common_rule(rule, other) for other in index.on_some_port(rule.host)))


def _common_rule(rule: Egress, other: Egress) -> Egress | None:
    """`other` covers the host of `rule`. Paths that only partly overlap are left out."""
    methods = {*rule.methods} & {*other.methods} if rule.methods and other.methods else {*rule.methods, *other.methods}
    under = [
        path
        for mine, theirs in ((rule.paths, other.paths), (other.paths, rule.paths))
        for path in mine
        if paths.within(theirs, path_rules.example(path))
    ]
    ports_differ = rule.port and other.port and rule.port != other.port
    if ports_differ or (rule.methods and not methods) or ((rule.paths or other.paths) and not under):
        return None
    return replace(rule, port=rule.port or other.port, methods=ordered(methods), paths=ordered(under))


def _without_wider(revision: Revision, sides: Iterable[Revision], host_network: HostNetwork) -> Revision:
    mine, rules = IndexedDecider(revision, host_network), revision.policy.egress
    index = hosts.HostIndex((rule.host, rule.port, rule) for rule in rules)
    wider = (where for side in sides for where in wider_at(mine, IndexedDecider(side, host_network)))
    dropped = {rule for host, port in wider for rule in index.find(host, port)}
    return replace(revision, policy=replace(revision.policy, egress=tuple(r for r in rules if r not in dropped)))
