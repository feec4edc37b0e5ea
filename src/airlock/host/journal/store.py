"""A journal's files: its segments, what is kept of pruned ones, and the anchor."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from airlock.host.files import flush
from airlock.library import codec

from .chain import FORMAT, Head
from .totals import Totals

FILE_MODE = 0o640


class JournalError(OSError):
    """The journal cannot be written or read."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Anchor:
    """What the journal is known to hold. It never runs ahead of the disk, so no crash looks like a cut-off tail."""

    version: int = FORMAT
    head: Head = Head()  # noqa: RUF009 - it is frozen
    floor: int = 1  # from here on no record is pruned
    kept: str = digest(b"")  # the digest of the host's records from below the floor
    forgotten: int = 0  # how many of those were dropped in turn
    totals: str = ""  # the digest of the sums of Guard's records from below the floor, once there are any


@dataclass(frozen=True)
class Files:
    folder: Path

    def segment(self, number: int) -> Path:
        return self.folder / f"{number:012}.jsonl"

    def segments(self) -> list[int]:
        names = (name.partition(".") for name in os.listdir(self.folder))  # noqa: PTH208 - runs at each append
        return sorted(int(stem) for stem, _, suffix in names if suffix == "jsonl" and _is_number(stem))

    def kept(self, floor: int) -> Path:
        return self.folder / f"{floor:012}.kept"

    def read_kept(self, floor: int) -> bytes:
        return _read(self.kept(floor))

    def totals(self, floor: int) -> Path:
        return self.folder / f"{floor:012}.totals"

    def totals_are_intact(self, anchor: Anchor) -> bool:
        path = self.totals(anchor.floor)
        return digest(_read(path)) == anchor.totals if anchor.totals else not path.exists()

    def read_totals(self, anchor: Anchor) -> tuple[Totals, bool]:
        """The sums below the floor, and whether they are whole: not if damaged, or pruned before sums were kept."""
        content = _read(self.totals(anchor.floor))
        totals, whole = Totals.parse(content), anchor.floor == 1 or digest(content) == anchor.totals
        if not whole:
            totals.gap = ""  # it may be anything, and the caller finds a later one
        return totals, whole


@dataclass(frozen=True)
class Store(Files):
    anchor_path: Path

    def anchor(self) -> Anchor | None:
        """None if it is missing or mangled."""
        try:
            return _parse_anchor(self.anchor_path, self.anchor_path.read_bytes())
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    def save(self, anchor: Anchor) -> None:
        self.anchor_path.parent.mkdir(parents=True, exist_ok=True)
        # During an upgrade the older watchdog still reads this, and takes a field that it does not know for tampering.
        data = {name: value for name, value in codec.encode(anchor).items() if value != ""}
        replace(self.anchor_path, json.dumps(data).encode() + b"\n")

    @contextlib.contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Excludes other threads as well as other processes. Raises BlockingIOError if it may not wait."""
        descriptor = os.open(f"{self.folder}/.{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield
        finally:
            os.close(descriptor)


@functools.lru_cache(maxsize=1024)
def _parse_anchor(path: Path, content: bytes) -> Anchor:
    """Every heartbeat reads its sandbox's anchor, which changes only with a new record."""
    data = json.loads(content)
    if data["version"] > FORMAT:
        raise JournalError(f"{path} has format {data['version']!r}: upgrade Airlock on this host")
    return codec.decode(Anchor, data)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _is_number(stem: str) -> bool:
    return len(stem) == 12 and stem.isascii() and stem.isdigit()


def replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.touch(FILE_MODE)
    draft.write_bytes(content)
    flush(draft)
    draft.replace(path)
    flush(path.parent)
