"""The verifier's checks on rules about requests: the model, methods and paths, MCP, GraphQL and git."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from itertools import product

from ..decide.decider import Decider, may_write
from ..decide.decision import RequestRule
from ..decide.l7 import mcp_method, mcp_tool, sharing_secrets
from ..decide.question import Question
from ..decide.reasons import Reason
from ..schema import github, hosts, path_rules, paths
from ..schema.l7 import GitRule, HttpRule, Scoped
from ..schema.policy import Egress
from . import samples
from .contradictions import Contradiction, Kind

Rules = hosts.HostIndex[Egress]
Reach = Callable[[str, int | None], list[tuple[str, int]]]

_INTERCEPT = "set l7.mode: intercept, with this line under guard: `l7: {mode: intercept, intercept_ack: true}`"
_OUTSIDE_RULE = (Reason.METHOD_NOT_ALLOWED, Reason.PATH_NOT_ALLOWED)
_SSH_PORT = 22


def verify(decider: Decider, rules: Rules) -> Iterator[Contradiction]:
    revision = decider.revision
    reach = _reach_of(decider, rules)
    yield from _model(decider, rules)
    yield from _malformed_paths(decider)
    yield from _visibility(decider, reach)
    for rule in revision.l7.http:
        yield from _dead_http(decider, reach, rule)
    for name, block in revision.l7.blocks().items():
        yield from _dead_scope(decider, reach, name, block)
    yield from _tools(decider)
    for git in revision.l7.git:
        yield from _dead_push(decider, reach, git)
        yield from _dead_pull_requests(decider, reach, git)
        yield from _ssh_bypass(rules, git)
        yield from _api_bypass(decider, reach, git)


def _reach_of(decider: Decider, rules: Rules) -> Reach:
    """For a host pattern, and a port or None for any: sample destinations within it that the policy allows."""
    within: dict[str, list[str]] = {}
    for rule in (*decider.revision.policy.egress, *decider.revision.granted):
        for pattern in hosts.covering(rule.host):
            within.setdefault(pattern, []).append(rule.host)

    def ports(host: str) -> list[int]:
        usual = decider.revision.only_port(host) or 443
        return sorted({rule.port or usual for rule in rules.on_some_port(host)})

    @functools.cache
    def reach(pattern: str, only_port: int | None) -> list[tuple[str, int]]:
        names = map(hosts.example, dict.fromkeys([pattern, *within.get(pattern, ())]))
        destinations = ((host, port) for host in names for port in ([only_port] if only_port else ports(host)))
        return [destination for destination in destinations if decider.connect(*destination).allowed]

    return reach


def _model(decider: Decider, rules: Rules) -> Iterator[Contradiction]:
    model = decider.revision.policy.model
    if model is None:
        return
    if not rules.find(model.host, model.port):
        message = f"no egress rule allows {model}; add one for {hosts.destination(model.host, model.port)}"
        yield Contradiction(Kind.MODEL_WITHOUT_EGRESS, message, Question(model.host, model.port), model.origin)
        return
    route = decider.connect(model.host, model.port)
    targets = [path_rules.example(rule) for rule in model.paths or ("/",) if not path_rules.flaw(rule)]
    for target, method in product(targets, model.methods or samples.method_examples(route)):
        request = Question(model.host, model.port, model.scheme, method, target)
        # l7.http is meant to narrow the model further; the egress rules are not.
        if not any(_passes(rule, request) for rule in rules.find(model.host, model.port)):
            message = f"{model} takes a request that its egress rule excludes; make the two agree"
            yield Contradiction(Kind.MODEL_EXCEEDS_EGRESS, message, request, model.origin)
            if not model.methods:
                return


def _passes(rule: Egress, request: Question) -> bool:
    return (not rule.methods or request.method in rule.methods) and paths.within(rule.paths, request.target)


def _malformed_paths(decider: Decider) -> Iterator[Contradiction]:
    policy, l7 = decider.revision.policy, decider.revision.l7
    rules: list[RequestRule] = [*policy.egress, *l7.http, *filter(None, [policy.model])]
    for rule in rules:
        for path in filter(path_rules.flaw, rule.paths):
            port = (None if isinstance(rule, HttpRule) else rule.port) or 443
            target = path_rules.example(path if path.startswith("/") else "/" + path)
            request = Question(hosts.example(rule.host), port, "http" if port == 80 else "https", _method(rule), target)
            yield Contradiction(Kind.PATH_NEVER_MATCHES, _never(path), request, rule.origin)
    for block in l7.blocks().values():
        for path in filter(path_rules.flaw, block.paths):
            yield Contradiction(Kind.PATH_NEVER_MATCHES, _never(path), f"path {path}", block.origin)


def _never(path: str) -> str:
    return f"the path {path} can never match: {path_rules.flaw(path)}"


def _method(rule: RequestRule) -> str:
    return rule.methods[0] if rule.methods else "GET"


def _visibility(decider: Decider, reach: Reach) -> Iterator[Contradiction]:
    policy, l7 = decider.revision.policy, decider.revision.l7
    demands: list[tuple[str, int | None, str, str]] = [
        (host, None, what, origin) for host, what, origin in l7.named_hosts()
    ]
    demands += [(rule.host, rule.port, f"the rule {rule}", rule.origin) for rule in policy.egress if rule.narrowed]
    for item in policy.credentials:
        demands += [(host, item.port, f"the credential {item.name}", item.origin) for host in item.hosts]
    told = set()  # one credential has several hosts, and one cure
    for pattern, only_port, what, origin in demands:
        destinations = reach(pattern, only_port)
        if not destinations and only_port is None and not l7.intercept:
            message = f"{what} needs to see requests; {_INTERCEPT}"
            yield Contradiction(Kind.TRAFFIC_NOT_VISIBLE, message, _get(hosts.example(pattern), 443), origin)
        for host, port in destinations:
            if (cure := _why_unseen(decider, host, port)) and (what, cure) not in told:
                told.add((what, cure))
                message = f"{what} needs to see the requests to {hosts.destination(host, port)}; {cure}"
                example = Question(host, port) if port == _SSH_PORT else _get(host, port)
                yield Contradiction(Kind.TRAFFIC_NOT_VISIBLE, message, example, origin)
    model_host = policy.model.host if policy.model else ""
    agents_own = (model_host, *decider.revision.token_hosts)
    for name, block in l7.blocks().items():
        if model_host in block.hosts or (not block.hosts and all(demand[0] in agents_own for demand in demands)):
            message = (
                f"{name} would apply to no request, since the model's are not inspected and no other host is named"
            )
            message += f"; list the server under {name}.hosts" + ("" if l7.intercept else f", and {_INTERCEPT}")
            yield Contradiction(Kind.TRAFFIC_NOT_VISIBLE, message, f"{name} with no host to inspect", block.origin)


def _why_unseen(decider: Decider, host: str, port: int) -> str:
    route = decider.connect(host, port)
    if route.model:
        return ""
    if port == _SSH_PORT:
        return "that is SSH, so remove the port or the rule"
    plain = port == 80 or route.service is not None
    return "" if plain or route.decrypt or decider.revision.l7.intercept else _INTERCEPT


def _get(host: str, port: int) -> Question:
    return Question(host, port, "https", "GET", "/")


def _dead_http(decider: Decider, reach: Reach, rule: HttpRule) -> Iterator[Contradiction]:
    """A rule for a host that is not allowed stands: it narrows a later grant."""
    destinations = reach(rule.host, None)
    if any(len(decider.connect(*destination).layers) == 1 for destination in destinations):
        return  # nothing but l7.http narrows it there
    for path in rule.paths or ("/",):
        if denied := _always_denied(decider, destinations, path, rule.methods):
            message = f"{rule} can never match under {path}: {denied.put_to(decider).rule}; make the two agree"
            yield Contradiction(Kind.PATH_NEVER_MATCHES, message, denied, rule.origin)


def _dead_scope(decider: Decider, reach: Reach, name: str, block: Scoped) -> Iterator[Contradiction]:
    destinations = [destination for pattern in block.hosts for destination in reach(pattern, None)]
    for path in block.paths:
        if denied := _always_denied(decider, destinations, path, ("POST", "GET")):
            message = f"the path {path} of {name} can never match: {denied.put_to(decider).rule}; make the two agree"
            yield Contradiction(Kind.PATH_NEVER_MATCHES, message, denied, block.origin)


def _dead_push(decider: Decider, reach: Reach, git: GitRule) -> Iterator[Contradiction]:
    targets = (f"/{git.repository}{suffix}/git-receive-pack" for suffix in (".git", ""))
    denials = [_always_denied(decider, reach(git.host, None), target, ("POST",)) for target in targets]
    if git.push and denials[0] and denials[1]:
        message = f"{git} can never match: {denials[0].put_to(decider).rule}; allow that request"
        yield Contradiction(Kind.PATH_NEVER_MATCHES, message, denials[0], git.origin)


def _dead_pull_requests(decider: Decider, reach: Reach, git: GitRule) -> Iterator[Contradiction]:
    targets = (github.GRAPHQL_PATH, github.pulls_path(git.repository)) if git.pull_requests else ()
    denials = [_always_denied(decider, reach(github.API, None), target, ("POST",)) for target in targets]
    if denials and all(denials) and (denied := denials[0]):
        message = (
            f"{git} can open none: {denied.put_to(decider).rule}; remove that limit, as this rule now guards the API"
        )
        yield Contradiction(Kind.PATH_NEVER_MATCHES, message, denied, git.origin)


def _always_denied(
    decider: Decider, destinations: list[tuple[str, int]], rule: str, methods: tuple[str, ...]
) -> Question | None:
    """A request under this path rule, if method and path rules deny every such request at these destinations."""
    denied = None
    for host, port in [] if path_rules.flaw(rule) else destinations:
        route = decider.connect(host, port)
        for request in samples.requests_under(rule, methods, host, port, route):
            if request.put_to(decider).reason not in _OUTSIDE_RULE:
                return None
            denied = denied or request
    return denied


def _tools(decider: Decider) -> Iterator[Contradiction]:
    mcp = decider.revision.l7.mcp
    if mcp is None:
        return
    for tool in mcp.allowed_tools:
        decision = mcp_tool(mcp, "any_tool" if tool == "*" else tool)
        if decision.allowed:
            decision = mcp_method(mcp, "tools/call") if tool != "*" else decision
        if not decision.allowed:
            message = f"l7.mcp.allowed_tools allows {tool}, but {decision.rule}; make the two agree"
            yield Contradiction(Kind.TOOL_ALLOWED_AND_DENIED, message, f"tools/call {tool}", mcp.origin)


def _ssh_bypass(rules: Rules, git: GitRule) -> Iterator[Contradiction]:
    """Forges also take SSH on port 443 of a second name."""
    second_names = () if hosts.is_address(git.host) else (f"ssh.{git.host}", f"altssh.{git.host}")
    for host, port in [(git.host, _SSH_PORT), *product(second_names, (_SSH_PORT, 443))]:
        for rule in rules.find(host, port):
            message = f"{git} cannot hold while {rule} allows a push over SSH; allow only {git.host}:443"
            yield Contradiction(Kind.GIT_PUSH_BYPASS, message, Question(host, port), rule.origin)


def _api_bypass(decider: Decider, reach: Reach, git: GitRule) -> Iterator[Contradiction]:
    """Whether a secret that can push may also write somewhere that Guard does not read as git."""
    for item in sharing_secrets(decider.revision, git.host):
        destinations = (destination for pattern in item.hosts for destination in reach(pattern, item.port))
        if request := next(filter(None, (_write_at(decider, *destination) for destination in destinations)), None):
            message = (
                f"{git} cannot hold while {item.from_env} may also write to {request.host}, as a forge's API does;"
                " allow only GET and HEAD there, or use a token that cannot push"
            )
            yield Contradiction(Kind.GIT_PUSH_BYPASS, message, request, item.origin)


def _write_at(decider: Decider, host: str, port: int) -> Question | None:
    route = decider.connect(host, port)
    for request in samples.requests(host, port, route):
        decision = request.put_to(decider)
        if not route.git and decision.allowed and may_write(decision, request.method, paths.path_of(request.target)):
            return request
        # On a git host the Decider refuses such writes, which contradicts only a rule that asks for them by path.
        if decision.reason is Reason.GIT_BYPASS and not _holds_a_repository(host, request.target, route.git):
            return request
    return None


def _holds_a_repository(host: str, path: str, rules: tuple[GitRule, ...]) -> bool:
    if host == github.API:
        pulls = [github.pulls_path(rule.repository) for rule in rules if rule.pull_requests]
        return any(paths.matches(path, name) for name in (github.GRAPHQL_PATH, *pulls))
    repositories = (f"/{rule.repository}{suffix}" for rule in rules for suffix in ("", ".git"))
    return path == "/" or any(paths.matches(path, name) or paths.matches(name, path) for name in repositories)
