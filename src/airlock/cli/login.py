"""airlock login, logout."""

import signal
import sys
import termios
from contextlib import suppress
from urllib.parse import quote

import click

from airlock.cli._access import actor, caller, visible
from airlock.host import layout
from airlock.host.layout import SandboxPaths
from airlock.host.operations import logins, sessions
from airlock.host.operations.endings import say
from airlock.host.owner import Owner
from airlock.host.state import offers
from airlock.host.state.logins import TEMPLATE, Folder, folders
from airlock.library.backend import Failure

_PLAIN_TEXT = "\x1b[0m\x1b(B\x0f\n\x1b[J"  # no attributes, ASCII's glyphs, and nothing below

name_argument = click.argument("name", metavar="NAME|TEMPLATE")


@click.command()
@name_argument
@click.option("--account", metavar="ADDRESS", help="Keep the login if it is this account's, and ask nothing.")
def login(name: str, account: str | None) -> None:
    """Log a sandbox's agent in to a subscription. The tokens stay on the host.

    It runs the agent's own login in the sandbox, shows whose account that reached, and asks before it keeps it. One
    login serves all your sandboxes from a template.
    """
    paths = SandboxPaths(name)
    if paths not in visible():
        if not (found := logins.sharing(_of_template(name))):
            cure = f"type `airlock run {name}` in your project's folder, which makes one and logs in"
            raise Failure(f"a login runs in a sandbox, and you have none from {name}; {cure}")
        paths = max(found, key=lambda each: each.watched.exists())
    log_in(paths, account)


@click.command()
@name_argument
def logout(name: str) -> None:
    """Forget a login, for all the sandboxes that share it. The provider is not told."""
    paths = SandboxPaths(name)
    folder = logins.folder_of(paths) if paths in visible() else _of_template(name)
    logins.log_out(folder, actor(), say)
    click.echo(f"Logged out{_scope(folder)}.")


def log_in(paths: SandboxPaths, account: str | None = None) -> None:
    folder = logins.folder_of(paths)
    if account is None and not sessions.has_terminal():
        raise Failure("a login is kept only once you have confirmed its account; use a terminal, or give --account")
    for number in (signal.SIGHUP, signal.SIGTERM):  # so that the window is closed
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    is_wanted = _ask if account is None else lambda seen: seen.lower() == quote(account, safe="@+%").lower()
    click.echo(f"Logged in as {logins.log_in(paths, actor(), is_wanted, say)}{_scope(folder)}.", err=True)


def _ask(account: str) -> bool:
    """The guest had the terminal a moment ago, and may have hidden its text, or made it type."""
    seen = click.style(f"Airlock saw the provider log in: {account}", fg=(255, 255, 255), bg=(0, 0, 0))
    click.echo(f"{_PLAIN_TEXT}{seen}")  # in colours that no change of the palette hides
    with suppress(termios.error):
        termios.tcflush(0, termios.TCIFLUSH)
    with suppress(click.Abort):
        return click.confirm("Is that your account?")
    return False


def _of_template(name: str) -> Folder:
    """The caller's own. It outlasts the template for as long as a sandbox has it."""
    user = Owner.with_uid(caller() or 0)
    if name in layout.templates() and (offer := offers.load(name)).admits(user):
        if not offer.login:
            raise Failure(f"the template {name} has no login that stays on the host; that takes agent_auth: login")
        return Folder.of(TEMPLATE, name, user, offer.login)
    for folder in folders():
        if folder == Folder.of(TEMPLATE, name, user, folder.agent):
            return folder
    raise Failure(f"you have no sandbox or template {name!r} on this host; see `airlock list` and `airlock templates`")


def _scope(folder: Folder) -> str:
    return f", in every sandbox of yours from the template {folder.name}" if folder.kind == TEMPLATE else ""
