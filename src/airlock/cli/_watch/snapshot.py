"""What the view knows at one moment. Text may be a guest's: `lines` escapes all that is drawn."""

from dataclasses import dataclass

from airlock.host.journal import Record
from airlock.host.operations.grants import Review
from airlock.protocol.control import Usage


@dataclass(frozen=True)
class Sandbox:
    name: str
    state: str
    note: str = ""  # what is wrong with it, or unusual
    owner: str = ""
    usage: Usage | None = None  # if its Guard has answered
    rate_in: int = 0  # bytes a second
    rate_out: int = 0


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row that can be chosen."""

    sandbox: str
    created: float  # tells that sandbox from a later one of its name
    id: str  # among the rows of that sandbox
    time: float
    count: int
    entries: tuple[str, ...]  # what it asks for; none if no allow entry would help
    reason: str  # the guest's words for a proposal, and Guard's code for a denial
    review: Review | None = None  # of granting its entries; a denial gets one once it is chosen


@dataclass(frozen=True, kw_only=True)
class Proposal(Row):
    """One that waits."""


@dataclass(frozen=True, kw_only=True)
class Denial(Row):
    target: str
    said: str  # its latest record, as `airlock logs` words it
    port_guessed: bool = False
    allowed_now: bool = False


@dataclass(frozen=True)
class Snapshot:
    sandboxes: tuple[Sandbox, ...] = ()
    rows: tuple[Row, ...] = ()  # the proposals, and then the denials
    traffic: tuple[tuple[str, Record], ...] = ()  # with each one's sandbox, the newest first
