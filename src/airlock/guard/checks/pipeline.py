"""Every check of a request and its response, in order.

Each part of an exchange goes through the list from top to bottom, the response's parts too. Every stage that applies
sees every part, and the first refusal ends the exchange. So a stage can narrow what passes, and can never let
something past another. Guard and `airlock explain` both run this list.
"""

from collections.abc import Hashable, Iterable
from itertools import chain

from airlock.library import policy
from airlock.library.policy import Reason

from ..config import Config
from ..counters import Counters
from ..messages import UPGRADED, Chunk, Destination, Request, Response
from ..refusal import Refusal
from .addressing import Addressing
from .budget import Budget
from .canaries import CanarySearch
from .credentials import Credentials
from .decoding import Decoding
from .downloads import Downloads
from .inspection import CallRules, GitRules
from .limits import Limits
from .login import Logins
from .model import ModelRules
from .redaction import Redaction
from .route import Route
from .signing import Signing
from .stage import Exchange, Listener, Stage
from .tokens import Tokens

STAGES: tuple[type[Stage], ...] = (
    CanarySearch,  # first, so that a canary counts whatever else is wrong
    Addressing,  # which host and path the request is for
    Route,  # what the policy says of them
    Credentials,  # placeholders become keys, as the request leaves
    Decoding,  # the stages below read the response uncompressed
    Tokens,  # what those keys earn becomes a placeholder too
    Logins,
    Downloads,
    GitRules,
    CallRules,  # MCP and GraphQL
    ModelRules,  # what the provider is asked to do
    Budget,  # below the rules, so that a refused request costs nothing
    Signing,  # below all that change the request
    Redaction,  # below all that change the response: keys become placeholders again
    Limits,  # last, so that it counts what really moves
)


class Pipeline(Exchange):
    """The caller sends nothing that this has not returned, and nothing at all before `depart`."""

    def __init__(self, config: Config, counters: Counters, listener: Listener, to: Destination, head: Request) -> None:
        super().__init__(config, counters, listener, to, Request(**vars(head)))
        self._stages: list[Stage] = []
        self._arrival = listener, to, head
        self._request_ended = False

    @property
    def stages(self) -> list[Stage]:
        """Those that apply. Before the head has passed, and after `close`, nothing can pass."""
        if not self._stages:
            raise Refusal(Reason.INTERNAL_ERROR)
        return self._stages

    def request_head(self) -> None:
        passed = []
        for kind in STAGES:
            if (stage := kind(self)).applies():
                stage.request_head(self.request)
                passed.append(stage)
        self._stages = passed

    def discard(self, data: bytes) -> None:
        """The start of a body whose head was refused. A canary counts, though it was going nowhere."""
        self.config.canaries.search(self.request.headers).feed(data)

    def request_body(self, chunk: Chunk) -> Chunk:
        self.received += len(chunk.data)
        for stage in self.stages:
            stage.request_body(chunk)
        self._request_ended = chunk.end
        return chunk

    def depart(self, address: str) -> None:
        super().depart(address)
        for stage in self.stages:
            stage.depart(self.request)
        self.departed = True

    def response_head(self, head: Response) -> None:
        self.status, self.bodiless = head.status, self.request.method == "HEAD" or head.status in (204, 304)
        if head.status == UPGRADED:
            self._request_ended = False  # what the guest sends now is one more body
        for stage in self.stages:
            stage.response_head(head)
        if self.reads_response and not self.bodiless:
            head.length = None

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        """The stages run as the result is read, since one chunk may inflate to a thousand."""
        chunks: Iterable[Chunk] = (chunk,)
        for stage in self.stages:
            chunks = chain.from_iterable(map(stage.response_body, chunks))
        return chunks

    def reconfigure(self, config: Config) -> None:
        """The head is tried again, with no limits: the flow's own quota already follows the new ones.

        A body that is still coming stays with the stages that it began with, so they must check all that the new
        ones would.
        """
        super().reconfigure(config)
        trial = Pipeline(config, Counters(policy.Limits(), issued=self.counters.issued), *self._arrival)
        try:
            trial.request_head()
            still_sending = not (self.departed and self._request_ended)
            if trial.to != self.to or (still_sending and trial._terms() - self._terms()):
                raise Refusal(Reason.POLICY_CHANGED)
            self.decision = trial.decision
        finally:
            trial.close()

    def close(self) -> None:
        while self._stages:
            self._stages.pop().close()
        super().close()

    def _terms(self) -> set[Hashable]:
        return {(type(stage), term) for stage in self.stages for term in stage.terms}
