"""The one way in which Guard says no."""

from dataclasses import dataclass

from airlock.library.policy import Decision, Reason

from .messages import Headers


@dataclass(frozen=True)
class LocalResponse:
    """A whole response of Guard's own."""

    status: int
    content_type: str
    body: bytes
    headers: Headers = ()
    after_body: bool = False  # for a client that misreads a response which comes while it is still sending


@dataclass(eq=False)
class Refusal(Exception):
    """`rule` and `detail` go to the journal and to the guest, so they hold no header value, query or body."""

    reason: Reason
    rule: str = ""
    detail: str = ""
    origin: str = ""  # where the rule was written
    address: str = ""
    status: int = 0  # by default, the one that suits the reason
    retry_after: int = 0
    response: LocalResponse | None = None  # for a protocol that has its own words for a refusal

    def __post_init__(self) -> None:
        self.status = self.response.status if self.response else self.status or self.reason.status


def require(decision: Decision, address: str = "") -> Decision:
    if not decision.allowed:
        raise Refusal(decision.reason, decision.rule, origin=decision.origin, address=address)
    return decision
