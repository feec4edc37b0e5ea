"""The words between `machine` and `monitor`: what can be reported, and what can be commanded."""

from enum import StrEnum, auto
from typing import NamedTuple

from airlock.protocol.quarantine import QuarantineRecord


class On(StrEnum):
    HEARTBEAT = auto()
    # From Facts, which has a field for each but the last.
    EXPIRED = auto()
    TAMPERED = auto()
    RECORD_FOUND = auto()
    LINK_LOST = auto()
    JOURNAL_TROUBLE = auto()
    OUTDATED = auto()
    GUARD_REFUSES = auto()
    GUARD_READY = auto()
    HEALTHY = auto()
    # From AlarmRaised.
    ALARM = auto()
    WARNING = auto()  # an alarm that needs no record of its own
    # What came of a command.
    STORED = auto()
    ALL_STORED = auto()
    LOADED = auto()
    LINK_RAISED = auto()
    RENEWED = auto()
    FAILED = auto()
    DAMAGED = auto()


class Do(StrEnum):
    # These are done at once.
    RENEW = auto()  # raise the link if it is down, and renew the kernel's lease
    REVOKE = auto()  # end the kernel's lease
    SEAL = auto()  # also take the link down, which cuts whatever the ruleset says
    SPOOL = auto()  # keep the newest pending record, and the reported paths, where a restart finds them
    JOURNAL_OPENED = auto()
    JOURNAL_CUT = auto()
    JOURNAL_LINK = auto()
    ADVERTISE = auto()  # the guest's IPv6 route
    CHECK_THRESHOLDS = auto()
    RESET_THRESHOLDS = auto()
    WAKE = auto()  # start the next heartbeat without a pause
    # These wait, so they run one after another in the heartbeat's task.
    CHECK = auto()
    BEAT_GUARD = auto()
    CUT_GUARD = auto()
    LOAD = auto()  # the compiled ruleset
    LOAD_WITH_LEASE = auto()
    REPAIR = auto()  # load it, and journal the repair
    STORE = auto()  # the oldest pending record
    START_JOBS = auto()  # the freeze, snapshot and report


class AlarmRaised(NamedTuple):
    """By a canary, a threshold, the watcher, or read-only paths that were replaced."""

    action: str  # warn, pause or quarantine
    record: QuarantineRecord
    paths: frozenset[str] = frozenset()


class Failed(NamedTuple):
    """A command failed. A silent Guard, a damaged file and a full disk all end up here."""

    cause: str
    signal: On = On.FAILED  # or DAMAGED
