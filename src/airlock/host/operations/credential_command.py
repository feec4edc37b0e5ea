"""Running a credential's `from_command` once: as the sandbox's owner, and as the inventory wrote it.

It gets no shell, terminal or input, and nothing from whoever asked. It starts in /, and no setuid program raises its
rights. It is refused if it names a file that a guest could have written. The caller is a systemd unit of its own, whose
end kills what has left the command's process group.
"""

import ctypes
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airlock.host.mounts.sources import as_owner, guest_written, steps_to
from airlock.host.owner import Owner, is_stand_in
from airlock.host.state.store import Record
from airlock.library.backend import Failure
from airlock.library.profile import expand

SECONDS = 30
MOST_BYTES = 64 * 1024
PATH = ("/usr/local/bin", "/usr/bin", "/bin", "~/.local/bin", "~/bin")

_PR_SET_NO_NEW_PRIVS = 38
_WORD = re.compile(r"""[^\s'"`=:;,|&<>()@]+""")  # also of a script that is given as an argument


@dataclass(frozen=True, repr=False)
class Ran:
    stdout: bytes
    stderr: bytes
    fault: str  # follows the command's name; empty if it ended well


def is_root(owner: Owner) -> bool:
    """Under any name."""
    return owner.name == "root" or owner.uid == 0 or is_stand_in(owner.uid)


def run(argv: Sequence[str], record: Record) -> Ran:
    """Raises a Failure, whose text follows the command's name, if it is not started."""
    owner, unsafe = record.owner, _written_by_guests(record)
    if is_root(owner) or Owner.named(owner.name) != owner:
        raise Failure(f"is not run, since {owner.name} is root or has changed; check the owner, and run site.yml")
    try:
        with as_owner(owner):
            folders = [_in_home(each, owner) for each in PATH]
            path = [each for each in folders if not _holder(each, unsafe)]
            program = _find(argv[0], folders, owner)
            _require_safe(_reached(program, argv[1:], path, owner), unsafe)
        process = _start(program, argv, owner, os.pathsep.join(map(str, path)))
    except OSError as error:
        raise Failure(f"could not start ({error.strerror}); check its #! line, and {owner.name}'s rights") from None
    with process:
        try:
            return _collect(process, owner)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _written_by_guests(record: Record) -> set[Path]:
    """This sandbox's own mounts count before their first use."""
    sandbox = record.sandbox
    own = (expand(each.host_path, sandbox.name, record.owner.home) for each in sandbox.profile.mounts if each.writable)
    return guest_written() | {Path(os.path.realpath(each)) for each in own}


def _in_home(text: str, owner: Owner) -> Path:
    return Path("/", re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: owner.home, text))


def _find(name: str, folders: Sequence[Path], owner: Owner) -> Path:
    for path in [_in_home(name, owner)] if "/" in name else [folder / name for folder in folders]:
        if os.access(path, os.X_OK, effective_ids=True) and path.is_file():
            return path
    where = "" if "/" in name else f" in {', '.join(PATH)}"
    raise Failure(f"is no program that {owner.name} can run{where}; install it, or give from_command its full path")


def _reached(program: Path, arguments: Sequence[str], path: Sequence[Path], owner: Owner) -> Iterator[Path]:
    """The files that the command names, and those that their #! lines name in turn."""
    pending, seen = [*_named(arguments, path, owner), program], set()
    while pending:
        if (file := pending.pop()) not in seen:
            seen.add(file)
            yield file
            pending += _named([_interpreter(file)], path, owner)


def _interpreter(program: Path) -> str:
    with suppress(OSError):
        if program.is_file():
            with program.open("rb") as file:
                return os.fsdecode(file.readline(256)) if file.read(2) == b"#!" else ""
    return ""


def _named(arguments: Sequence[str], path: Sequence[Path], owner: Owner) -> Iterator[Path]:
    """Whatever in them could be a file's name, or that of a program which `env` or a shell finds on the path."""
    for argument in arguments:
        for word in (argument, argument.partition("=")[2], *_WORD.findall(argument)):
            yield _in_home(word, owner)
            yield from (folder / word for folder in path if "/" not in word)


def _holder(path: Path, unsafe: Collection[Path]) -> Path | None:
    """The unsafe folder that the way to it leads through. What the owner cannot reach, the command cannot."""
    with suppress(OSError, ValueError):
        return next((folder for step in steps_to(path) for folder in unsafe if step.is_relative_to(folder)), None)
    return None


def _require_safe(paths: Iterable[Path], unsafe: Collection[Path]) -> None:
    for path in paths:
        if folder := _holder(path, unsafe):
            raise Failure(
                f"is not run, since a guest could have changed {path}: {folder} is or was mounted writable;"
                " keep the command's files elsewhere"
            )


def _start(program: Path, argv: Sequence[str], owner: Owner, path: str) -> subprocess.Popen[bytes]:
    variables = {"HOME": owner.home, "USER": owner.name, "LOGNAME": owner.name, "PATH": path, "LANG": "C.UTF-8"}
    if (runtime := Path(f"/run/user/{owner.uid}")).is_dir():  # where a keyring listens
        variables["XDG_RUNTIME_DIR"] = str(runtime)

    def give_up_root() -> None:
        for pipe in (1, 2):  # or a script could not open /dev/stderr
            os.fchown(pipe, owner.uid, owner.gid)
        if ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            raise PermissionError
        if os.getuid() != owner.uid:
            os.initgroups(owner.name, owner.gid)
            os.setgid(owner.gid)
            os.setuid(owner.uid)

    return subprocess.Popen(
        argv,
        executable=program,
        env=variables,
        cwd="/",
        umask=0o077,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=give_up_root,
    )


def _collect(process: subprocess.Popen[bytes], owner: Owner) -> Ran:
    """Until the command ends. Its pipes may stay open for longer, in an agent that it started."""
    assert process.stdout and process.stderr
    kept = {process.stdout.fileno(): b"", process.stderr.fileno(): b""}
    pipes, deadline = list(kept), time.monotonic() + SECONDS
    by_hand = f"run it as {owner.name} on this host, and see that it works with no terminal"
    while True:
        status = process.poll()
        ready = select.select(pipes, [], [], 0.05 if status is None else 0)[0]
        for pipe in ready:
            kept[pipe] += (data := os.read(pipe, MOST_BYTES))
            if not data:
                pipes.remove(pipe)
        stdout, stderr = kept.values()
        if max(len(stdout), len(stderr)) > MOST_BYTES:
            return Ran(b"", b"", f"printed over {MOST_BYTES // 1024} KiB, and was ended; have it print the key alone")
        if status is not None and not ready:
            how = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            return Ran(stdout, stderr, f"{how}; {by_hand}" if status else "")
        if time.monotonic() > deadline:
            return Ran(stdout, stderr, f"hung, and was ended after {SECONDS} seconds; {by_hand}")
