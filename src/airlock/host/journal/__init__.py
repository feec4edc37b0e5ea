"""A sandbox's audit journal: hash-chained JSON Lines. docs/journal.md describes the format."""

from .audit import Audit, audit
from .chain import Record
from .host_events import EventType, HostEvent, Source
from .reader import Reader
from .store import JournalError
from .writer import Journal

__all__ = ["Audit", "EventType", "HostEvent", "Journal", "JournalError", "Reader", "Record", "Source", "audit"]
