"""Running commands, showing progress, and doing each shared step once."""

import fcntl
import hashlib
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .layout import CACHE, CODENAME, LOCKS


class LabError(Exception):
    """A failure that is reported without a traceback."""


def run(*command: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> str:
    """Return a command's output, or raise with the end of what it printed."""
    done = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, check=False)
    if done.returncode:
        printed = (done.stdout[-3000:] + done.stderr[-3000:]).decode(errors="replace")
        raise LabError(f"{shlex.join(map(str, command))} exited with {done.returncode}:\n{printed}")
    return done.stdout.decode(errors="replace")


def succeeds(*command: str | Path) -> bool:
    """Run a command for its exit status alone."""
    return subprocess.run(command, input=b"", capture_output=True, check=False).returncode == 0


def wait_until(ready: Callable[[], bool], what: str, seconds: float = 120) -> None:
    """Poll until `ready` holds."""
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what} after {seconds:.0f} s")
        time.sleep(0.2)


def say(message: str) -> None:
    """Tell the person at the terminal, leaving standard output to the commands that the lab runs."""
    sys.stderr.write(f"lab: {message}\n")


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Announce a step, and show every 20 seconds that it is still going."""
    started = time.monotonic()
    finished = threading.Event()

    def tick() -> None:
        while not finished.wait(20):
            say(f"{doing} ({time.monotonic() - started:.0f} s so far)")

    say(doing)
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keep out other callers, from any checkout. The kernel frees the lock of one that dies."""
    LOCKS.mkdir(parents=True, exist_ok=True)
    with (LOCKS / name).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with progress(f"waiting for another caller's work on {name}"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def digest(*inputs: str | Path) -> str:
    """Hash strings, and the content of files and folders wherever they are checked out."""
    state = hashlib.sha256(CODENAME.encode())
    for item in inputs:
        if isinstance(item, str):
            state.update(item.encode() + b"\0")
            continue
        for file in sorted([item, *item.rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                state.update(bytes(file.relative_to(item)) + b"\0" + file.read_bytes())
    return state.hexdigest()[:12]


def cached(name: str, key: str, doing: str, build: Callable[[Path], object]) -> Path:
    """Return the cache folder for `key`, which `build` fills if no earlier call finished doing so."""
    folder = CACHE / "built" / f"{name}-{key}"
    if folder.exists():
        return folder
    with locked(name):
        if not folder.exists():
            partial = folder.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            with progress(doing):
                build(partial)
            partial.rename(folder)
    return folder


def read_list(*files: Path) -> list[str]:
    """Return the entries of list files: one a line, with `#` comments."""
    lines = (line.partition("#")[0].strip() for file in files for line in file.read_text("utf-8-sig").splitlines())
    return sorted(set(filter(None, lines)))
