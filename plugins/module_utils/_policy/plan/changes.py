"""The plan: what a change lets a sandbox do that it could not, and what it takes away."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from ..._profile.mounts import Mount
from ..._profile.paths import with_name
from ..._profile.registries import Registry
from ..._profile.sizes import format_size
from ..decide.decider import Block
from ..decide.decision import Decision
from ..decide.indexed import IndexedDecider
from ..decide.l7 import graphql_field, graphql_operation, mcp_method, mcp_tool
from ..schema import hosts
from ..schema.agents import is_tunnelled
from ..schema.boundary import HostNetwork
from ..schema.canonical import sha256
from ..schema.policy import LIMIT_NAMES, ordered
from ..schema.revision import Revision
from ..schema.sandbox import Sandbox
from ..verify.build import presets_in_use
from .git import git_notes, more_git, unruled
from .model_route import model_rights, more_models, uninspected
from .reach import Access, beyond
from .undiscovered import in_words

State = tuple[Sandbox, Revision]

_OTHER = "another_name"


@dataclass(frozen=True)
class Plan:
    gained: tuple[Access, ...] = ()
    lost: tuple[Access, ...] = ()
    changed: tuple[Access, ...] = ()  # settings that are neither
    notes: tuple[str, ...] = ()  # about the result, changed or not

    def lines(self) -> list[str]:
        groups = (("+ gains", self.gained), ("- loses", self.lost), ("~ sets", self.changed), ("! note:", self.notes))
        return [in_words(f"{sign} {entry}") for sign, entries in groups for entry in entries]


def plan(old: State | None, new: State | None, host_network: HostNetwork, registries: Mapping[str, Registry]) -> Plan:
    """None is a sandbox that does not exist."""
    was, will = _settings(old) if old and new else {}, _settings(new) if new else {}
    changed = [
        Access(name, f"{was[name]} -> {value}" if was else value)
        for name, value in will.items()
        if value != was.get(name, "none")
    ]
    if new and not old:
        own = {name: limit for name, limit in _limits(new[1]).items() if limit != _limits(Revision())[name]}
        changed += [Access("limit", f"{name} {_in_words(name, limit)}") for name, limit in own.items()]
    return Plan(
        tuple(_more(new, old, host_network, "{other} -> {mine}")),
        tuple(_more(old, new, host_network, "{mine} -> {other}")),
        tuple(changed),
        tuple(_notes(*new, registries)) if new else (),
    )


def _more(mine: State | None, other: State | None, host_network: HostNetwork, arrow: str) -> Iterator[Access]:
    """What `mine` may do and `other` may not."""
    if mine is None:
        return
    revision, others = mine[1], other[1] if other else Revision()
    # An open window, and where the agent loop runs, get a line of their own instead of colouring every answer.
    closed = (replace(each, opened=None, topology="inside") for each in (revision, others))
    yield from beyond(*(IndexedDecider(each, host_network) for each in closed))
    known = {(access.topic, access.text) for access in _rights(*other)} if other else set()
    yield from (access for access in _rights(*mine) if (access.topic, access.text) not in known)
    yield from _more_protocol(revision, others if other else None)
    yield from more_models(revision, others)
    if other:
        kept = set(_restrictions(*mine))
        yield from (access for access in _restrictions(*other) if access not in kept)
        yield from _more_writable(mine[0], other[0])
        for name, value in _limits(revision).items():
            if value > (theirs := _limits(others)[name]):
                change = arrow.format(mine=_in_words(name, value), other=_in_words(name, theirs))
                yield Access("limit", f"{name} {change}")


def _rights(sandbox: Sandbox, revision: Revision) -> Iterator[Access]:
    boundary = revision.boundary
    for mount in sandbox.profile.mounts:
        yield Access("mount", f"read {_where(mount, sandbox)}", mount.origin)
        if mount.writable:
            yield Access("mount", f"write {_where(mount, sandbox)}", mount.origin)
    if sandbox.workspace:
        yield Access("workspace", f"a private copy of {_where(sandbox.workspace, sandbox)}", sandbox.workspace.origin)
    yield from (Access("home file", f"a copy of the owner's {path}") for path in sandbox.home_files)
    for port in revision.ports:
        yield Access("published port", f"host {port.listener} reaches the guest's port {port.guest}", port.origin)
    if revision.policy.deny_lan is False:
        yield Access("private addresses", "any allowed entry may lead to one (denyLAN: false)")
    for name, cidrs in boundary.private_hosts.items():
        if any(hosts.covers(rule.host, name) or hosts.covers(name, rule.host) for rule in revision.policy.egress):
            yield from (Access("private addresses", f"{name} may lead into {cidr}", "guard_boundary") for cidr in cidrs)
    if revision.policy.egress:
        yield from (Access("addresses", f"{cidr} counts as public", "guard_boundary") for cidr in boundary.public_cidrs)
    if revision.opened is not None:
        yield Access("destination", "every public name and address, for a while", "airlock open")
    for item in (item for item in revision.policy.credentials if item.from_command):
        argv = json.dumps(item.from_command)
        yield Access("command", f"{argv} runs on the host as the owner, for the credential {item.name}", item.origin)
    yield from model_rights(revision)
    if sandbox.nesting:
        yield Access("nesting", "containers may run inside the sandbox")


def _where(mount: Mount, sandbox: Sandbox) -> str:
    return with_name(f"{mount.host_path} at {mount.guest_path or mount.host_path}", sandbox.name)


def _restrictions(sandbox: Sandbox, revision: Revision) -> Iterator[Access]:
    """Each is worded as what a sandbox has without it."""
    canaries = revision.canaries
    for cidr in revision.boundary.blocked_cidrs:
        yield Access("addresses", f"{cidr}, which blocked_cidrs otherwise blocks")
    for name in (*canaries.credentials, *canaries.hostnames, *canaries.files):
        yield Access("canary", f"using {name} without a quarantine")
    for name, block in revision.l7.blocks().items():
        for host, path in product(block.hosts or ["decrypted hosts"], block.paths or ["/"]):
            yield Access("inspection", f"requests to {host} under {path} that {name} does not check")
    yield from unruled(revision)
    if sandbox.guard.require_signed_image:
        yield Access("image", "booting an image that nobody signed")


def _more_writable(mine: Sandbox, other: Sandbox) -> Iterator[Access]:
    """In folders that both may write."""
    theirs = {mount.host_path: _guarded(mount) for mount in other.profile.mounts if mount.writable}
    for mount in mine.profile.mounts:
        for path in sorted(theirs.get(mount.host_path, ())) if mount.writable else ():
            if not any(map(PurePosixPath(path).is_relative_to, _guarded(mount))):
                yield Access("mount", f"write {path} in {mount.host_path}", mount.origin)


def _guarded(mount: Mount) -> set[str]:
    return {".git"} if mount.read_only_paths is None else set(mount.read_only_paths)


def _more_protocol(mine: Revision, other: Revision | None) -> Iterator[Access]:
    """A revision without such rules is covered by `_restrictions`; against no sandbox, all that passes is new."""
    mcp, graphql = mine.l7.mcp, mine.l7.graphql
    if mcp and (other is None or other.l7.mcp):
        theirs = other.l7.mcp if other else None
        tools = (*mcp.allowed_tools, *(theirs.denied_tools if theirs else ()))
        yield from _more_names("MCP method", mcp.allowed_methods, mcp_method, mcp, theirs)
        yield from _more_names("MCP tool", tools, mcp_tool, mcp, theirs)
    if graphql and (other is None or other.l7.graphql):
        rules = other.l7.graphql if other else None
        for kind in ("query", "mutation"):
            decide = partial(graphql_operation, kind=kind)
            yield from _more_names(f"GraphQL {kind}", graphql.operations, decide, graphql, rules)
        yield from _more_names("GraphQL field", graphql.root_fields, graphql_field, graphql, rules)
    yield from more_git(mine, other)


def _more_names(
    topic: str, names: Iterable[str], decide: Callable[[Block, str], Decision], mine: Block, other: Block | None
) -> Iterator[Access]:
    for name in ordered(names):
        sample = name.replace("*", _OTHER)
        if decide(mine, sample).allowed and not (other and decide(other, sample).allowed):
            yield Access(topic, "any that is not denied" if name == "*" else name, mine.origin)


def _limits(revision: Revision) -> dict[str, float]:
    """Each as a number to compare."""
    values = {name: getattr(revision.limits, name) for name in LIMIT_NAMES}
    values["max_model_requests"] = revision.max_model_requests
    for period in ("day", "month"):
        budget = revision.budget
        values[f"tokens a {period}"] = budget.tokens if budget and budget.per == period else None
    return {name: math.inf if value is None else value for name, value in values.items()}


def _in_words(name: str, limit: float) -> str:
    if limit == math.inf:
        return "unlimited"
    return format_size(int(limit)) if "bytes" in name else str(limit)


def _settings(state: State) -> dict[str, str]:
    sandbox, revision = state
    guard, resources, proxy = sandbox.guard, sandbox.profile.resources.with_defaults(), revision.boundary.upstream_proxy
    memory, disk = format_size(resources.memory), format_size(resources.disk_size)
    settings = {
        "image": f"{sandbox.image} ({sandbox.backend} {sandbox.type})",
        "resources": f"{resources.cpu_cores} CPUs, {memory} of memory, {disk} of disk, {resources.processes} processes",
        "packages": ", ".join(sorted(sandbox.profile.packages)),
        "agent": sandbox.agent and f"{sandbox.agent} ({sandbox.agent_provider or sandbox.agent_auth})",
        "agent_version": sandbox.agent_version,
        "setup": sandbox.setup and f"script {sha256(sandbox.setup)[:12]}",
        "env": ", ".join(f"{name}={value}" for name, value in sorted(sandbox.env.items())),
        "owner": sandbox.owner,
        "ttl": sandbox.ttl_seconds and f"{sandbox.ttl_seconds} s",
        "dns": "disabled" if revision.dns_disabled else ", ".join(revision.dns_servers),
        "upstream proxy": proxy
        and f"{proxy.host}:{proxy.port}" + "".join(f", not for {each}" for each in proxy.no_proxy),
        "extra CAs": revision.boundary.ca_bundle and f"bundle {sha256(revision.boundary.ca_bundle)[:12]}",
        "watchdog timeout": f"{revision.timeout_ms} ms",
        "watcher": guard.watcher and f"{guard.watcher.model} at {guard.watcher.url}, up to {guard.watcher.max_action}",
        "thresholds": guard.thresholds
        and ", ".join(f"{name} {value}" for name, value in vars(guard.thresholds).items() if value),
        "webhook": urlsplit(guard.webhook).hostname,  # the rest of such a URL is often its secret
        "policy": f"hash {revision.hash[:12]}, revision {revision.digest[:12]}",
    }
    return {name: str(value or "none") for name, value in settings.items()}


def _notes(sandbox: Sandbox, revision: Revision, registries: Mapping[str, Registry]) -> Iterator[str]:
    rules = (*revision.policy.egress, *revision.granted)
    for pattern in ordered(rule.host for rule in rules if hosts.is_wildcard(rule.host)):
        yield f"{pattern} lets labels of the guest's choosing reach the name servers of {hosts.apex(pattern)}"
    for mount in sandbox.profile.mounts:
        if mount.writable:
            yield f"{_where(mount, sandbox)} is live: what the guest writes there can run on the host"
    if revision.token_hosts:
        yield f"the login of {sandbox.agent} stays on the host, and the guest holds placeholders; see `airlock login`"
    elif is_tunnelled(sandbox.agent, sandbox.agent_auth, sandbox.guard):
        why = "logs in" if sandbox.agent_auth == "login" else "has a key that cannot be brokered, and signs in"
        yield f"{sandbox.agent} {why} through a tunnel, so the guest will hold its own token"
    yield from uninspected(revision)
    yield from git_notes(revision)
    for name in presets_in_use(sandbox.guard, sandbox.profile.network, sandbox.agent, sandbox.agent_auth):
        if name in registries:
            yield f"the preset {name} stands for {', '.join(registries[name].urls)}"
    for grant in revision.grants:
        yield f"grant {grant.id}, approved by {grant.approved_by}, stays: {' '.join(map(str, grant.rules))}"
    yield from idle_rules(revision)


def idle_rules(revision: Revision) -> Iterator[str]:
    """Layer 7 rules for hosts that are not allowed. They are no contradiction, since they narrow a later grant."""
    rules = (*revision.policy.egress, *revision.granted)
    allowed = hosts.index_of(rule.host for rule in rules)
    above = {pattern for rule in rules for pattern in hosts.covering(rule.host)}
    for host, rule, _ in revision.l7.named_hosts():
        if host not in above and not allowed.find(host):
            yield f"{rule} opens nothing: l7 only narrows, and no egress rule allows {host}"
