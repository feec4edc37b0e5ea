"""What one revision can reach that another cannot. Both Deciders are asked the same questions, so a rewritten rule
that means the same shows as nothing, and a rule that opens more than it seems to shows as all that it opens.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from ..decide.decider import Decider
from ..decide.decision import Decision
from ..schema import hosts, path_rules
from ..schema.credentials import LOGIN
from ..schema.path_index import PathIndex
from ..schema.policy import ordered
from ..schema.revision import Revision
from ..verify import samples

Target = tuple[str, int | None]  # a host pattern and a port; None stands for the ports that no rule names
INTERCEPTION = "interception"
_OTHER_METHOD = "OTHER-METHOD"
_MOST_NAMED = 5


@dataclass(frozen=True)
class Access:
    topic: str
    text: str
    origin: str = ""

    def __str__(self) -> str:
        return f"{self.topic}: {self.text}" + (f"  ({self.origin})" if self.origin else "")


def beyond(mine: Decider, other: Decider) -> Iterator[Access]:
    """What `mine` allows and `other` does not."""
    targets = _targets(mine.revision, other.revision)
    extra = {target: _extra(mine, other, hosts.example(target[0]), port) for target, port in targets.items()}
    parents = {target: _parent(target, targets) for target in targets}
    exceptions: dict[Target | None, list[str]] = {}
    for target, parent in parents.items():
        if not extra[target]:
            exceptions.setdefault(parent, []).append(hosts.destination(*target))
    for target, parent in parents.items():
        where = hosts.destination(*target) + (" on any port" if target[1] is None else "")
        if target in exceptions:
            where += f" (except {_some(exceptions[target])})"
        for access in extra[target]:
            if parent is None or (access.topic, access.text) not in {(each.topic, each.text) for each in extra[parent]}:
                yield Access(access.topic, where + access.text, access.origin)


def wider_at(mine: Decider, other: Decider) -> Iterator[tuple[str, int]]:
    """Each host and port at which `mine` allows more than `other`, or checks less: a tunnel, or a stranger's key."""
    for (pattern, _), port in _targets(mine.revision, other.revision).items():
        host = hosts.example(pattern)
        own, others = mine.connect(host, port), other.connect(host, port)
        checks_less = (others.inspected and not own.inspected) or (others.credentials and not own.credentials)
        if (own.allowed and checks_less) or any(
            access.topic != INTERCEPTION for access in _extra(mine, other, host, port)
        ):
            yield host, port


def _targets(*revisions: Revision) -> dict[Target, int]:
    """Each destination that some rule singles out, with a port that stands for it."""
    named: list[Target] = []
    for revision in revisions:
        policy, boundary = revision.policy, revision.boundary
        named += [(rule.host, rule.port) for rule in (*policy.egress, *revision.granted, *boundary.allowed_hosts)]
        named += [(host, item.port) for item in policy.credentials for host in item.hosts]
        named += [(name, service.port) for name, service in boundary.host_services.items()]
        named += [(policy.model.host, policy.model.port)] if policy.model else []
        named += [(host, None) for host, _, _ in revision.l7.named_hosts()]
    index = hosts.HostIndex((pattern, port, port) for pattern, port in dict.fromkeys(named))
    targets: dict[Target, int] = {}
    for pattern in ordered(pattern for pattern, _ in named):
        ports = sorted(set(filter(None, index.on_some_port(pattern))))
        targets[pattern, None] = samples.spare_port(ports)
        targets |= {(pattern, port): port for port in ports}
    return targets


def _parent(target: Target, targets: dict[Target, int]) -> Target | None:
    """The nearest wider target; one on the same port comes first."""
    wider = product(hosts.covering(target[0]), dict.fromkeys((target[1], None)))
    candidates = [candidate for candidate in wider if candidate != target and candidate in targets]
    return min(candidates, key=lambda candidate: candidate[1] != target[1], default=None)


def _extra(mine: Decider, other: Decider, host: str, port: int) -> list[Access]:
    """Each text follows the destination's name."""
    own, others = mine.connect(host, port), other.connect(host, port)
    if not own.allowed:
        return []
    if not own.layers and not others.allowed:
        found = [Access("destination", ", to download only" if own.download_only else "", own.origin)]
    elif others.allowed and others.layers in ((), own.layers):
        found = []
    else:
        found = list(_extra_requests(mine, other, host, port))
    if others.download_only and not own.download_only:
        found.append(Access("publishing", " is not download-only: it takes uploads, pushes and anybody's credential"))
    known = {(access.topic, access.text) for access in _how_carried(others)}
    return found + [access for access in _how_carried(own) if (access.topic, access.text) not in known]


def _how_carried(route: Decision) -> Iterator[Access]:
    for item in route.credentials:
        header = f", also in {item.header}" if item.header else ""
        secret = "the agent's login" if item.type == LOGIN else f"${item.from_env}"
        yield Access("credential", f" gets {secret} ({item.name}{header})", item.origin)
    if route.service:
        yield Access("host service", f" is {route.service} on this host", "guard_boundary")
    if route.decrypt:
        yield Access(INTERCEPTION, " is decrypted and read by Guard" + (" as the model" if route.model else ""))


def _extra_requests(mine: Decider, other: Decider, host: str, port: int) -> Iterator[Access]:
    routes = (mine.connect(host, port), other.connect(host, port))
    methods = (*samples.method_examples(*routes), _OTHER_METHOD)

    def ask(decider: Decider, route: Decision, method: str, path: str) -> Decision:
        return decider.request(host, port, samples.likely_scheme(route, port), method, path)

    extra: dict[str, dict[str, str]] = {}  # path, then method: the rule's origin
    for path in samples.path_examples(*routes):
        asked = ((method, ask(mine, routes[0], method, path)) for method in methods)
        allowed = ((method, decision) for method, decision in asked if decision.allowed)
        extra[path] = {m: decision.origin for m, decision in allowed if not ask(other, routes[1], m, path).allowed}
    wider, narrower = _nesting(extra)
    for path, origins in extra.items():
        if not origins or any(origins.keys() <= extra[each].keys() for each in wider[path]):
            continue
        rule, left_out = (
            path_rules.rule_of(path),
            [path_rules.rule_of(each) for each in narrower[path] if not extra[each]],
        )
        where = ("on any path" if rule == "/" else f"under {rule}") + (f" but {_some(left_out)}" if left_out else "")
        yield Access("requests", f", {_methods(origins, methods)} {where}", next(iter(origins.values())))


def _nesting(examples: Collection[str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """For each example, the others whose rule it lies under; and the others that lie under its rule, in order."""
    by_rule = {path_rules.rule_of(path): path for path in examples}
    index = PathIndex(by_rule)
    wider = {path: [by_rule[rule] for rule in index.matching(path) if by_rule[rule] != path] for path in examples}
    narrower: dict[str, list[str]] = {path: [] for path in examples}
    for path in examples:
        for each in wider[path]:
            narrower[each].append(path)
    return wider, narrower


def _methods(extra: Iterable[str], tried: Iterable[str]) -> str:
    if _OTHER_METHOD not in extra:
        return ", ".join(extra)
    missing = [method for method in tried if method not in extra]
    return "any method" + (f" but {', '.join(missing)}" if missing else "")


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
