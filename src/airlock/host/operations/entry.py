"""Running a command in a guest as people and agents do: as its user, with the sandbox's environment.

Agent loops do this all day, so it reads two files and loads none of the policy code.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airlock.host import backends, files
from airlock.host.backends.interface import GUEST_ID, GUEST_USER
from airlock.host.layout import SandboxPaths
from airlock.host.state.states import Step, require, state_of
from airlock.library.backend import Failure

_SSHD = """
test -x /usr/sbin/sshd || { echo "airlock: this sandbox needs openssh-server among its packages" >&2; exit 125; }
mkdir -p /run/sshd && ssh-keygen -A >/dev/null && exec /usr/sbin/sshd -i -f /dev/null "$@"
"""


@dataclass(frozen=True)
class Entry:
    """Stored once a guest is handed over and has its settings."""

    environment: Mapping[str, str]
    workspace: str  # where it is, if it has one


def command(paths: SandboxPaths, argv: Sequence[str], root: bool = False, cwd: str | None = None) -> list[str]:
    """The host command that does it."""
    entry = _require_running(paths)
    user, uid, home = ("root", 0, "/root") if root else (GUEST_USER, GUEST_ID, f"/home/{GUEST_USER}")
    variables = {"HOME": home, "USER": user, "LOGNAME": user, **entry.environment}
    return backends.of(paths).command(paths.name, argv, variables, uid, cwd or entry.workspace or home)


def console(paths: SandboxPaths) -> list[str]:
    _require_running(paths)
    return backends.of(paths).console_command(paths.name)


def ssh_server(paths: SandboxPaths, public_key: str) -> list[str]:
    """The host command that serves one SSH connection on its own streams, to the holder of this key."""
    environment = _require_running(paths).environment
    pairs = (re.sub(r'(["\\])', r"\\\1", f"{name}={value}") for name, value in environment.items())
    settings = (
        f"AuthorizedKeysCommand /bin/echo {public_key}",
        f"AuthorizedKeysCommandUser {GUEST_USER}",
        "AuthenticationMethods publickey",
        "Subsystem sftp internal-sftp",
        "SetEnv " + " ".join(f'"{pair}"' for pair in pairs),
    )
    return command(paths, ["/bin/sh", "-c", _SSHD, "sshd", *(f"-o{line}" for line in settings)], root=True, cwd="/")


def _require_running(paths: SandboxPaths) -> Entry:
    require(paths.name, state_of(paths, backends.of(paths)), Step.ENTER)
    if entry := files.load(paths.entry, Entry):
        return entry
    raise Failure(f"{paths.name} does not have its settings yet; wait for site.yml to finish, or run it again")
