"""The agent's settings that `setup` leaves in the home, as it does if it runs the agent.

After `setup`, the ids of that one installation are removed, and the guest keeps a copy of each settings file. Whenever
a sandbox's settings are written, the guest names the files that still equal their copies, and what `first_run` seeds is
laid over those. So a file that the user has changed stays theirs, and a guest that has none is asked nothing more.
A file that cannot be read is left as it is.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from airlock.host.backends.interface import GUEST_ID
from airlock.host.guest.first_run import HOME_PATHS
from airlock.host.guest.shell import HOME, Shell
from airlock.host.home import settings
from airlock.library.backend import KEPT_OUTPUT

# Each agent makes these again when it finds none.
_ID_KEYS = ("userID", "anonymousId", "machineID", "firstStartTime")  # in .claude.json
_ID_FILES = (
    *(".claude.json.backup*", ".claude/backups", ".claude/statsig", ".claude/telemetry"),
    *(".codex/installation_id", ".gemini/installation_id"),
)


def note(shell: Shell) -> None:
    _edit(shell, ".claude.json", _without_ids)
    forget = ("forget", *(f"{HOME}/{pattern}" for pattern in _ID_FILES))
    keep = ("note_settings", *(f"{HOME}/{path}" for path in HOME_PATHS))
    shell.run("note the agent's settings", "setup", forget, keep)


def seed(shell: Shell, paths: Iterable[str], seeded: Mapping[str, str]) -> None:
    for path in seeded.keys() & paths:
        _edit(shell, path, partial(settings.fitted, path, seeded=seeded[path]))


def _without_ids(content: bytes) -> bytes:
    state = json.loads(content)
    if not isinstance(state, dict):
        return content
    return json.dumps({key: value for key, value in state.items() if key not in _ID_KEYS}, indent=2).encode()


def _edit(shell: Shell, path: str, change: Callable[[bytes], bytes]) -> None:
    found = shell.backend.run(shell.name, ["/bin/sh", "-c", 'test -f "$0" && cat "$0"', f"{HOME}/{path}"])
    if found.status or len(content := found.stdout.encode()) >= KEPT_OUTPUT:
        return
    try:
        text = change(content).decode()
    except (ValueError, RecursionError):
        return
    if text != found.stdout:
        shell.run(f"write ~/{path}", "setup", ("rewrite", f"{HOME}/{path}", f"{GUEST_ID}:{GUEST_ID}", text))
