"""The interface of every check on an HTTP exchange, and what the checks of one exchange share."""

import enum
from collections.abc import Hashable, Iterable

from airlock.library.policy import Decision, Reason
from airlock.protocol.login import Login
from airlock.tokens import Reservation

from ..config import Config
from ..counters import Counters
from ..flow import Flow
from ..keyring import Swap
from ..messages import Chunk, Destination, Request, Response


class Listener(enum.Enum):
    """How a request reached Guard, and so what names its host."""

    DIRECT = enum.auto()  # the connection was aimed at one host
    SHARED = enum.auto()  # at the address that names share: the Host header
    PROXY = enum.auto()  # the explicit proxy: the URL
    BROKER = enum.auto()  # the host's own socket: the policy's model


class Exchange(Flow):
    """One request and its response."""

    decision = Decision(Reason.INTERNAL_ERROR, "the policy has not been asked")
    swap: Swap  # once `Credentials` has passed the head
    changes_login = False  # it is a grant for the agent's login
    login: Login | None = None  # what that has become, which must be on disk before the guest hears of it
    reads_response = False  # a stage does, so it must come in a form that Guard can read, and its length may change
    must_sync = False  # the counters must be on disk before the request leaves
    bodiless = False  # the response has no body, whatever its head says
    received = 0  # bytes of the request's body
    price = Reservation()  # of a model request, once it has been read

    def __init__(self, config: Config, counters: Counters, listener: Listener, to: Destination, head: Request) -> None:
        super().__init__(config, counters, to)
        self.listener, self.outside = listener, listener is Listener.BROKER
        self.request = head  # as the stages so far have left it

    @property
    def credential(self) -> str:
        """The names of the keys that were swapped in."""
        return ", ".join(self.swap.used)


class Stage:
    """The methods are called in the order in which they stand. Each may raise a Refusal, or change what it is given."""

    # What the rest of the request's body is checked against. New terms end a request that is still being sent.
    terms: tuple[Hashable, ...] = ()

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange

    def applies(self) -> bool:
        """Asked once the stages above have passed the head. If not, no other method is called."""
        return True

    def request_head(self, head: Request) -> None:
        pass

    def request_body(self, chunk: Chunk) -> None:
        """Called at least once. A stage may hold chunks back to give them later, but never the last."""

    def depart(self, head: Request) -> None:
        """No stage holds the request any more, and the origin is connected. `head` is sent next."""

    def response_head(self, head: Response) -> None:
        pass

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        return (chunk,)

    def close(self) -> None:
        """The exchange is over. Called whenever every stage has passed its head."""
