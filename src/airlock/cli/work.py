"""airlock diff, apply, fetch, kept, discard. They run as the owner, on the mirror; only `refresh` needs root."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from airlock.cli._mirrors import choose, current, refresh
from airlock.cli._output import json_option, print_listing, printable
from airlock.host.state.copied import remember
from airlock.host.workspace import changes
from airlock.host.workspace.apply import apply as apply_changes
from airlock.host.workspace.comparison import compare
from airlock.host.workspace.fetch import Fetched
from airlock.host.workspace.fetch import fetch as fetch_refs
from airlock.host.workspace.git import is_checkout
from airlock.host.workspace.mirror import Comparison, Mirror, sweep
from airlock.library.backend import Failure

_LONGEST_LINE = 1 << 20
_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bright_yellow"}

into_option = click.option(
    "--into",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Default: the folder that was copied.",
)


@click.command()
@click.argument("name")
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
def diff(name: str, stat: bool) -> None:
    """Show what the guest changed since its copy was made or last applied, committed or not."""
    mirror = current(name, with_history=False)
    with mirror.locked():
        comparison = compare(mirror, Path(mirror.state().folder))
        mirror.amend(reviewed=comparison)
    if found := changes.changes(mirror, comparison.base, comparison.files):
        shown = _patch(mirror, "--stat" if stat else "--patch", comparison)
        if sys.stdout.isatty() and not stat:
            os.environ.setdefault("LESS", "-FRX")  # as git does: what fits on the screen stays there, and needs no key
            click.echo_via_pager(click.style(line, fg=_COLOURS.get(line[0])) for line in shown)
        else:
            sys.stdout.buffer.writelines(map(os.fsencode, shown))
            sys.stdout.flush()
    _point_out(mirror, found)


@click.command()
@click.argument("name")
@into_option
@click.option("--reviewed", is_flag=True, help="Exactly what `airlock diff` last showed, and nothing newer.")
def apply(name: str, into: Path | None, reviewed: bool) -> None:
    """Put the guest's changes in your folder, merged with your own edits: all of them, or none."""
    mirror = choose(name)[-1] if reviewed else current(name, with_history=False)
    with mirror.locked():
        seen, folder = mirror.state().reviewed, _folder(mirror, into)
        if reviewed and not seen:
            raise Failure(f"nothing has been reviewed since the last apply; run `airlock diff {name}` first")
        comparison = seen if reviewed and seen else compare(mirror, folder)
        applied = apply_changes(mirror, folder, comparison)
    for change in applied:
        click.echo(f"{change.letter} {printable(change.path)}")
    count = f"{len(applied):,} change{'s' * (len(applied) != 1)}"
    click.echo(f"Applied {count} in {printable(folder)}." if applied else "Nothing to apply.")
    _point_out(mirror, applied)
    if seen:
        newer = changes.changes(mirror, seen.files, comparison.files)
        _list("Changed since `airlock diff` showed it (--reviewed leaves that out):", [each.path for each in newer])


@click.command()
@click.argument("name")
@into_option
@json_option
def fetch(name: str, into: Path | None, as_json: bool) -> None:
    """Fetch the guest's branches as airlock/NAME/BRANCH, and all that it has now as airlock/NAME."""
    mirrors, failures = choose(name), []
    try:
        refresh(mirrors[-1], with_history=True)
    except Failure as failure:
        failures.append(str(failure))  # what is on the host already is fetched all the same
    fetched: list[Fetched] = []
    for mirror in mirrors:
        try:
            with mirror.locked():
                if mirror is mirrors[-1] or mirror.has_work():
                    fetched += _fetch(mirror, into, name if mirror is mirrors[-1] else mirror.name)
        except Failure as failure:
            failures.append(str(failure))
    sweep()
    rows = ((each.name, each.commit[:12], "new" * each.changed, f"in {each.repository}") for each in fetched)
    print_listing(as_json, fetched, (), rows)
    if failures:
        raise Failure("\n".join(failures))


@click.command()
@json_option
def kept(as_json: bool) -> None:
    """List your work that was kept from guests that are gone."""
    found = list(map(_describe_kept, Mirror.kept()))
    rows = [(each["name"], each["folder"], "yes" if each["taken"] else "no") for each in found]
    print_listing(as_json, found, ("NAME", "FOLDER", "FETCHED OR APPLIED"), rows)


@click.command()
@click.argument("name")
def discard(name: str) -> None:
    """Delete kept work for good: one entry of `airlock kept`, or all of a sandbox's."""
    mirrors = [mirror for mirror in choose(name) if mirror.is_kept]
    if not mirrors:
        raise Failure(f"no work of {name} is kept; `airlock kept` shows what is")
    for mirror in mirrors:
        with mirror.locked():
            mirror.delete()
        click.echo(f"Discarded {mirror.name}.")


def _describe_kept(mirror: Mirror) -> dict[str, object]:
    try:
        return {"name": mirror.name, "folder": mirror.state().folder, "taken": not mirror.has_work()}
    except Failure as failure:  # one that is damaged must not hide the others
        click.echo(f"airlock: {printable(str(failure))}", err=True)
        return {"name": mirror.name, "folder": "", "taken": False}


def _fetch(mirror: Mirror, into: Path | None, label: str) -> list[Fetched]:
    folder = _folder(mirror, into)
    if not is_checkout(folder) and not mirror.state().repositories:
        raise Failure(f"{folder} is no git checkout; `airlock diff {mirror.name}` and `apply` bring the work there")
    delivery = fetch_refs(mirror, folder, label)
    if not mirror.state().refs:
        raise Failure(f"no repository came from the guest; `airlock diff {mirror.name}` and `apply` bring its files")
    _list(f"No commit holds these changes as they are; `airlock apply {mirror.name}` brings them:", delivery.left_out)
    _list("The guest has only a part of the history of these, so they were not fetched:", delivery.cut_short)
    clones = [shlex.join(["git", "clone", f"airlock::{mirror.name}/{path}"]) for path in delivery.homeless]
    _list("You have no twin of these repositories. To get their commits:", clones)
    return delivery.refs


def _folder(mirror: Mirror, into: Path | None) -> Path:
    """If the folder that was copied is gone, `into` takes its place from now on."""
    copied = Path(mirror.state().folder)
    if not copied.is_dir() or copied.resolve() != copied:
        if not into:
            raise Failure(f"the folder {copied} is no longer there; say where the work goes with --into")
        mirror.amend(folder=str(into))
    remember(into or copied)
    return into or copied


def _patch(mirror: Mirror, form: str, comparison: Comparison) -> Iterator[str]:
    """Tabs, line ends and bytes that are not UTF-8 stay, so that it is a patch. Control characters are spelled out."""
    command = ("diff-tree", "-r", "--find-renames", form, comparison.base, comparison.files)
    with mirror.git.running(*command) as (_, output):
        while line := os.fsdecode(output.readline(_LONGEST_LINE)):
            text = line.removesuffix("\n").removesuffix("\r") if line.endswith("\n") else line
            yield "".join(map(_character, text)) + line[len(text) :]


def _character(character: str) -> str:
    return character if character == "\t" or "\udca0" <= character <= "\udcff" else printable(character)


def _point_out(mirror: Mirror, found: Sequence[changes.Change]) -> None:
    _list("Tools run or obey these unasked, so read them first:", changes.run_unasked(found, mirror.state().hooks))
    _list("These are links, so see where they lead:", changes.links(found))
    of_sandbox = Mirror.kept(mirror.name.partition(".")[0])
    earlier = [each.name for each in of_sandbox if each.path != mirror.path and not _describe_kept(each)["taken"]]
    _list("More work is kept from earlier guests. `airlock diff`, `apply` and `fetch` take these names:", earlier)


def _list(title: str, items: Sequence[str]) -> None:
    if items:
        click.echo("\n".join([title, *(f"  {printable(item)}" for item in items)]), err=True)
