"""Inspectors for MCP, GraphQL and git. They do no I/O: bytes go in, and bytes or a refusal come out."""

from dataclasses import dataclass

from airlock.library.policy import Decision, Reason

from ..messages import Headers, Request
from . import git
from .calls import Calls
from .interface import Head, Inspection, Refusal, Rewriter
from .mcp import Mcp
from .message import Judge

__all__ = ["Inspection", "Refusal", "Rewriter", "begin"]


def begin(decision: Decision, request: Request) -> Inspection | None:
    """Start on a request that `decision` allows. None if no inspector has a say in it."""
    if not (decision.git or decision.mcp or decision.graphql):
        return None
    head = Head(request.method, request.target, request.headers)
    if decision.git and (refusal := git.judge_head(decision.git, head)):
        return _Refused(refusal)
    if decision.git and git.is_push(head):
        return git.Push(decision.git, head)
    judges: list[Judge] = [Mcp(decision.mcp)] if decision.mcp else []
    if decision.graphql:
        from .graphql import Graphql  # large, and most sandboxes never need it

        judges.append(Graphql(decision.graphql))
    if judges and request.websocket:
        detail = "an upgraded connection could carry MCP or GraphQL calls unseen"
        return _Refused(Refusal.in_text(Reason.UPGRADE_REFUSED, detail))
    return Calls(head, judges) if judges else None


@dataclass(frozen=True)
class _Refused:
    refusal: Refusal
    rewrites = False

    def feed(self, data: bytes, end: bool) -> Refusal:
        return self.refusal

    def rewriter(self, headers: Headers) -> None:
        return None
