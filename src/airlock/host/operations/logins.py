"""`airlock login` and `logout`: one run of the agent's own login, whose tokens stay on the host.

Root opens a window, in which the sandbox's Guard lets one grant through and keeps its tokens aside. The guest chooses
that grant, and could send a stranger's. So the tokens serve the model only once the user has seen whose they are.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent
from airlock.host.layout import SandboxPaths
from airlock.host.operations import entry, lifecycle, login_files, sessions
from airlock.host.operations.login_files import Account, State
from airlock.host.state import states
from airlock.host.state.logins import WINDOW_SECONDS, Folder, only_login
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.protocol.login import Login

Tell = Callable[[str], None]


def folder_of(paths: SandboxPaths) -> Folder:
    record = (store := Store(paths)).record()
    if folder := record.login(store.revision()):
        return folder
    if record.sandbox.agent and record.sandbox.agent_auth == "login":
        raise Failure(
            f"{paths.name} logs in through a tunnel, so its guest holds the token;"
            f" use the agent's own commands in `airlock shell {paths.name}`"
        )
    raise Failure(f"{paths.name} has no login; that takes an agent, and agent_auth: login")


def sharing(folder: Folder) -> list[SandboxPaths]:
    return [paths for paths in layout.sandboxes() if _has(Store(paths), folder)]


def log_in(paths: SandboxPaths, actor: str, is_wanted: Callable[[str], bool], tell: Tell) -> str:
    """Gives the account's name. Unless `is_wanted` says yes to that, the login that there was stays."""
    folder = folder_of(paths)
    entry.require_running(paths)
    with ExitStack() as to_the_end:
        try:
            to_the_end.enter_context(only_login(paths))
        except BlockingIOError:
            raise Failure(f"another `airlock login` is under way in {paths.name}; finish that one, or end it") from None
        _note(paths, HostEvent(EventType.LOGIN_BEGUN, actor=actor))
        try:
            stored, name = _obtain(paths, folder)
            if not is_wanted(name):
                raise Failure(f"the login as {name} was not confirmed, and is discarded")
            if folder != folder_of(paths):
                raise Failure(f"the owner or agent of {paths.name} changed meanwhile, so the login is discarded")
            folder.keep(stored)
        except BaseException as error:
            why = str(error) if isinstance(error, Failure) else "it was interrupted"
            _spread([paths], HostEvent(EventType.LOGIN_DISCARDED, why, actor), tell)
            raise
        _spread(sharing(folder), HostEvent(EventType.LOGGED_IN, f"as {name}, through {paths.name}", actor), tell)
    return name


def log_out(folder: Folder, actor: str, tell: Tell) -> None:
    folder.forget()
    _spread(sharing(folder), HostEvent(EventType.LOGGED_OUT, actor=actor), tell)


def end_abandoned(paths: SandboxPaths, tell: Tell) -> None:
    """The watchdog's job after `airlock login` was killed. Its window would keep the sandbox from the model."""
    folder = Store(paths).record().declared_login
    try:
        with only_login(paths):
            if not (folder and folder.has_window(paths.name)):
                return
            folder.close_window(paths.name)
    except BlockingIOError:  # a new one has begun
        return
    _spread([paths], HostEvent(EventType.LOGIN_DISCARDED, "its command was killed"), tell)


def _obtain(paths: SandboxPaths, folder: Folder) -> tuple[Login, str]:
    """The tokens that Guard saw, and whose they are."""
    began, command = time.monotonic(), login_files.login_of(folder.agent).command
    try:
        folder.open_window(paths.name)
        status = sessions.run(paths, entry.Request(command))
    finally:
        stored = folder.close_window(paths.name)
    account, again = Account.of(stored, folder.agent), f"`airlock login {paths.name}` begins again"
    if account.state is State.NONE and time.monotonic() - began > WINDOW_SECONDS:
        raise Failure(f"a login must finish within {WINDOW_SECONDS // 60} minutes; {again}")
    if status or not stored or account.state is State.NONE:
        ending = f"ended with status {status}" if status else "ended with no login"
        raise Failure(f"`{' '.join(command)}` {ending}; `airlock logs {paths.name}` shows any refusal, and {again}")
    if account.state is not State.LOGGED_IN:
        raise Failure("the provider's answer does not say whose login it is, so it is discarded; use an API key")
    return stored, account.name


def _spread(sandboxes: list[SandboxPaths], event: HostEvent, tell: Tell) -> None:
    """All are marked before any guest is waited for. One that is not running gets its files at its next start."""
    for paths in sandboxes:
        with suppress(Failure):  # it was removed meanwhile, or is damaged
            _note(paths, event)
    for paths in sandboxes:
        try:
            with lifecycle.holding(paths) as instance, instance.one_at_a_time("configure"):
                if instance.state() in (states.State.OPEN, states.State.CUT):
                    login_files.give(instance)
        except Failure as failure:
            tell(f"{paths.name} gets its login files at its next start: {failure}")


def _note(paths: SandboxPaths, event: HostEvent) -> None:
    """Whatever happens to a login, the guest's files may no longer match it."""
    with lifecycle.holding(paths) as instance:
        instance.store.progress(login=login_files.UNKNOWN)
        paths.ready.unlink(missing_ok=True)
        instance.store.log(event)


def _has(store: Store, folder: Folder) -> bool:
    record = files.unless_damaged(store.find_record)
    return bool(record and record.declared_login == folder)
