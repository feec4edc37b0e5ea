"""The agent's settings that `setup` leaves in the home, as it does if it runs the agent.

After `setup`, the ids of that one installation are removed, and the guest keeps a copy of each settings file. Whenever
a sandbox's settings are written, the guest names the files that still equal their copies, and what `first_run` seeds is
laid over those. So a file that the user has changed stays theirs, and a guest that has none is asked nothing more.
A file that cannot be read is left as it is.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from airlock.host.backends.interface import GUEST_ID
from airlock.host.guest.first_run import HOME_PATHS
from airlock.host.guest.shell import HOME, Shell
from airlock.host.home import settings
from airlock.library.agents import AGENTS
from airlock.library.backend import KEPT_OUTPUT


def note(shell: Shell) -> None:
    for agent in AGENTS.values():
        for path, keys in agent.id_keys.items():
            _edit(shell, path, partial(_without, keys))
    forget = ("forget", *(f"{HOME}/{pattern}" for agent in AGENTS.values() for pattern in agent.id_files))
    keep = ("note_settings", *(f"{HOME}/{path}" for path in HOME_PATHS))
    shell.run("note the agent's settings", "setup", forget, keep)


def seed(shell: Shell, paths: Iterable[str], seeded: Mapping[str, str]) -> None:
    for path in seeded.keys() & paths:
        _edit(shell, path, partial(settings.fitted, path, seeded=seeded[path]))


def _without(keys: Collection[str], content: bytes) -> bytes:
    state = json.loads(content)
    if not isinstance(state, dict):
        return content
    return json.dumps({key: value for key, value in state.items() if key not in keys}, indent=2).encode()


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
