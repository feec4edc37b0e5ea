"""What the exchange core and the inspectors say to each other."""

from dataclasses import dataclass
from typing import Protocol

from airlock.library.policy import Reason

from ..messages import Headers


@dataclass(frozen=True)
class Head:
    """A decrypted request that the method and path rules allow. `target` is the path and query as sent."""

    method: str
    target: str
    headers: Headers

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    @property
    def content_type(self) -> str:
        """Every Content-Type that was sent, since servers differ on which one counts."""
        return ",".join(values(self.headers, b"content-type")).lower()

    @property
    def is_form(self) -> bool:
        return "urlencoded" in self.content_type or "multipart" in self.content_type

    @property
    def may_be_form(self) -> bool:
        """Rack reads a body with no type as a form."""
        return self.is_form or not self.content_type


def values(headers: Headers, name: bytes) -> list[str]:
    return [value.decode("latin-1").strip() for key, value in headers if key == name]


def capped(text: str) -> str:
    """For words that quote a name of the guest's choosing."""
    return text if len(text) <= 300 else text[:300] + "..."


class Unjudgeable(Exception):
    """Why a request cannot be judged. The text goes to the journal, so it quotes nothing from the request."""

    def __init__(self, why: str, status: int = 403) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class Refusal:
    """A whole response in the protocol's own words, and what the journal says about it."""

    reason: Reason
    detail: str
    status: int
    content_type: str
    body: bytes
    after_body: bool = False  # Discard the rest of the request first: git takes an earlier answer for a fault.

    @classmethod
    def in_text(cls, reason: Reason, detail: str, status: int = 403) -> "Refusal":
        return cls(reason, detail, status, "text/plain; charset=utf-8", f"Denied by Airlock: {detail}\n".encode())


class Rewriter(Protocol):
    def feed(self, data: bytes, end: bool) -> bytes:
        """Take a piece of a response's body, with no content coding, and give what the guest gets for it."""


class Inspection(Protocol):
    """One request under inspection. It holds back what it has not judged yet, up to a bound."""

    def feed(self, data: bytes, end: bool) -> bytes | Refusal | None:
        """Take a piece of the request's body. The first call follows the head, and may carry no data.

        None: send nothing yet, not even the head. It is never the answer to `end`.
        Bytes, perhaps none: send the head if it has not gone, then these. Together they are the body, unchanged.
        Refusal: answer with it, and abort the origin's request if its head has gone.
        """

    @property
    def rewrites(self) -> bool:
        """Whether `rewriter` may want the response, which must then come unencoded. Known once the head may go."""

    def rewriter(self, headers: Headers) -> Rewriter | None:
        """What the body of a response with these headers goes through. It changes the body's length."""
