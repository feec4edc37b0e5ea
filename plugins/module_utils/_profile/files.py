"""Finding and reading the files that documents name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from os.path import exists, expanduser, realpath
from pathlib import Path
from typing import Any, TypeVar, cast

from .node import Node, quoted
from .problems import Invalid, Problem

T = TypeVar("T")

MIB = 1 << 20


class Files:
    """Loads the files that fields name. Each is loaded once, and a refusal is remembered as well as a result."""

    def __init__(self, bases: Iterable[Path] = ()) -> None:
        self.bases = tuple(bases)
        self._loaded: dict[tuple[object, Path], tuple[Any, list[Problem]]] = {}

    def read(self, node: Node, load: Callable[[Path], T], if_missing: str = "") -> T | None:
        """The file that a field names: beside the document that holds the field, or else in one of `bases`."""
        bases = [Path(node.file).parent] if node.line else self.bases
        path = node.parsed(lambda name: find(name, bases, if_missing), None)
        return self.read_at(path, node, load) if path else None

    def read_at(self, path: Path, node: Node, load: Callable[[Path], T]) -> T | None:
        """What `load` makes of the file. If it raises Invalid, the problems join the node's."""
        key = (load, Path(realpath(path.parent), path.name))  # a linked file still looks for others beside the link
        if key not in self._loaded:
            reading = Node(None)
            self._loaded[key] = (reading.attempt(lambda: load(path)), reading.problems)
        result, problems = self._loaded[key]
        node.problems.extend(problems)
        return cast(T | None, result)


def candidates(name: str, bases: Iterable[Path]) -> list[Path]:
    """Where `name` could be: as written if it is absolute or starts with ~, else in each base folder."""
    if not name or not name.isprintable():
        raise ValueError(f"{quoted(name)} is not a path; remove its control characters, or the field if it is empty")
    path = Path(expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    return [path] if path.is_absolute() else list(dict.fromkeys(base.absolute() / path for base in bases))


def existing(paths: Iterable[Path]) -> list[Path]:
    """Those that exist, each once however many links lead to it."""
    found: dict[str, Path] = {}
    for path in filter(exists, paths):
        found.setdefault(realpath(path), path)
    return list(found.values())


def find(name: str, bases: Iterable[Path], if_missing: str = "") -> Path:
    """The one file that `name` means. Two are an error, so that neither shadows the other."""
    places = candidates(name, bases)
    found = existing(places)
    if len(found) > 1:
        raise ValueError(f"{quoted(name)} is both {found[0]} and {found[1]}; remove one, or give an absolute path")
    if not places:
        raise ValueError(f"{quoted(name)} has no folder to be relative to; give an absolute path")
    if not found:
        cure = if_missing or "create it or correct the path"
        raise ValueError(f"no such file: {' or '.join(map(str, places))}; {cure}")
    return found[0]


def read_text(path: Path, limit: int) -> str:
    def refusal(message: str, line: int | None = None) -> Invalid:
        return Invalid([Problem(str(path), line, "", message)])

    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise refusal(f"is larger than the limit of {limit // MIB} MiB; split it or shorten it")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise refusal("is not UTF-8 text; save it as UTF-8", data.count(b"\n", 0, error.start) + 1) from None
