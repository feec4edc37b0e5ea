"""Holds a request's body until the inspectors have checked it against the git, MCP and GraphQL rules."""

from collections.abc import Iterable
from dataclasses import replace

from ..inspectors import git
from ..inspectors.calls import Calls
from ..inspectors.listing import Listing
from ..messages import Chunk, Request, Response
from .stage import Stage


class GitRules(Stage):
    def applies(self) -> bool:
        return bool(self.exchange.decision.git)

    def request_head(self, head: Request) -> None:
        rules = self.exchange.decision.git
        self._push = git.begin(rules, head)
        self.terms = (rules,) if self._push else ()

    def request_body(self, chunk: Chunk) -> None:
        if self._push:
            chunk.become(self._push.feed(chunk.data, chunk.end))


class CallRules(Stage):
    """It also drops the tools that may not be called from an MCP server's list."""

    _listing: Listing | None = None

    def applies(self) -> bool:
        return bool(self.exchange.decision.mcp or self.exchange.decision.graphql)

    def request_head(self, head: Request) -> None:
        decision = self.exchange.decision
        is_push = bool(decision.git) and git.is_push(head)  # the stage above refuses any other body
        self._calls = Calls(replace(head), decision.mcp, decision.graphql, binary=is_push)  # a copy gets no key
        self.terms = tuple(filter(None, (decision.mcp, decision.graphql)))

    def request_body(self, chunk: Chunk) -> None:
        chunk.become(self._calls.feed(chunk.data, chunk.end))
        if mcp := self._calls.mcp:  # which knows once the head may go
            self.exchange.reads_response |= mcp.may_list_tools(self.exchange.request)

    def response_head(self, head: Response) -> None:
        if (mcp := self._calls.mcp) and mcp.may_list_tools(self.exchange.request):
            self._listing = mcp.listing(head.headers)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        if self._listing:
            chunk.data = self._listing.feed(chunk.data, chunk.end)
        return (chunk,)
