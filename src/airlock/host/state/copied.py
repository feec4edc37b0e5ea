"""The folders that a user's guests have had copies of, or whose work was sent there. It runs as that user.

A guest's links reach such a folder through `airlock apply` or git, and outlive the sandbox. So none is ever forgotten.
Each has a file of its own beside the mirrors, which needs no lock.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from airlock.host import files, layout


def remember(folder: Path) -> None:
    """`folder` is canonical."""
    note = _notes() / hashlib.sha256(bytes(folder)).hexdigest()
    if not note.exists():
        files.write(note, bytes(folder))


def folders() -> set[Path]:
    with suppress(FileNotFoundError):
        return {Path(os.fsdecode(files.read(note) or b"")) for note in _notes().iterdir()}
    return set()


def _notes() -> Path:
    return layout.workspaces(os.geteuid()) / ".copied"
