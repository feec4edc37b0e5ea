"""Lab hosts that cannot outlive the run that made them. Set KEEP_HOST to look at one afterwards.

A shell in a session of its own makes the host, waits for the end of its input, and removes the host. The kernel ends
that input when this process goes, however it goes, and a second Ctrl-C does not reach the shell.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from .driver import Lab
from .labctl.layout import LAB

INSTALLED = "host20"  # made by `make installed-host`
_KEEPER = 'trap "" PIPE; "$0" "$@" </dev/null >&2; echo $?; read -r _; [ -n "$KEEP_HOST" ] || exec "$0" rm'


@contextmanager
def temporary_host(name: str = "", copy_of: str = "") -> Iterator[Lab]:
    """A pristine one, or a copy."""
    lab, pipe, making = Lab(name), subprocess.PIPE, ["copy", copy_of] if copy_of else ["reset"]
    command, env = ["sh", "-c", _KEEPER, str(LAB / "lab"), *making], os.environ | {"LAB_HOST": lab.name}
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, start_new_session=True) as keeper:
        try:
            assert keeper.stdout.readline() == b"0\n", f"`lab {making[0]}` failed for {lab.name}"
            yield lab
        finally:
            keeper.stdin.close()
            keeper.wait()
    assert keeper.returncode == 0, f"{lab.name} could not be removed"


@contextmanager
def installed_host(name: str) -> Iterator[Lab]:
    """A pristine one, with Airlock installed and no sandbox."""
    with temporary_host(name) as lab:
        lab.play({"sandbox_instances": []}, install=True)
        yield lab
