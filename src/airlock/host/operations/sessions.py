"""Commands in a guest, from the user's side: starting one, returning to one, and saying how it ended.

A *session* is a command on a terminal that outlives the user's. It needs nothing in the guest: a holder on the host
(see `airlock.terminal`) owns the terminal on which the backend's command runs. Each holder is a systemd scope of its
own, so a logout does not end it, and listens on a socket in a folder that only root can enter. Nothing else is
stored: a session is a socket that answers. Every other command ends when its caller does.

Like `entry`, this loads none of the policy code.
"""

import hashlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airlock.host import files, layout
from airlock.host.layout import SandboxPaths
from airlock.host.operations import endings, entry
from airlock.host.operations.endings import say
from airlock.host.operations.entry import OWN_FAILURE, Request
from airlock.library.backend import Failure
from airlock.terminal import holders, piped
from airlock.terminal.client import DETACH_KEY, Client, Leaving, Left
from airlock.terminal.messages import Connection

MOST_SESSIONS = 32  # in one sandbox
_SUMMARY_SECONDS = 10
_CLEANUP_SECONDS = 15
_SCOPE = ("systemd-run", "--scope", "--quiet", "--collect", "--property=MemoryMax=256M")


@dataclass(frozen=True)
class Session:
    number: int
    command: str  # for people, and cut short
    started: float  # Unix time
    attached: bool
    ended: bool  # and no client has seen that, so its last output and its status wait for `attach`
    key: str  # equal for equal commands


def enter(
    paths: SandboxPaths, argv: Sequence[str], env: Mapping[str, str], *, detach: bool = False, outlives: bool = True
) -> int:
    """The command's status, or 0 if the user detached. With no `argv` it is a login shell.

    With a terminal or `detach`, and if it `outlives` its caller, it is the sandbox's session of that same command,
    which is started unless it lives. After a hang-up this may return in a child process: see `Caller.outlive`.
    """
    request = Request(argv, env)
    if outlives and (detach or has_terminal()):
        return open_session(paths, request, reuses=True, detach=detach)
    return run(paths, request)


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def run(paths: SandboxPaths, request: Request) -> int:
    """A command that ends when its caller does."""
    since, freeze = time.monotonic(), endings.Freeze(paths, outwaits_a_pause=True)
    command, cleanup = entry.commands(paths, request, has_terminal())
    if not has_terminal():
        status = piped.run(command, cleanup, freeze)
        leaving = Leaving(Left.GAVE_UP) if status is None else Leaving(Left.EXITED, status)
    else:
        connection, holder = holders.start(command, cleanup)
        leaving = Client(connection, may_detach=False, gives_up=freeze).run()
        with suppress(subprocess.TimeoutExpired):
            holder.wait(_CLEANUP_SECONDS if leaving.how is Left.SIGNALLED else 0)
    if cause := endings.explain(paths, leaving, since, freeze):
        say(cause)
    return OWN_FAILURE if cause else leaving.status


def open_session(paths: SandboxPaths, request: Request, reuses: bool, detach: bool = False) -> int:
    since = time.monotonic()
    command, cleanup = entry.commands(paths, request, terminal=True)
    key = hashlib.sha256(repr((list(request.argv), request.root)).encode()).hexdigest()
    paths.sessions.mkdir(mode=0o700, exist_ok=True)
    with files.locked(paths.sessions / ".start.lock"):
        same = [each.number for each in living(paths) if reuses and each.key == key]
        number = same[-1] if same else _next_number(paths)
        if not same:
            about = {"command": shlex.join(request.argv)[:200] or "shell", "started": time.time(), "key": key}
            connection = _start(paths, number, command, cleanup, about)
    if same and request.env:
        say(f"session {number} runs already, and keeps the variables that it was started with")
    if detach:
        if not same:
            connection.socket.close()
        say(f"session {number} of {paths.name} is running; {_way_back(paths, number)}")
        return 0
    return _attend(paths, number, holders.attach(_address(paths, number)) if same else connection, since)


def attach(paths: SandboxPaths, number: int | None = None) -> int:
    """By default to the newest that lives, or else to the newest that ended with nobody attached."""
    since = time.monotonic()
    entry.require_running(paths)
    found = sorted(held(paths), key=lambda each: not each.ended)
    if not (numbers := [each.number for each in found if number in (None, each.number)]):
        which = f"no session {number}; `airlock attach --list {paths.name}` shows those it has"
        raise Failure(f"{paths.name} has {which if found else 'no session; `airlock run` and `shell` start one'}")
    if not has_terminal():
        raise Failure("attaching needs a terminal; over SSH, use `ssh -t`")
    return _attend(paths, numbers[-1], holders.attach(_address(paths, numbers[-1])), since)


def living(paths: SandboxPaths) -> list[Session]:
    """The oldest first."""
    return [each for each in held(paths) if not each.ended]


def held(paths: SandboxPaths) -> list[Session]:
    """Also those that have ended unwatched."""
    answers = ((number, holders.describe(_address(paths, number))) for number in _numbers(paths))
    fields = ("command", "started", "attached", "ended", "key")
    return [Session(number, *(answer[name] for name in fields)) for number, answer in answers if answer]


def _numbers(paths: SandboxPaths) -> list[int]:
    with suppress(FileNotFoundError):  # it may be stopping
        return sorted(int(socket.stem) for socket in paths.sessions.glob("*.sock"))
    return []


def _address(paths: SandboxPaths, number: int) -> Path:
    return paths.sessions / f"{number}.sock"


def _next_number(paths: SandboxPaths) -> int:
    """Makes room first. A holder ends when its socket is gone."""
    numbers = _numbers(paths)
    for number in numbers:
        if holders.is_gone(_address(paths, number)):
            _address(paths, number).unlink()
    if len(_numbers(paths)) >= MOST_SESSIONS:
        if not (unread := [each.number for each in held(paths) if each.ended]):
            raise Failure(f"{paths.name} has {MOST_SESSIONS} sessions; end one of `airlock attach --list {paths.name}`")
        _address(paths, unread[0]).unlink()
    return max(numbers, default=0) + 1


def _start(
    paths: SandboxPaths, number: int, command: Sequence[str], cleanup: Sequence[str], about: Mapping[str, object]
) -> Connection:
    unit = f"--unit=airlock-session-{paths.name}-{number}-{os.getpid()}"
    launcher = (*_SCOPE, unit, f"--description=Session {number} of the sandbox {paths.name}")
    address = _address(paths, number)
    connection, holder = holders.start(command, cleanup, address=address, about=about, launcher=launcher)
    if not holders.describe(address):
        with suppress(subprocess.TimeoutExpired):
            complaint = holder.communicate(timeout=1)[1].decode(errors="replace").strip()
            if holder.returncode:
                raise Failure(f"could not start a session: {complaint}; `airlock exec` needs none")
    return connection


def _attend(paths: SandboxPaths, number: int, connection: Connection, since: float) -> int:
    freeze = endings.Freeze(paths, outwaits_a_pause=False)
    leaving = Client(connection, may_detach=True, gives_up=freeze).run()
    cause = endings.explain(paths, leaving, since, freeze)
    if leaving.how is Left.GAVE_UP:
        say(f"{cause}; after that, `airlock attach {paths.name} {number}` returns to this session")
    elif leaving.how is Left.LOST and holders.describe(_address(paths, number)):
        say(f"detached, since this terminal fell behind; {_way_back(paths, number)}")
    elif cause:
        say(cause)
    elif leaving.how is Left.REPLACED:
        say(f"detached, since another terminal attached; {_way_back(paths, number)}")
    elif leaving.how is not Left.EXITED:
        say(f"detached; {_way_back(paths, number)}")
    if leaving.how in (Left.EXITED, Left.DETACHED):
        _tell_of_work(paths, reads_it=not cause)
    return OWN_FAILURE if cause or leaving.how is Left.REPLACED else leaving.status


def _way_back(paths: SandboxPaths, number: int) -> str:
    is_alone = all(each.number == number for each in living(paths))
    return f"`airlock attach {paths.name}{'' if is_alone else f' {number}'}` returns to it, and {DETACH_KEY} detaches"


def _tell_of_work(paths: SandboxPaths, reads_it: bool) -> None:
    """In a process of its own, which can be given up on, and is of today's release however old this one is."""
    if any(layout.workspaces("").glob(f"*/{paths.name}")):
        summary = [sys.executable, "-I", "-m", "airlock.host.operations.summary", paths.name]
        with suppress(KeyboardInterrupt):
            subprocess.run([*summary, str(_SUMMARY_SECONDS * reads_it)], stdin=subprocess.DEVNULL, cwd="/", check=False)
