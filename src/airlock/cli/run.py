"""airlock run, templates. A sandbox that is running already is entered without loading the policy code."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from airlock.cli._access import caller
from airlock.cli._output import json_option, print_listing, printable
from airlock.cli.enter import EndsInCommand
from airlock.host.layout import SandboxPaths
from airlock.host.operations import sessions
from airlock.host.owner import Owner
from airlock.host.state import logins, offers, origin
from airlock.host.state.offers import Offer
from airlock.host.state.origin import Origin
from airlock.library.backend import Failure

_LONGEST_KEY = 4096


@click.command(cls=EndsInCommand)
@click.argument("template")
@click.option("--name", help="Make another sandbox beside this folder's usual one, or return to it.")
@click.option("--rm", "temporary", is_flag=True, help="Use a new sandbox, and remove it when the command ends.")
@click.option("--live", is_flag=True, help="Mount the folder itself, and not a private copy.")
@click.option("--detach", is_flag=True, help="Start the session, and leave it for `airlock attach`.")
@click.option(
    "-e", "--env", "pairs", metavar="NAME=VALUE", multiple=True, help="A variable for the command. No secret."
)
@click.argument("argv", metavar="[-- CMD...]", nargs=-1)
def run(
    template: str,
    name: str | None,
    temporary: bool,
    live: bool,
    detach: bool,
    pairs: Sequence[str],
    argv: Sequence[str],
) -> None:
    """Run a template's agent, or CMD, in a sandbox of this folder.

    The same template and folder get the same sandbox again. The agent's key comes from your environment, and stays on
    the host. Exits with the command's status, or with 125 if it could not be run.
    """
    if temporary and detach:
        raise click.UsageError("--rm waits for the command to end, and --detach does not; give one of the two")
    user = Owner.with_uid(caller() or 0)
    offer = offers.require(template, user)
    key = _take_key(offer)
    env = _variables(pairs, offer, key)
    asked = Origin(template, _folder(), live, named=name is not None, temporary=temporary)
    lacks_login = offer.login and not logins.Folder.of(logins.TEMPLATE, template, user, offer.login).is_logged_in()
    if lacks_login and not argv and not sessions.has_terminal():
        raise Failure(f"you are not logged in to {offer.login}; type `airlock run {template}` in a terminal, once")
    with _sandbox(user, asked, name or "", key) as paths:
        if lacks_login:
            _offer_login(paths, offer, starts_agent=not argv)
        command = argv or ([offer.command] if offer.command else [])
        status = sessions.enter(paths, command, env, detach=detach, outlives=not temporary)
    sys.exit(status)


@click.command("templates")
@json_option
def list_templates(as_json: bool) -> None:
    """List the templates that you may run."""
    uid = caller()
    found = offers.all_offers() if uid is None else offers.offered_to(Owner.with_uid(uid))
    rows = (
        (
            each.name,
            each.command or "a shell",
            each.key_variable,
            each.max_sandboxes,
            " ".join(each.users),
            each.refused,
        )
        for each in found
    )
    print_listing(as_json, found, ("NAME", "RUNS", "KEY", "LIMIT", "USERS", "NOTE"), rows)


@contextmanager
def _sandbox(user: Owner, asked: Origin, name: str, key: Mapping[str, str]) -> Iterator[SandboxPaths]:
    paths = origin.find(user, asked, name)
    if paths and origin.is_ready(paths, key):
        yield paths
        return
    from airlock.cli._kept_work import report_kept
    from airlock.host.apply import self_service

    for number in (signal.SIGHUP, signal.SIGTERM):  # so that what is half made is stopped, or with --rm removed
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    request = self_service.Request(user, asked, name, key)
    with self_service.running(request, _tell, report_kept) as paths:
        yield paths


def _offer_login(paths: SandboxPaths, offer: Offer, starts_agent: bool) -> None:
    """Another command may well need no model."""
    if not starts_agent:
        _tell(f"airlock: you are not logged in to {offer.login}; `airlock login {offer.name}` logs in")
        return
    from airlock.cli.login import log_in

    _tell(f"You are not logged in to {offer.login}, so its login comes first. The tokens stay on this host.")
    log_in(paths)


def _folder() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        raise Failure("the current folder has been deleted; change to your project's folder") from None


def _take_key(offer: Offer) -> dict[str, str]:
    """Out of the environment, so that no program that root starts for this run inherits it."""
    key = {name: value for name in offer.key_variables if (value := os.environ.pop(name, "").strip())}
    for name, value in key.items():
        if len(value) > _LONGEST_KEY or not (value.isascii() and value.isprintable()):
            raise Failure(f"the value of {name} cannot go in a header; export one line of ASCII")
    if offer.key_variable not in key:
        return {}
    if lacking := [name for name in offer.key_parts[:1] if name not in key]:  # or the stored one would count as theirs
        raise Failure(f"half a key is set; export {lacking[0]} and run this again, or unset {offer.key_variable}")
    return key


def _variables(pairs: Sequence[str], offer: Offer, key: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    if env.keys() & offer.key_variables or any(value in pair for value in key.values() for pair in pairs):
        raise Failure(f"the guest can read what -e gives, so it takes no key; export {offer.key_variable} instead")
    if not all("=" in pair for pair in pairs):
        raise Failure('-e takes NAME=VALUE, and reads nothing from your environment; write -e NAME="$NAME"')
    if not env:
        return env
    from airlock.library.profile import Node, read_env

    return Node.root(env, path="-e").read(read_env)


def _tell(line: str) -> None:
    with suppress(OSError):  # its terminal may be gone
        click.echo(printable(line), err=True)
