"""What the layer 7 rules say of an MCP call, a GraphQL operation or a git push that an inspector has parsed."""

from __future__ import annotations

from collections.abc import Iterable

from ..schema import paths
from ..schema.l7 import GitRule, GraphqlRules, McpRules, Scoped, is_ref
from .decision import Decision
from .reasons import Reason

_MCP_LIFECYCLE = ("initialize", "ping", "server/discover")
_GIT_SERVICES = ("git-upload-pack", "git-receive-pack")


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


def is_git_request(rules: tuple[GitRule, ...], path: str) -> bool:
    """Whether this is git's own protocol, and not a forge's API, which can move refs unseen."""
    segments = paths.loose_segments(path)
    if paths.is_ambiguous(path) or not segments:
        return False
    for prefix in (f"/{rule.repository}{suffix}" for rule in rules for suffix in ("", ".git")):
        if any(paths.matches(f"{prefix}/{end}", path) for end in (*_GIT_SERVICES, "info/lfs")):
            return True
    # Other repositories can be fetched, but not by a path so long that it could name a file for an API or a web form.
    depth = max(rule.repository.count("/") + 2 for rule in rules)
    return segments[-1] in _GIT_SERVICES and len(segments) <= depth


def _listed(rules: Scoped, name: str, listed: tuple[str, ...], denial: Reason, where: str) -> Decision:
    if name in listed or "*" in listed:
        return Decision(Reason.ALLOWED, f"{where} allows {name}", rules.origin)
    return Decision(denial, f"{where} does not list {name}", rules.origin)
