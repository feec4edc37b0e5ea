"""Asks the policy about the host, method and path, and refuses the ways of making a server read others."""

import string
from urllib.parse import quote, unquote_plus

from airlock.library.policy import Reason, model_apis

from ..inspectors.heads import OVERRIDE, OVERRIDE_PARAMETER
from ..messages import Chunk, Headers, Request
from ..refusal import Refusal, require
from .stage import Stage


class Route(Stage):
    def request_head(self, head: Request) -> None:
        exchange, (host, port, scheme) = self.exchange, self.exchange.to
        if head.websocket and exchange.decider.connect(host, port).model:
            rule = "the model takes no WebSocket, so that each request is counted"
            raise Refusal(Reason.UPGRADE_REFUSED, rule, status=426)
        # A server reads a raw byte as it reads its percent-encoding, so the rules must too.
        target = head.target if head.target.isascii() else quote(head.target, string.punctuation, "latin-1")
        decision = exchange.decision = require(exchange.decider.request(host, port, scheme, head.method, target))
        if head.websocket and (decision.read_only or decision.download_only):
            raise Refusal(Reason.UPGRADE_REFUSED, f"{decision.rule} is read-only")
        if head.websocket and decision.git and decision.credentials:
            raise Refusal(Reason.UPGRADE_REFUSED, f"{decision.git[0]} leaves no other way to write to {host}")
        self._refuse_overrides(head.headers, head.target)

    def request_body(self, chunk: Chunk) -> None:
        if chunk.data and self.exchange.decision.no_body:
            raise Refusal(Reason.METHOD_NOT_ALLOWED, "the agent's settings are read with a GET that has no body")
        if chunk.trailers:
            self._refuse_overrides(chunk.trailers)

    def _refuse_overrides(self, headers: Headers, target: str = "") -> None:
        decision, cure = self.exchange.decision, "and send the request that is meant."
        ruled = decision.layers or decision.git or decision.mcp or decision.graphql or decision.download_only
        if not (ruled or model_apis.is_provider(self.exchange.to.host)):
            return
        for name, _ in headers:
            if OVERRIDE.fullmatch(name):
                raise Refusal(Reason.METHOD_OVERRIDE, detail=f"Leave out {name.decode()}, {cure}")
        if "?" in target and OVERRIDE_PARAMETER.search(unquote_plus(target)):
            raise Refusal(Reason.METHOD_OVERRIDE, detail=f"Leave the method out of the query, {cure}")
