"""Writes a sandbox's settings into its guest, in one command that can be repeated."""

import re
import shlex
from collections.abc import Iterator, Mapping

from airlock.host.backends.interface import GUEST_ID, GUEST_USER

from . import first_run, quiet
from .settings import BUNDLE, Settings, agent_files, client_environment, client_files, environment
from .shell import HOME, Call, GuestError, Shell

_OWNER = f"{GUEST_ID}:{GUEST_ID}"


def configure(shell: Shell, settings: Settings) -> list[str]:
    """Gives the paths in the home that it could not seed, since `setup` has left a file there."""
    if clashes := sorted(settings.env.keys() & settings.placeholders.keys()):
        raise GuestError(f"env sets {', '.join(clashes)}, where a placeholder goes; move it to secrets")
    files = (*client_files(settings), *agent_files(settings), *_user_files(settings))
    trust = ("trust", BUNDLE, *settings.certificates)
    calls = (*quiet.BEGIN, trust, *_environment(settings), *files, quiet.FINISH, ("take_name", shell.name))
    said = shell.run("write the guest's settings", "configuration", *calls, ("mark_applied",)).splitlines()
    return [path for path in first_run.HOME_PATHS if f"from setup: {HOME}/{path}" in said]


def _environment(settings: Settings) -> Iterator[Call]:
    for_clients = client_environment(settings)
    yield ("put", "/etc/airlock/clients.sh", "644", _exports(for_clients))
    yield ("put", "/etc/profile.d/airlock.sh", "644", _exports(environment(settings)))
    kept = " ".join(for_clients)
    yield ("put", "/etc/sudoers.d/airlock-environment", "440", f'Defaults:{GUEST_USER} env_keep += "{kept}"\n')


def _user_files(settings: Settings) -> Iterator[Call]:
    for path, text in first_run.home_files(settings.agent, {**settings.env, **settings.placeholders}).items():
        yield ("if_plain", f"{HOME}/{path}", "seed_settings", f"{HOME}/{path}", _OWNER, text)
    for path, value in settings.planted.items():
        yield ("plant", re.sub("^~", HOME, path), _OWNER, value + "\n")


def _exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
