"""Which row is chosen, and whether a key decides it. No I/O; times are monotonic.

A guest can add rows at any moment, and a key must decide only what its reader saw. So:

- Only a key chooses a row. None is chosen at the start, or after a decision.
- While one is chosen, the rows are held as they were last drawn.
- A key decides only a row whose details have been on the screen, whole, for READ_SECONDS, and only once the rows have
  been still for STILL_SECONDS. So a row that a guest slips in ahead of the first key is not decided by reflex.
- A key decides only if it comes alone. Pasted text never does, even if the terminal does not mark it as pasted.
"""

from dataclasses import dataclass, replace

from airlock.cli._watch.snapshot import Proposal, Row
from airlock.host.operations.grants import Review

READ_SECONDS = 0.3
STILL_SECONDS = 1.0
ALONE_SECONDS = 0.15  # after the key; before it, READ_SECONDS
HOLD_SECONDS = 120  # with no key, after which the view is live again

HOURS = 8
_STEPS = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}
_NOT_ALONE = "Nothing was decided: that key came with others, as pasted text does."


@dataclass(frozen=True)
class Decision:
    row: Row
    allows: bool
    seconds: int | None = None


def choices(row: Row) -> dict[str, Decision]:
    """By key."""
    found = {}
    if row.review and not row.review.objections:
        found = {"a": Decision(row, True, HOURS * 3600), "A": Decision(row, True)}
    return found | ({"d": Decision(row, False)} if isinstance(row, Proposal) else {})


class Selection:
    def __init__(self, may_decide: bool) -> None:
        self.may_decide = may_decide
        self.rows: tuple[Row, ...] = ()  # as they were last drawn
        self.index: int | None = None
        self.hint = ""  # why the last key did nothing
        self._last_key = self._moved = float("-inf")
        self._whole_since: float | None = None
        self._waiting: Decision | None = None  # until its key is known to have come alone

    @property
    def chosen(self) -> Row | None:
        return None if self.index is None else self.rows[self.index]

    @property
    def unreviewed(self) -> Row | None:
        """The chosen row, if it could be allowed and its gains are not known yet."""
        row = self.chosen
        return row if row and row.entries and not row.review else None

    def reviewed(self, row: Row, review: Review) -> None:
        """Its details change, so the time to read them starts again."""
        if row is self.chosen:
            self.rows = tuple(replace(row, review=review) if each is row else each for each in self.rows)
            self._whole_since = None

    def offer(self, rows: tuple[Row, ...], now: float) -> None:
        """Just before they are drawn."""
        if self.index is None:
            if identities(rows) != identities(self.rows):
                self._moved = now
            self.rows = rows

    def drawn(self, is_whole: bool, now: float) -> None:
        """Whether the chosen row's details fitted on the screen."""
        if not is_whole:
            self._whole_since = None
        elif self._whole_since is None:
            self._whole_since = now

    def press(self, key: str, now: float) -> None:
        is_alone, self._last_key = now - self._last_key >= READ_SECONDS, now
        self.hint, self._waiting = _NOT_ALONE if self._waiting else "", None
        if key in _STEPS and self.rows:
            self._choose(0 if self.index is None else min(max(self.index + _STEPS[key], 0), len(self.rows) - 1))
        elif key == "escape":
            self._choose(None)
        elif key in ("a", "A", "d"):
            self.hint = self._obstacle(key, is_alone, now)
            if self.chosen and not self.hint:
                self._waiting = choices(self.chosen)[key]

    def due(self, now: float) -> Decision | None:
        """The decision to carry out now, if any."""
        if self._waiting and now - self._last_key >= ALONE_SECONDS:
            decision, self._waiting = self._waiting, None
            self._choose(None)
            return decision
        if now - self._last_key >= HOLD_SECONDS:
            self._choose(None)
        return None

    def _choose(self, index: int | None) -> None:
        if index != self.index:
            self.index, self._whole_since = index, None

    def _obstacle(self, key: str, is_alone: bool, now: float) -> str:
        if not self.may_decide:
            return "Only root decides: use `sudo airlock watch`."
        if not self.chosen:
            return "Choose a row first, with the arrow keys."
        if self.unreviewed and key != "d":
            return "Nothing was decided: its gains are not shown yet. Read them, and press the key again."
        if key not in choices(self.chosen):
            return "That key does nothing for this row."
        since = self._whole_since
        if not is_alone or now - self._moved < STILL_SECONDS or (since is not None and now - since < READ_SECONDS):
            return "Nothing was decided: that was too soon to have read it. Press the key again."
        return "" if since is not None else "Nothing was decided: enlarge the terminal, to see all of it."


def identities(rows: tuple[Row, ...]) -> list[tuple[str, float, str]]:
    return [(row.sandbox, row.created, row.id) for row in rows]
