"""What `airlock explain` asks of Guard's checks, and what they answer: one JSON document each way."""

from dataclasses import dataclass

from airlock.library.policy import Question, Reason

from .control import Configure


@dataclass(frozen=True)
class Query:
    """The header lines and the body are bytes, decoded as Latin-1."""

    settings: Configure  # with no real key in it
    question: Question
    headers: tuple[str, ...] = ()
    body: str | None = None  # None leaves the body's checks out


@dataclass(frozen=True)
class Explanation:
    reason: Reason
    rule: str
    origin: str
    detail: str = ""
    carried: str = ""
