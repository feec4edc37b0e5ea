"""The watchdog's own documents. They are declared here so that `damage` can check them with the rest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Loaded:
    """The ruleset that was last loaded."""

    ruleset: str
    generation: int


@dataclass(frozen=True)
class Reported:
    """The replaced read-only paths that have raised their alarm."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class Progress:
    """How far the watcher has come."""

    cursor: int
    day: str
    tokens: int  # spent on that day
    failures: int  # in a row
