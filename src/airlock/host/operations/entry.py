"""Running a command in a guest as people and agents do: as its user, with the sandbox's environment.

The backend starts enter.sh as the guest's root. That takes on the user's groups and gives a command on a terminal job
control. launch.sh then enters the folder and becomes the command. Both travel as arguments of the one exec, so a guest
needs nothing installed. Agent loops do this all day, so none of the policy code is loaded.
"""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from airlock.host import backends, files
from airlock.host.backends.interface import GUEST_USER
from airlock.host.layout import SandboxPaths
from airlock.host.state.states import Step, require, state_of
from airlock.library.backend import Failure

OWN_FAILURE = 125  # every lower status is the guest's command's
TERMINAL_VARIABLES = ("TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR")

_WORD = re.compile(r"[\w.+-]{1,64}", re.ASCII)
_SCRIPTS = Path(__file__).parents[1] / "guest/scripts"
_LOGIN_SHELL = 'cd -- "$1" || cd; exec "$(command -v bash || echo /bin/sh)" -l'
# $0 is the quarantine's record. A release removes that first and thaws last, and a frozen guest runs no command.
_ONCE_THAWED = """
[ -e "$0" ] || exec timeout 60 "$@"
for _ in $(seq 30); do
    while [ -e "$0" ]; do sleep 2; done
    timeout 60 "$@" && break
    sleep 2
done
"""
_SSHD = """
test -x /usr/sbin/sshd || { echo "airlock: this sandbox needs openssh-server among its packages" >&2; exit 125; }
mkdir -p /run/sshd && ssh-keygen -A >/dev/null && exec /usr/sbin/sshd -i -f /dev/null "$@"
"""


@dataclass(frozen=True)
class Entry:
    """Stored once a guest is handed over and has its settings."""

    environment: Mapping[str, str]
    workspace: str  # where it is, if it has one


@dataclass(frozen=True)
class Request:
    argv: Sequence[str]  # empty for a login shell
    env: Mapping[str, str] = field(default_factory=dict)
    root: bool = False
    cwd: str = ""  # absolute, or relative to the folder in which commands start


def commands(paths: SandboxPaths, request: Request, terminal: bool) -> tuple[list[str], list[str]]:
    """The host command that runs it, and the one that ends what is left of it in the guest."""
    entry, backend, tag = require_running(paths), backends.of(paths), os.urandom(8).hex()
    user, home = ("root", "/root") if request.root else (GUEST_USER, f"/home/{GUEST_USER}")
    _check_variables(paths, entry, request.env)
    variables = {"HOME": home, "USER": user, "LOGNAME": user, **_of_terminal(terminal), **entry.environment}
    folder = posixpath.join(entry.workspace or home, request.cwd).removesuffix("/") or "/"
    # A login shell opens even if its folder is gone, so that the user can put that right.
    launch = [folder, *request.argv] if request.argv else ["/", "/bin/sh", "-c", _LOGIN_SHELL, "airlock", folder]
    argv = [*_shell("enter"), tag, user, "yes" * terminal, _script("launch"), *launch]
    start = backend.command(paths.name, argv, {**variables, **request.env}, 0, "/", piped=not terminal)
    end = backend.command(paths.name, [*_shell("end"), tag], {}, 0, "/", piped=True)
    return start, ["/bin/sh", "-c", _ONCE_THAWED, str(paths.quarantine), *end]


def console(paths: SandboxPaths) -> list[str]:
    require_running(paths)
    return backends.of(paths).console_command(paths.name)


def ssh_server(paths: SandboxPaths, public_key: str) -> list[str]:
    """The host command that serves one SSH connection on its own streams, to the holder of this key."""
    environment = require_running(paths).environment
    pairs = (re.sub(r'(["\\])', r"\\\1", f"{name}={value}") for name, value in environment.items())
    settings = (
        f"AuthorizedKeysCommand /bin/echo {public_key}",
        f"AuthorizedKeysCommandUser {GUEST_USER}",
        "AuthenticationMethods publickey",
        "Subsystem sftp internal-sftp",
        "SetEnv " + " ".join(f'"{pair}"' for pair in pairs),
    )
    argv = ["/bin/sh", "-c", _SSHD, "sshd", *(f"-o{line}" for line in settings)]
    return backends.of(paths).command(paths.name, argv, {}, 0, "/", piped=True)


def require_running(paths: SandboxPaths) -> Entry:
    require(paths.name, state_of(paths, backends.of(paths)), Step.ENTER)
    if entry := files.load(paths.entry, Entry):
        return entry
    raise Failure(f"{paths.name} does not have its settings yet; wait for site.yml to finish, or run it again")


def _of_terminal(terminal: bool) -> dict[str, str]:
    if not terminal:
        return {}
    given = {name: os.environ.get(name, "") for name in TERMINAL_VARIABLES}
    return {"TERM": "xterm-256color"} | {name: value for name, value in given.items() if _WORD.fullmatch(value)}


def _check_variables(paths: SandboxPaths, entry: Entry, env: Mapping[str, str]) -> None:
    if not env:
        return
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in env):
        raise Failure("a variable's name has only letters, digits and _, and starts with no digit")
    vault = files.load(paths.secrets, dict) or {}  # not decoded, which would load the policy code
    if taken := sorted(env.keys() & entry.environment.keys() & {*vault["placeholders"], *vault["canaries"]}):
        raise Failure(f"{', '.join(taken)} holds a placeholder in {paths.name}, and cannot be set; leave it out")


def _shell(name: str) -> list[str]:
    return ["/bin/sh", "-c", _script(name), "airlock"]


def _script(name: str) -> str:
    """Without its comments, since it shows in process lists."""
    lines = (line.strip() for line in (_SCRIPTS / f"{name}.sh").read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))
