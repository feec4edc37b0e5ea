"""Strict reading of a document's values, from YAML or from plain data.

A reader never raises. It notes the problem and returns a stand-in, so one run finds every mistake;
`read` then raises them together, and no stand-in escapes.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .problems import Invalid, Problem

T = TypeVar("T")
Layout = Mapping[str, Collection[str]]  # the fields of each inner mapping, by its path


@dataclass(frozen=True)
class Located:
    """A value from a file. Its lists and mappings hold Located values in turn."""

    value: object
    line: int
    written: str | None = None  # a scalar as typed, before YAML took it for a number or a boolean


@dataclass(frozen=True)
class Node:
    """A value and where it stands. A value of None is a field that was left out."""

    value: object
    file: str = ""
    path: str = ""
    line: int | None = None
    written: str | None = None
    problems: list[Problem] = field(default_factory=list, repr=False)

    @classmethod
    def root(cls, value: object, file: str = "", path: str = "") -> Node:
        return cls(None, file)._child(value, path)

    @property
    def given(self) -> bool:
        return self.value is not None

    @property
    def origin(self) -> str:
        """Where this was written: file:line, or the field when it came from a variable."""
        if self.line:
            return f"{self.file}:{self.line}"
        return ": ".join(part for part in (self.file, self.path) if part)

    def read(self, reader: Callable[[Node], T]) -> T:
        """What `reader` makes of this node, or Invalid with all that it refused."""
        result = reader(self)
        if self.problems:
            raise Invalid(self.problems)
        return result

    def refuse(self, message: str) -> None:
        self.problems.append(Problem(self.file, self.line, self.path, message))

    def attempt(self, action: Callable[[], T]) -> T | None:
        """What `action` returns. If it raises Invalid, the problems join this reading's."""
        try:
            return action()
        except Invalid as invalid:
            self.problems.extend(invalid.problems)
            return None

    def entries(self) -> dict[str, Node]:
        """A mapping whose keys the author chooses."""
        if not isinstance(self.value, Mapping):
            self._expected("a mapping")
            return {}
        return {str(key): self._member(str(key), value) for key, value in self.value.items()}

    def fields(self, *known: str, required: Collection[str] = (), within: Layout | None = None) -> dict[str, Node]:
        """A mapping with a node for each known key, given or not. `within` finds a key that was put too high."""
        found = self.entries()
        for key, node in found.items():
            if key not in known:
                places = [f"{place}.{key}" for place, keys in (within or {}).items() if key in keys]
                cure = f"it belongs at {' or '.join(places)}" if places else suggestion(key, known)
                node.refuse(f"unknown field; {cure}")
        nodes = {key: found.get(key) or self._member(key, None) for key in known}
        if not self.given or isinstance(self.value, Mapping):
            for key in required:
                if not nodes[key].given:
                    nodes[key]._missing("is required")
        return nodes

    def items(self) -> list[Node]:
        if not isinstance(self.value, list | tuple):
            self._expected("a list")
            return []
        nodes = [self._child(value, f"{self.path}[{index}]") for index, value in enumerate(self.value)]
        for node in nodes:
            if not node.given:
                node._missing("is empty; give it a value or remove it")
        return [node for node in nodes if node.given]

    def at_most(self, most: int, complaint: Callable[[int], str]) -> Node:
        """A longer list is refused with the complaint about its length, and then reads as left out."""
        if isinstance(self.value, list | tuple) and len(self.value) > most:
            self.refuse(complaint(len(self.value)))
            return replace(self, value=None)
        return self

    def text(self, default: str = "") -> str:
        if isinstance(self.value, str):
            return self.value
        if isinstance(self.value, bool | int | float):
            self.refuse(f"YAML read {self.written or self.value} as {self._kind()}; put it in quotes")
        else:
            self._expected("text")
        return default

    def parsed(self, parse: Callable[[str], T], default: T) -> T:
        """Text that `parse` accepts; its ValueError becomes the message."""
        text = self.text()
        if not isinstance(self.value, str):
            return default
        try:
            return parse(text)
        except ValueError as error:
            self.refuse(str(error))
            return default

    def each(self, parse: Callable[[str], T]) -> tuple[T, ...]:
        """A list of texts that `parse` accepts."""
        values: list[T | None] = [node.parsed(parse, None) for node in self.items()]
        return tuple(value for value in values if value is not None)

    def choice(self, choices: Collection[str], default: str = "") -> str:
        def parse(text: str) -> str:
            if text not in choices:
                raise ValueError(f"{quoted(text)} is not known; {suggestion(text, choices)}")
            return text

        return self.parsed(parse, default)

    def integer(self, low: int, high: int, default: int = 0) -> int:
        if isinstance(self.value, str) and self.value.isdecimal():
            self.refuse("must be a whole number, not text; remove the quotes, or end a template with | int")
        elif isinstance(self.value, bool) or not isinstance(self.value, int):
            self._expected("a whole number")
        elif self.written not in (None, str(self.value)):
            self.refuse(f"YAML read {self.written} as the number {self.value}; write plain decimal digits")
        elif not low <= self.value <= high:
            self.refuse(f"{self.value} is outside {low} to {high}")
        else:
            return self.value
        return default

    def flag(self, default: bool = False) -> bool:
        if isinstance(self.value, bool):
            return self.value
        self._expected("true or false")
        return default

    def _member(self, key: str, value: object) -> Node:
        return self._child(value, f"{self.path}.{key}" if self.path else key)

    def _child(self, value: object, path: str) -> Node:
        if isinstance(value, Located):
            return Node(value.value, self.file, path, value.line, value.written, self.problems)
        return Node(value, self.file, path, self.line, None, self.problems)

    def _missing(self, message: str) -> None:
        self.refuse(f"YAML read {self.written} as no value; put it in quotes" if self.written else message)

    def _expected(self, wanted: str) -> None:
        if self.given:
            self.refuse(f"must be {wanted}, not {self._kind()}")

    def _kind(self) -> str:
        kinds = ((bool, "a boolean"), (int | float, "a number"), (str, "text"), (Mapping, "a mapping"))
        return next((name for kind, name in kinds if isinstance(self.value, kind)), "a list")


def suggestion(word: str, known: Collection[str]) -> str:
    """The nearest known word, or all of them."""
    by_fold = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word[:64].casefold(), by_fold, n=1)
    return f"did you mean {by_fold[nearest[0]]}?" if nearest else f"use one of {', '.join(sorted(known))}"


def quoted(text: str) -> str:
    """Somebody's text, made short and safe for a terminal."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
