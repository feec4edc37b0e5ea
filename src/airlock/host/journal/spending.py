"""Tokens by day and model. Days are whole and in UTC, so a day's figure is the same before and after pruning."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from datetime import date

from airlock.host.layout import SandboxPaths

from .chain import Record
from .history import History, sum_up
from .tally import Row
from .totals import MAX_MODELS, Days, Totals, day_of, tokens_row

OTHER_MODELS = "(others)"


@dataclass(frozen=True)
class Tokens:
    input: int = 0  # not read from the provider's cache
    cached: int = 0
    output: int = 0
    unreported: int = 0  # charged by Guard, where the provider gave no figure
    total: int = 0


@dataclass(frozen=True)
class ModelDay:
    day: str
    model: str  # a guest's text
    tokens: Tokens


@dataclass(frozen=True)
class Statement:
    days: tuple[ModelDay, ...]
    problem: str = ""  # why the figures may be too low


class Spending:
    def __init__(self, pruned: Totals, since: date) -> None:
        self._days, self._since = Days(MAX_MODELS), since.isoformat()
        for row in pruned.tokens.rows():
            self._days.add(row)

    def add(self, record: Record) -> None:
        self._days.add(tokens_row(record))

    def days(self) -> tuple[ModelDay, ...]:
        """The oldest day first, and in each the largest spender."""
        found = (_model_day(row) for row in self._days.rows() if day_of(row.last) >= self._since)
        return tuple(sorted(found, key=lambda each: (each.day, -each.tokens.total, each.model)))


def statement(paths: SandboxPaths, since: date) -> Statement:
    """What a sandbox has spent. A journal that is damaged or cannot be read gives a problem, and raises nothing."""

    def summary(history: History) -> Statement:
        spending = Spending(history.pruned, since)
        for record in history.records():
            spending.add(record)
        gap = history.recent_gap()
        problem = f"its journal has lost records from before {gap[:19]}Z; see `airlock audit {paths.name}`"
        return Statement(spending.days(), problem if gap else "")

    try:
        return sum_up(paths, since, summary)
    except OSError as error:
        return Statement((), f"its journal cannot be read: {error}")


def total(days: Iterable[ModelDay]) -> Tokens:
    return Tokens(*map(sum, zip(*(astuple(each.tokens) for each in days), strict=True)))


def _model_day(row: Row) -> ModelDay:
    read, cached, written, charged = (
        row.sums.get(field, 0) for field in ("tokens_in", "tokens_cached", "tokens_out", "tokens")
    )
    tokens = Tokens(read, cached, written, charged - read - cached - written, charged)
    return ModelDay(day_of(row.last), row.name or OTHER_MODELS, tokens)
