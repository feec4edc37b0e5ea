"""A sandbox's audit journal: hash-chained JSON Lines. docs/journal.md describes the format."""

from .audit import Audit, audit
from .chain import Record
from .notes import Note, Occasion, Source
from .reader import Reader
from .store import JournalError
from .writer import Journal

__all__ = ["Audit", "Journal", "JournalError", "Note", "Occasion", "Reader", "Record", "Source", "audit"]
