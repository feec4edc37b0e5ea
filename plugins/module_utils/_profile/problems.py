"""The one error type for documents."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One mistake. The message gives the cause and the cure."""

    file: str
    line: int | None
    field: str
    message: str

    @classmethod
    def at(cls, origin: str, field: str, message: str) -> Problem:
        """A problem with something read earlier, of which only the origin is left."""
        file, _, line = origin.rpartition(":")
        return cls(file, int(line), field, message) if file and line.isdecimal() else cls(origin, None, field, message)

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.field, self.message) if part)


class Invalid(Exception):
    """Every problem that one reading found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))
