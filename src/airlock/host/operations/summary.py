"""What a user is told on leaving a session: what changed in the private copy, and how to get it.

    python -m airlock.host.operations.summary NAME SECONDS

Unlike `airlock diff`, it marks nothing as reviewed.
"""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from airlock.host import layout
from airlock.host.layout import SandboxPaths
from airlock.host.state.store import Store
from airlock.host.unprivileged import run_as
from airlock.host.workspace.comparison import compare
from airlock.host.workspace.mirror import Mirror
from airlock.library.backend import Failure
from airlock.text import printable

_STAT = ("diff-tree", "-r", "--find-renames", "--stat=78", "--stat-count=10")


def summary(name: str, seconds: float) -> list[str]:
    """With no time to read the guest's work, or too little, only how to get it."""
    record = Store(SandboxPaths(name)).find_record()
    if not (copy := record and record.guest.copy):
        return []
    ways = [
        f"  airlock diff {name}     shows the changes",
        f"  airlock apply {name}    puts them in {copy.host_path}",
        f"  airlock fetch {name}    brings them, and its commits, as git branches",
    ]
    deadline = time.monotonic() + seconds
    with suppress(Failure, subprocess.SubprocessError):
        if seconds:
            subprocess.run([layout.COMMAND, "refresh", name], capture_output=True, timeout=seconds, check=True)
            if stat := run_as(copy.owner, partial(_stat, name), max(1, deadline - time.monotonic())):
                return [f"Changed in {name}:", *stat.splitlines(), *ways]
            return [f"No file in {name} has changed since it was copied or applied."]
    return [f"Any work is in {name}'s private copy:", *ways]


def _stat(name: str) -> str:
    mirror = Mirror.named(name)
    with mirror.locked():
        comparison = compare(mirror, Path(mirror.state().folder))
        return mirror.git.run(*_STAT, comparison.base, comparison.files)


if __name__ == "__main__":
    with suppress(Failure, OSError, KeyboardInterrupt):
        sys.stderr.writelines(f"{printable(line)}\n" for line in summary(sys.argv[1], float(sys.argv[2])))
