"""Giving a guest the files that its agent's own login would have left, with placeholders for the tokens.

Placeholders outlast every refresh, so the files are written only when the account changes, and are the agent's in
between. While nobody is logged in, its token file is deleted, whatever put it there.
"""

import hashlib
import json
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import quote

from airlock.host.backends.interface import GUEST_ID
from airlock.host.guest.shell import HOME, Call, Shell
from airlock.host.operations.instance import Instance
from airlock.host.state.store import Record
from airlock.library.agents import AGENTS, Login
from airlock.library.backend import KEPT_OUTPUT
from airlock.library.policy import Revision
from airlock.protocol import login as protocol

UNKNOWN = "unknown"  # as `Guest.login`, it equals no mark
_OWNER = f"{GUEST_ID}:{GUEST_ID}"
_LONGEST_ACCOUNT = 254
_WAIT_SECONDS = 60


class State(StrEnum):
    NONE = "not logged in"
    LOGGED_IN = "logged in"
    ENDED = "ended by the provider"
    DAMAGED = "damaged"


@dataclass(frozen=True)
class Account:
    """All that root makes of a stored login."""

    state: State
    name: str = ""  # only letters, digits and @+-._~, with %XX for any other byte, so that none can pass for another
    files: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: protocol.Login | None, agent: str) -> "Account":
        if not (stored and stored.tokens):
            return cls(State.NONE)
        with suppress(ValueError, OverflowError, OSError, RecursionError):  # the middle two come of an absurd time
            login, answer = login_of(agent), json.loads(stored.answer)
            if len(name := quote(login.account(answer), safe="@+")) <= _LONGEST_ACCOUNT:
                return cls(State.ENDED if stored.ended else State.LOGGED_IN, name, login.files(answer, stored.received))
        return cls(State.DAMAGED)


def account_of(record: Record, revision: Revision) -> Account | None:
    """None unless the sandbox's login stays on the host."""
    try:
        return Account.of(folder.read(), folder.agent) if (folder := record.login(revision)) else None
    except ValueError:
        return Account(State.DAMAGED)


def login_of(agent: str) -> Login:
    login: Login | None = AGENTS[agent].login
    assert login
    return login


def pending(record: Record, revision: Revision) -> list[str]:
    is_due = record.guest.handed_over and record.guest.login != _mark(account_of(record, revision), record)
    return ["bring the agent's login files up to date"] if is_due else []


def give(instance: Instance) -> None:
    """The guest runs, and the caller is the one job that configures it."""
    record, revision = instance.store.record(), instance.store.revision()
    if not pending(record, revision):
        return
    account, shell = account_of(record, revision), Shell(instance.backend, instance.name)
    with instance.unlocked():
        calls = _writing(shell, login_of(record.sandbox.agent), account) if account else _clearing(shell)
        shell.run("write the agent's login files", "configuration", *calls, timeout=_WAIT_SECONDS)
    instance.record_written(login=_mark(account, record))


def _mark(account: Account | None, record: Record) -> str:
    return hashlib.sha256(f"{record.sandbox.agent} {account.name}".encode()).hexdigest() if account else ""


def _writing(shell: Shell, login: Login, account: Account) -> Iterator[Call]:
    if not account.files:
        yield _deleting(login)
    for name, ours in account.files.items():
        path, found = f"{HOME}/{name}", _read(shell, name)
        text = _with_tokens(found, ours) if name == login.token_file else _with_settings(found, ours)
        if text != found:
            yield ("if_plain", path, "make_folder", posixpath.dirname(path), _OWNER)
            yield ("if_plain", path, "put", path, "600", text)
            yield ("if_plain", path, "chown", _OWNER, path)


def _with_tokens(found: str, ours: str) -> str:
    """The file's other entries, such as MCP servers' logins, stay. Not so in one that may hold a real token."""
    with suppress(ValueError, TypeError, RecursionError):
        if protocol.TOKEN_PREFIX in found:
            return json.dumps(json.loads(found) | json.loads(ours))
    return ours


def _with_settings(found: str, ours: str) -> str:
    """A file that cannot be read is left as it is. The guest wrote it, so no step may cost more than its length."""
    with suppress(ValueError, RecursionError):
        own = json.loads(found.strip() or "{}")
        if isinstance(own, dict) and (wanted := _patched(own, json.loads(ours))) != own:
            return json.dumps(wanted)
    return found


def _patched(own: object, patch: object) -> object:
    """JSON's merge patch (RFC 7396), in which null deletes."""
    if not isinstance(patch, dict):
        return patch
    kept = own if isinstance(own, dict) else {}
    merged = kept | {name: _patched(kept.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if name not in patch or value is not None}


def _clearing(shell: Shell) -> Iterator[Call]:
    """The sandbox no longer has such a login, and its agent must not go on presenting the placeholders."""
    for login in filter(None, (agent.login for agent in AGENTS.values())):
        if protocol.TOKEN_PREFIX in _read(shell, login.token_file):
            yield _deleting(login)


def _deleting(login: Login) -> Call:
    path = f"{HOME}/{login.token_file}"
    return ("if_plain", path, "rm", "-f", path)


def _read(shell: Shell, name: str) -> str:
    """Nothing if there is no such file. Of one that is too long, only what no parser takes."""
    argv = ["/bin/sh", "-c", 'test -f "$0" && cat "$0"', f"{HOME}/{name}"]
    text = shell.backend.run(shell.name, argv, timeout=_WAIT_SECONDS).stdout
    return text if len(text.encode()) < KEPT_OUTPUT else "..."
