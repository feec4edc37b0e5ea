"""What the layer 7 rules say of an MCP call, a GraphQL operation or a git push that an inspector has parsed.

A git rule would mean nothing if the token that pushes could also move refs through the forge's API. So where that
token is bound, the only writes are git's own protocol, LFS, and at GitHub the opening of a pull request.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..schema import github, hosts, paths
from ..schema.credentials import Credential
from ..schema.l7 import GitRule, GraphqlRules, McpRules, Scoped, is_ref
from ..schema.revision import Revision
from .decision import Decision
from .reasons import Reason

_MCP_LIFECYCLE = ("initialize", "ping", "server/discover")
_GIT_SERVICES = ("git-upload-pack", "git-receive-pack")
_LEAVE_IT = "push a branch, and leave this to a person outside the sandbox"
_ANY_GRAPHQL = GraphqlRules(allow_mutations=True, operations=("*",), root_fields=("*",))


def mcp_method(rules: McpRules, name: str) -> Decision:
    if name in _MCP_LIFECYCLE or name.startswith("notifications/"):
        return Decision(Reason.ALLOWED, "MCP's lifecycle messages always pass", rules.origin)
    return _listed(rules, name, rules.allowed_methods, Reason.MCP_METHOD, "l7.mcp.allowed_methods")


def mcp_tool(rules: McpRules, name: str) -> Decision:
    """Whether it may be called. Some servers ignore case and outer spaces, so the deny list does too."""
    if any(denied == "*" or denied.casefold() == name.strip().casefold() for denied in rules.denied_tools):
        return Decision(Reason.MCP_TOOL, f"l7.mcp.denied_tools denies {name}", rules.origin)
    return _listed(rules, name, rules.allowed_tools, Reason.MCP_TOOL, "l7.mcp.allowed_tools")


def graphql_operation(rules: GraphqlRules, name: str | None, kind: str) -> Decision:
    """`kind` is query, mutation or subscription."""
    if kind == "mutation" and not rules.allow_mutations:
        return Decision(Reason.GRAPHQL_MUTATION, "l7.graphql.allow_mutations is false", rules.origin)
    name = name or "an unnamed operation"
    return _listed(rules, name, rules.operations, Reason.GRAPHQL_OPERATION, "l7.graphql.operations")


def graphql_field(rules: GraphqlRules, name: str) -> Decision:
    if name == "__typename":
        return Decision(Reason.ALLOWED, "__typename is always allowed", rules.origin)
    return _listed(rules, name, rules.root_fields, Reason.GRAPHQL_FIELD, "l7.graphql.root_fields")


def git_push(rules: Iterable[GitRule], repository: str, ref: str | None = None, *, delete: bool = False) -> Decision:
    """By one host's rules. With no ref: whether this repository takes any push."""
    own = [rule for rule in rules if rule.repository == repository]
    if not own:
        return Decision(Reason.GIT_REPOSITORY, f"no l7.git rule allows a push to {repository}")
    if delete:
        return Decision(Reason.GIT_REF, f"{own[0]} allows no delete", own[0].origin)
    for rule in own:
        if ref is None or (is_ref(ref) and any(paths.glob(pattern, ref) for pattern in rule.push)):
            return Decision(Reason.ALLOWED, str(rule), rule.origin)
    return Decision(Reason.GIT_REF, f"{own[0]} does not allow {ref}", own[0].origin)


def sharing_secrets(revision: Revision, host: str) -> list[Credential]:
    """The credentials of a host, and any other with the variable or the command of one of those."""
    credentials = revision.policy.credentials
    bound = [item for item in credentials if _is_bound(item, host)]
    sources = {source for item in bound for source in (item.from_env, item.from_command) if source}
    return [item for item in credentials if sources & {item.from_env, item.from_command}]


def _is_bound(credential: Credential, host: str) -> bool:
    return any(hosts.covers(pattern, host) for pattern in credential.hosts)


def git_hosts(revision: Revision) -> Iterator[tuple[str, GitRule]]:
    """Each rule with its own host, and with those of GitHub's other hosts that get the same secret."""
    same = sharing_secrets(revision, github.GIT)
    sharing = [host for host in github.HOSTS if any(_is_bound(item, host) for item in same)]
    if any(rule.pull_requests for rule in revision.l7.git):
        sharing.append(github.API)
    for rule in revision.l7.git:
        for host in dict.fromkeys([rule.host, *(sharing if rule.host == github.GIT else ())]):
            yield host, rule


def beside_git(decision: Decision, host: str, method: str, path: str, writes: bool) -> Decision:
    """Narrows what the other rules allow at one of `git_hosts`."""
    own = tuple(rule for rule in decision.git if rule.host == host)
    shared = tuple(rule for rule in decision.git if rule.host != host)
    # A GraphQL rule covers all below its path. Another API there would ignore the query, and read the other fields.
    passes_as_query = method == "POST" and not writes
    if shared:
        if (writes or passes_as_query) and not (method == "POST" and _is_github_call(shared, host, path)):
            return _bypass(shared, host, path)
        if host == github.API and paths.may_match(github.GRAPHQL_PATH, path):
            graphql = replace(decision.graphql or _ANY_GRAPHQL, paths=(github.GRAPHQL_PATH,), git=shared)
            return decision._replace(graphql=graphql)
        return decision
    writes |= passes_as_query and not _is_endpoint(decision.graphql, path)
    if writes and decision.credentials and not _is_git_request(own, path):
        return _bypass(own, host, path)
    return decision


def _is_endpoint(rules: GraphqlRules | None, path: str) -> bool:
    """Whether one of their paths names this very one."""
    depth = len(paths.loose_segments(path))
    named = rules.paths if rules else ()
    return any(paths.matches(rule, path) and len(paths.loose_segments(rule)) == depth for rule in named)


def github_mutation(rules: tuple[GitRule, ...], name: str, repository_id: object) -> Decision:
    """For a root field of any operation but a query. `repository_id` is that of its input."""
    opening = [rule for rule in rules if rule.pull_requests]
    if name != github.OPEN_PULL_REQUEST:
        return Decision(Reason.GIT_BYPASS, f"{rules[0]} does not allow {name}; {_LEAVE_IT}", rules[0].origin)
    if not opening:
        return _no_pull_requests(rules[0])
    for rule in opening:
        if rule.repository_id in ("", repository_id):
            return Decision(Reason.ALLOWED, str(rule), rule.origin)
    words = f"{opening[0]} allows {name} only with the repositoryId {opening[0].repository_id}"
    return Decision(Reason.GIT_REPOSITORY, words, opening[0].origin)


def _is_github_call(rules: tuple[GitRule, ...], host: str, path: str) -> bool:
    """Whole paths at the API, since merging and approving lie below that of the pull requests."""
    if host == github.LFS:
        return any(paths.matches(f"/{rule.repository}/objects", path) for rule in rules)
    pulls = [github.pulls_path(rule.repository) for rule in rules if rule.pull_requests]
    return host == github.API and path in (github.GRAPHQL_PATH, *pulls)


def _bypass(rules: tuple[GitRule, ...], host: str, path: str) -> Decision:
    for rule in rules:
        if host == github.API and path == github.pulls_path(rule.repository) and not rule.pull_requests:
            return _no_pull_requests(rule)
    words = f"{rules[0]} leaves no other way to write to {host} with its credential; {_LEAVE_IT}"
    return Decision(Reason.GIT_BYPASS, words, rules[0].origin)


def _no_pull_requests(rule: GitRule) -> Decision:
    words = f"{rule} allows no pull request; the operator can add `pull_requests: true` to that rule"
    return Decision(Reason.GIT_BYPASS, words, rule.origin)


def _is_git_request(rules: tuple[GitRule, ...], path: str) -> bool:
    """Whether this is git's own protocol, and not a forge's API, which can move refs unseen."""
    segments = paths.loose_segments(path)
    if paths.is_ambiguous(path) or not segments:
        return False
    for prefix in (f"/{rule.repository}{suffix}" for rule in rules for suffix in ("", ".git")):
        if any(paths.matches(f"{prefix}/{end}", path) for end in (*_GIT_SERVICES, "info/lfs", "gitlab-lfs/objects")):
            return True
    # Other repositories can be fetched, but not by a path so long that it could name a file for an API or a web form.
    depth = max(rule.repository.count("/") + 2 for rule in rules)
    return segments[-1] in _GIT_SERVICES and len(segments) <= depth


def _listed(rules: Scoped, name: str, listed: tuple[str, ...], denial: Reason, where: str) -> Decision:
    if name in listed or "*" in listed:
        return Decision(Reason.ALLOWED, f"{where} allows {name}", rules.origin)
    return Decision(denial, f"{where} does not list {name}", rules.origin)
