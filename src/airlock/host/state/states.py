"""A sandbox's states and every transition between them.

Two rules: only a heartbeat leads to OPEN, and only a release leads out of QUARANTINED.
"""

from __future__ import annotations

from enum import StrEnum

from airlock.host.backends.interface import Power
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure


class State(StrEnum):
    ABSENT = "absent"
    PROVISIONING = "provisioning"  # not handed over yet: no user code runs, and no host folder is attached
    STOPPED = "stopped"
    CUT = "cut"  # running, with no lease
    OPEN = "open"  # running, and Guard carries what the policy allows
    QUARANTINED = "quarantined"

    @classmethod
    def of(cls, paths: SandboxPaths, power: Power | None, handed_over: bool, leased: bool = False) -> State:
        if paths.quarantine.exists():
            return cls.QUARANTINED
        if power is None:
            return cls.ABSENT
        if not handed_over:
            return cls.PROVISIONING
        if power is Power.STOPPED:
            return cls.STOPPED
        return cls.OPEN if leased else cls.CUT


class Step(StrEnum):
    CREATE = "create"
    HAND_OVER = "hand over"
    START = "start"
    HEARTBEAT = "open"
    LAPSE = "cut"
    ENTER = "enter"
    WIDEN = "widen"
    SNAPSHOT = "snapshot"
    RESTORE = "restore"
    EXPORT = "read the work of"
    STOP = "stop"
    REMOVE = "remove"
    QUARANTINE = "quarantine"
    RELEASE = "release"


_HANDED_OVER = {
    Step.RESTORE: State.STOPPED,
    Step.STOP: State.STOPPED,
    Step.REMOVE: State.ABSENT,
    Step.QUARANTINE: State.QUARANTINED,
}
_AT_REST = (Step.WIDEN, Step.SNAPSHOT, Step.EXPORT)
_RUNNING = _HANDED_OVER | {Step.HEARTBEAT: State.OPEN, Step.LAPSE: State.CUT}

TRANSITIONS = {
    State.ABSENT: {Step.CREATE: State.PROVISIONING},
    State.PROVISIONING: {
        Step.HAND_OVER: State.STOPPED,
        Step.STOP: State.PROVISIONING,
        Step.REMOVE: State.ABSENT,
        Step.QUARANTINE: State.QUARANTINED,
    },
    State.STOPPED: _HANDED_OVER | {Step.START: State.CUT} | dict.fromkeys(_AT_REST, State.STOPPED),
    State.CUT: _RUNNING | dict.fromkeys((Step.START, Step.ENTER, *_AT_REST), State.CUT),
    State.OPEN: _RUNNING | dict.fromkeys((Step.START, Step.ENTER, *_AT_REST), State.OPEN),
    State.QUARANTINED: {
        Step.QUARANTINE: State.QUARANTINED,
        Step.RESTORE: State.QUARANTINED,
        Step.RELEASE: State.CUT,
    },
}

_CURES = {
    State.ABSENT: "run site.yml to create it",
    State.PROVISIONING: "wait for site.yml to finish, or run it again",
    State.STOPPED: "`airlock start {name}` starts it",
    State.QUARANTINED: "`airlock status {name}` says why, and `airlock release {name}` lifts it",
}


def require(name: str, state: State, step: Step) -> None:
    if step not in TRANSITIONS[state]:
        cure = (
            "there is nothing to lift" if step is Step.RELEASE else _CURES.get(state, "`airlock stop {name}` stops it")
        )
        raise Failure(f"cannot {step} {name} while it is {state}; {cure.format(name=name)}")
