"""What the watchdog does for one sandbox: `step(state, event) -> (state, commands)`. No I/O, and no clock.

An event is reduced to one signal (`On`). ROWS give, for the present phase and that signal, the next phase and the
commands (`Do`). `monitor` carries them out in order, and reports what came of each as a new event. So a healthy
heartbeat is a chain of rows, which ends wherever a command fails or a check does not pass:

    HEARTBEAT: CHECK -> HEALTHY: BEAT_GUARD -> GUARD_READY: RENEW -> RENEWED

CHECK and BEAT_GUARD are both answered with fresh `Facts`, whose signal is their first field that is set. An alarm,
or the lease's end, may come between any two rows. A pair that has no row cannot happen.
REVOKE ends the kernel's lease, and SEAL also takes the link down. `signals` explains the other words.

What must stay true:
- RENEW follows only GUARD_READY, which is the last of those fields. ALARMED and QUARANTINED have no RENEW.
- An alarm's record is spooled and the link sealed before anything waits. The record leaves `pending` only once it is
  stored, and only then can ALARMED be left. QUARANTINED is left only when a release has removed the stored record.
- Every row that leaves RUNNING ends the kernel's lease, and `step` has the cut journalled. Only RENEWED enters it.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from airlock.protocol.quarantine import QuarantineRecord
from airlock.watchdog.signals import AlarmRaised, Do, Failed, On


class Phase(StrEnum):
    RUNNING = auto()  # the sandbox holds a lease
    CUT = auto()  # it gets one when every check passes
    ALARMED = auto()  # paused or quarantined, and the record is not stored yet
    QUARANTINED = auto()  # paused or quarantined, and the record is stored


class Facts(NamedTuple):
    """What is so at one instant, in the order of the checks. Text says what is wrong, and is empty when nothing is."""

    expired: bool  # the lease ran out, and that is not journalled yet
    tampered: bool  # somebody else changed the ruleset
    record_found: bool  # a quarantine record is stored
    link_lost: str
    journal_trouble: str
    outdated: bool  # the policy compiles to another ruleset than the one that is loaded
    guard_refuses: str
    guard_ready: bool  # Guard has just answered, and enforces the stored revision


Event = On | Facts | AlarmRaised | Failed
Commands = tuple[Do, ...]


class State(NamedTuple):
    phase: Phase
    cause: str  # why the lease is cut, or why it will have been if it runs out now
    pending: tuple[QuarantineRecord, ...] = ()  # not stored yet, oldest first
    reported: frozenset[str] = frozenset()  # a replaced path raises one alarm, so that a release holds


class Row(NamedTuple):
    phases: set[Phase]
    signals: set[On]
    next_phase: Phase | None  # None: it stays
    commands: Commands = ()
    cause: str = ""  # {} stands for the event's own text; empty keeps the cause as it is


RUNNING, CUT, ALARMED, QUARANTINED = Phase.RUNNING, Phase.CUT, Phase.ALARMED, Phase.QUARANTINED
CHECKS = [On(field) for field in Facts._fields]
_NO_RECORD = {On.LINK_LOST, On.JOURNAL_TROUBLE, On.OUTDATED, On.HEALTHY}  # these rank below RECORD_FOUND
_HELD, _MISSED = "it is quarantined", "the watchdog missed its heartbeats"

ROWS = (
    # A heartbeat that finds nothing wrong.
    Row({RUNNING, CUT, QUARANTINED}, {On.HEARTBEAT}, None, (Do.CHECK,)),
    Row({RUNNING}, {On.HEALTHY}, None, (Do.BEAT_GUARD,), "Guard does not answer"),
    Row({CUT}, {On.HEALTHY}, None, (Do.BEAT_GUARD,)),
    Row({RUNNING, CUT}, {On.GUARD_READY}, None, (Do.RENEW,), _MISSED),
    Row({RUNNING}, {On.RENEWED}, None, (Do.ADVERTISE, Do.CHECK_THRESHOLDS)),
    Row({CUT}, {On.RENEWED}, RUNNING, (Do.JOURNAL_OPENED, Do.ADVERTISE, Do.CHECK_THRESHOLDS)),
    # A new policy, and repairs.
    Row({RUNNING}, {On.OUTDATED}, None, (Do.LOAD_WITH_LEASE,)),
    Row({CUT}, {On.OUTDATED}, None, (Do.LOAD,)),
    Row({RUNNING, QUARANTINED}, {On.LOADED}, None, (Do.CHECK,)),
    Row({CUT}, {On.LOADED}, None, (Do.REVOKE, Do.CHECK)),  # the load may have carried a lease that ended meanwhile
    Row({RUNNING, CUT}, {On.TAMPERED}, CUT, (Do.SEAL, Do.REPAIR), "its ruleset was changed"),
    Row({QUARANTINED}, {On.TAMPERED}, None, (Do.SEAL, Do.REPAIR)),
    Row({RUNNING}, {On.LINK_RAISED}, None, (Do.JOURNAL_LINK,)),
    Row({CUT}, {On.LINK_RAISED}, None),
    # Faults. Three cut at once. After the others there is no renewal, and the lease runs out.
    Row({RUNNING, CUT}, {On.LINK_LOST, On.JOURNAL_TROUBLE}, CUT, (Do.REVOKE, Do.CUT_GUARD), "{}"),
    Row({RUNNING, CUT}, {On.DAMAGED}, CUT, (Do.REVOKE,), "{}"),
    Row({RUNNING, CUT}, {On.GUARD_REFUSES}, None, (), "Guard says: {}"),
    Row({RUNNING, CUT}, {On.FAILED}, None, (), "{}"),
    Row({ALARMED, QUARANTINED}, {On.FAILED, On.DAMAGED}, None, (), _HELD + "; {}"),
    Row({RUNNING}, {On.EXPIRED}, CUT, (Do.REVOKE, Do.WAKE)),
    # Alarms. One that overtakes a heartbeat ends it.
    Row(set(Phase), {On.WARNING}, None),
    Row(set(Phase), {On.ALARM}, ALARMED, (Do.SPOOL, Do.SEAL, Do.WAKE), _HELD),
    Row({ALARMED}, {*CHECKS, On.HEALTHY, On.LOADED} - {On.EXPIRED}, None, (Do.SEAL,)),
    Row({ALARMED}, {On.HEARTBEAT, On.STORED}, None, (Do.SEAL, Do.STORE)),
    Row({ALARMED}, {On.ALL_STORED}, QUARANTINED, (Do.START_JOBS, Do.CHECK), _HELD),
    # The operator's quarantine, and the release, which forgives all that was counted.
    Row({RUNNING, CUT, QUARANTINED}, {On.RECORD_FOUND}, QUARANTINED, (Do.SEAL, Do.CUT_GUARD), _HELD),
    Row({QUARANTINED}, _NO_RECORD, CUT, (Do.RESET_THRESHOLDS, Do.CHECK)),
)
TABLE = {(phase, signal): row for row in ROWS for phase in row.phases for signal in row.signals}


def start(leased: bool, pending: tuple[QuarantineRecord, ...], reported: frozenset[str]) -> tuple[State, Commands]:
    """From what an earlier watchdog left. `leased` is whether it left a lease whose cut it has not journalled."""
    phase, cause = (RUNNING, "the watchdog was not running") if leased else (CUT, "it waits for its first heartbeat")
    state = State(phase, cause, pending, reported)
    return step(state, On.ALARM) if pending else (state, ())


def step(state: State, event: Event) -> tuple[State, Commands]:
    state, signal, text = _interpret(state, event)
    row = TABLE[state.phase, signal]
    after = State(row.next_phase or state.phase, row.cause.format(text) or state.cause, state.pending, state.reported)
    is_cut = state.phase is RUNNING and after.phase is not RUNNING
    return after, (*row.commands, Do.JOURNAL_CUT) if is_cut else row.commands


def _interpret(state: State, event: Event) -> tuple[State, On, object]:
    """The state with the event's records entered or taken out, the event's signal, and its text."""
    if isinstance(event, Facts):
        found = ((state, check, fact) for check, fact in zip(CHECKS, event, strict=True) if fact)
        return next(found, (state, On.HEALTHY, ""))
    if isinstance(event, Failed):
        return state, event.signal, event.cause
    if isinstance(event, AlarmRaised):
        if not _needs_record(state, event):
            return state, On.WARNING, ""
        pending, reported = (*state.pending, event.record), state.reported | event.paths
        return state._replace(pending=pending, reported=reported), On.ALARM, ""
    if event is On.STORED:
        return state._replace(pending=state.pending[1:]), On.STORED if state.pending[1:] else On.ALL_STORED, ""
    return state, event, ""


def _needs_record(state: State, alarm: AlarmRaised) -> bool:
    if alarm.paths:
        return not alarm.paths <= state.reported
    # A record at least as strong speaks for it, which bounds a flood. The oldest may be stored and released already.
    return alarm.action != "warn" and not any(alarm.record.pause or not other.pause for other in state.pending[1:])
