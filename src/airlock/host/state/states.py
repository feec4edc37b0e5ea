"""A sandbox's state, and which steps each state permits.

No state is stored. `state_of` derives it afresh from the sandbox's files, its backend and the watchdog, so a command
that was killed cannot leave a wrong one behind. Each command calls `require` before it acts. Imposing a quarantine and
narrowing a policy are no steps: every state permits them.
"""

from enum import StrEnum

from airlock.host import files
from airlock.host.backends.interface import Backend, Power
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure


class State(StrEnum):
    ABSENT = "absent"
    PROVISIONING = "provisioning"  # not handed over yet: no user code runs, and no host folder is attached
    STOPPED = "stopped"  # also while it is booted with no airlock, only to have its work read
    CUT = "cut"  # running, with no lease
    OPEN = "open"  # running, and Guard carries what the policy allows
    DAMAGED = "damaged"  # a stored file cannot be trusted: it has no lease, and does not start
    QUARANTINED = "quarantined"


def state_of(paths: SandboxPaths, backend: Backend, leased: bool = False, damaged: bool = False) -> State:
    """CUT and OPEN permit the same steps, so only a caller that reports the state asks the watchdog for `leased`."""
    if not paths.exists():
        return State.ABSENT
    if files.exists(paths.quarantine):
        return State.QUARANTINED
    if damaged:
        return State.DAMAGED
    power = backend.power(paths.name)
    if power is None:
        return State.ABSENT
    if not _is_handed_over(paths):
        return State.PROVISIONING
    if power is Power.STOPPED or not paths.watched.exists():
        return State.STOPPED
    return State.OPEN if leased else State.CUT


def _is_handed_over(paths: SandboxPaths) -> bool:
    match files.load(paths.record, dict):  # not decoded, which would load the policy code
        case {"guest": {"handed_over": bool(handed_over)}}:
            return handed_over
    raise files.Damaged(paths.record, "guest.handed_over is missing")


class Step(StrEnum):
    PROVISION = "provision"
    START = "start"
    ENTER = "enter"
    WIDEN = "widen the policy of"
    SNAPSHOT = "snapshot"
    RESTORE = "restore"
    EXPORT = "read the work of"
    STOP = "stop"
    REMOVE = "remove"
    RELEASE = "release"


_RUNNING = {State.CUT, State.OPEN}
_HANDED_OVER = {State.STOPPED, *_RUNNING}

_PERMITTED_IN = {
    Step.PROVISION: {State.PROVISIONING},
    Step.START: _HANDED_OVER,
    Step.ENTER: _RUNNING,
    Step.WIDEN: _HANDED_OVER,
    Step.SNAPSHOT: _HANDED_OVER,
    Step.RESTORE: {*_HANDED_OVER, State.QUARANTINED},
    Step.EXPORT: {*_HANDED_OVER, State.DAMAGED},
    Step.STOP: {*_HANDED_OVER, State.PROVISIONING, State.DAMAGED},
    Step.REMOVE: {*_HANDED_OVER, State.PROVISIONING, State.ABSENT, State.DAMAGED},
    Step.RELEASE: {State.QUARANTINED},
}

_CURES = {
    State.ABSENT: "run site.yml to create it",
    State.PROVISIONING: "wait for site.yml to finish, or run it again",
    State.STOPPED: "`airlock start {name}` starts it",
    State.DAMAGED: "`airlock status {name}` names the file, and site.yml repairs it",
    State.QUARANTINED: "`airlock status {name}` says why, and `airlock release {name}` lifts it",
}


def require(name: str, state: State, step: Step) -> None:
    if state not in _PERMITTED_IN[step]:
        cure = "there is nothing to lift" if step is Step.RELEASE else _CURES.get(state, "it is in use already")
        word = "running" if state in _RUNNING else state
        raise Failure(f"cannot {step} {name} while it is {word}; {cure.format(name=name)}")
