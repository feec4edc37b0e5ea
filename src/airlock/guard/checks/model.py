"""A request to a model may ask the provider only for what guard.model_tools and guard.models allow.

An API that Guard knows is read whole, on the model's host and on any provider's that is decrypted. The rest of a
provider's host can fetch and run things too, so it passes only where a path rule names it.
"""

from airlock.library.policy import SAFE_METHODS, model_apis

from ..inspectors.heads import coding
from ..inspectors.model import ModelRequest, api_of, require_tool
from ..messages import Chunk, Request, Response, without
from .stage import Stage


class ModelRules(Stage):
    _request: ModelRequest | None = None

    def applies(self) -> bool:
        return self.exchange.decision.model or model_apis.is_provider(self.exchange.to.host)

    def request_head(self, head: Request) -> None:
        exchange, revision, api = self.exchange, self.exchange.config.revision, api_of(head)
        may_write = head.websocket or head.method not in SAFE_METHODS
        if may_write and not api and model_apis.is_provider(exchange.to.host):
            named = (path for layer in exchange.decision.layers for rule in layer for path in rule.paths)
            if not model_apis.is_named(named, head.path):
                require_tool(revision, "other", "the path, an API that Guard cannot read and no path rule names")
        if api or revision.models or revision.budget:
            self._request = ModelRequest(head, api, revision)
            self.terms = ((revision.model_tools, revision.models),)

    def request_body(self, chunk: Chunk) -> None:
        if request := self._request:
            request.feed(chunk.data, chunk.end)
            exchange, size = self.exchange, request.size  # inflated; until the end, a stage above may hold more
            exchange.received, exchange.price = size if chunk.end else max(size, exchange.received), request.price
            exchange.quota.hold(exchange.received)
            chunk.become(request.release() if chunk.end else None)

    def depart(self, head: Request) -> None:
        if self._request and coding(head.headers):
            head.headers, head.length = without(head.headers, b"content-encoding"), self.exchange.received

    def response_head(self, head: Response) -> None:
        if self._request and head.status < 300:  # so that a guest cannot fill the journal with names
            self.exchange.model = self._request.model
