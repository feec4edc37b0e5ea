"""Keeping the credentials that have a `from_command` fresh.

Each run is a job, in a systemd unit for that one credential, so a command that hangs delays nothing else. The watchdog
starts the jobs that are due, and hands Guard what they store. A start runs them all and waits, so that the guest's
first request has its key. No job takes the sandbox's lock, and whoever waits for one lets go of it.
"""

import json
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent, JournalError
from airlock.host.network import lease_status
from airlock.host.operations import command_output, credential_command
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state.renewals import Renewal, Renewals
from airlock.host.state.states import State
from airlock.host.state.store import Record, Store
from airlock.library.backend import Failure
from airlock.library.policy import Credential, Revision
from airlock.text import printable

_JOB_SECONDS = credential_command.SECONDS + 30
_IDLE_SECONDS = 60  # between looks at a guest that has shut itself down
_RUNNING = (State.CUT, State.OPEN)


def require_owner(revision: Revision, owner: Owner) -> None:
    names = [each.name for each in revision.policy.credentials if each.from_command]
    if names and credential_command.is_root(owner):
        raise Failure(
            f"the from_command of {', '.join(names)} runs as the sandbox's owner, and never as root;"
            " set owner to the user who is logged in to that tool, or be that user for `airlock run`"
        )


def in_force(store: Store) -> dict[Credential, Renewal]:
    return Renewals.of(store).in_force(store.revision(), store.record().owner)


# The job


def job(name: str, credential: str, is_awaited: bool = False) -> list[str]:
    """The command that starts one. systemd refuses a second unit of one name, so none is doubled."""
    unit = (f"--unit=airlock-renew-{name}.{credential}.service", "--quiet", "--collect", "--no-block")
    bounds = (f"--property=RuntimeMaxSec={_JOB_SECONDS}", "--property=KillSignal=SIGKILL")
    awaited = ["--awaited"] if is_awaited else []
    return ["systemd-run", *unit, *bounds, layout.COMMAND, "host", "renew", *awaited, name, credential]


def renew(instance: Instance, name: str, is_awaited: bool) -> None:
    """Only a start, which awaits it, has a command run for a sandbox that is stopped."""
    store, state, boot = instance.store, instance.state(), instance.booted()
    if state not in (*_RUNNING, State.STOPPED):
        return
    record = store.record()
    is_in_use = state in _RUNNING and boot and boot.wiring.owner == record.owner  # a new owner's comes with a restart
    for credential, last in Renewals.of(store).in_force(store.revision(), record.owner).items():
        if credential.name == name and (is_awaited or is_in_use):
            _keep(store, name, _run(credential, record, last))
        elif credential.name == name:
            idle = min(credential.renew or _IDLE_SECONDS, _IDLE_SECONDS)  # the guest may only be starting
            _keep(store, name, replace(last, not_before=time.time() + idle))


def _run(credential: Credential, record: Record, last: Renewal) -> Renewal:
    ran = credential_command.Ran(b"", b"", "")
    try:
        ran = credential_command.run(credential.from_command, record)
        if ran.fault:
            raise Failure(ran.fault)
        return last.succeeded(command_output.read_key(ran.stdout, credential.type, time.time()), time.time())
    except Failure as failure:
        fault = printable(f"{json.dumps(credential.from_command[0], ensure_ascii=False)} {failure}")
        return last.failed(fault, command_output.complaint(ran.stderr, ran.stdout, last.texts), time.time())


def _keep(store: Store, name: str, new: Renewal) -> None:
    """Unless the command or the sandbox has gone meanwhile. A removal holds the same lock."""
    with store.quarantine_lock():
        stored = {each.name: renewal for each, renewal in in_force(store).items()} if store.find_record() else {}
        if name not in stored or stored[name].source != new.source:
            return
        files.save(store.paths.renewals, Renewals(stored | {name: new}))
    if bool(new.failures) != bool(stored[name].failures):
        with suppress(JournalError):  # never what the command said: a journal is kept, and a watcher reads it
            reason = EventType.RENEWAL_FAILED if new.failures else EventType.RENEWAL_RESUMED
            store.log(HostEvent(reason, new.fault, subject=name))


def forget_others(store: Store, revision: Revision) -> None:
    """The keys of credentials that no longer have a command."""
    names = {each.name for each in revision.policy.credentials if each.from_command}
    with store.quarantine_lock():
        stored = Renewals.of(store).by_name
        if stored.keys() - names:
            files.save(store.paths.renewals, Renewals({name: stored[name] for name in stored.keys() & names}))


# Waiting for jobs. Callers hold the sandbox's lock, and must look at its state again afterwards.


def begin(store: Store) -> bool:
    """Starts every command, and tells whether there is any."""
    names = [each.name for each in in_force(store)]
    _launch(store.name, names)
    return bool(names)


def run_all(instance: Instance, since: float | None = None) -> bool:
    """Whether there is any. A command that fails keeps no sandbox from starting: it is told, and tried again."""
    if names := [each.name for each in in_force(instance.store)]:
        _await(instance, names, since or time.time())
        notes = _troubles(instance.store)
        with instance.unlocked():  # a terminal can block
            sys.stderr.writelines(f"airlock: credential {note}\n" for note in notes)
    return bool(names)


def catch_up(instance: Instance) -> None:
    """Runs the commands that are new or overdue, if the sandbox runs. Those that fail already are not waited for."""
    now, found = time.time(), in_force(instance.store).items() if _is_renewing(instance) else ()
    names = [each.name for each, last in found if not last.failures and (not last.ended or last.due(each.renew) <= now)]
    if names:
        _await(instance, names, now)


def _await(instance: Instance, names: Collection[str], since: float) -> None:
    store, launched = instance.store, 0.0
    with instance.unlocked():
        while time.time() < since + _JOB_SECONDS and store.paths.exists() and not store.quarantine():
            ended = {each.name: last.ended for each, last in in_force(store).items()}
            if not (left := [name for name in names if ended.get(name, since) < since]):
                break
            if time.time() > launched + 2:  # an earlier job may have stood in the way
                launched = time.time()
                _launch(store.name, left)
            time.sleep(0.1)
    latest = max((last.ended for last in in_force(store).values()), default=0)
    lease_status.wait_for(store.name, lambda lease: lease.renewed >= latest or not lease.open, "take its new keys")


def _launch(sandbox: str, names: Collection[str]) -> None:
    for name in names:
        subprocess.run(job(sandbox, name, is_awaited=True), stdin=subprocess.DEVNULL, capture_output=True, check=False)


def troubles(instance: Instance) -> tuple[str, ...]:
    """For each credential that is not being renewed, and should be: its name, the effect, the cause and the cure."""
    return _troubles(instance.store) if _is_renewing(instance) else ()


def _is_renewing(instance: Instance) -> bool:
    return bool(files.unless_damaged(partial(in_force, instance.store))) and instance.state() in _RUNNING


def _troubles(store: Store) -> tuple[str, ...]:
    now, found = time.time(), []
    for credential, last in in_force(store).items():
        is_usable = last.key.is_usable(now)
        effect = "its last key is still in use" if is_usable else "requests that need it get 503"
        if last.failures:
            said = f' It said: "{last.complaint}".' if last.complaint else ""
            again = f"It is tried again by itself, and at once by `airlock start {store.name}`"
            found.append(f"{credential.name} is not renewed, and {effect}: {last.fault}.{said} {again}")
        elif not is_usable or now > last.due(credential.renew) + _JOB_SECONDS:
            unit = f"airlock-renew-{store.name}.{credential.name}.service"
            found.append(f"{credential.name} waits for its command, and {effect}; see `journalctl -u {unit}`")
    # The owner chose some of these words, and a playbook may pass a status on as variables.
    return tuple(line.replace("{", "(").replace("}", ")") for line in found)
