"""`airlock verify`: check a policy file. It needs no host."""

from collections.abc import Mapping
from pathlib import Path

import click

from airlock.cli._output import json_option, print_json, printable
from airlock.library.compiler import Contradictory, build_revision, idle_rules
from airlock.library.documents import Library, yaml_files
from airlock.library.policy import Boundary, GuardConfig, document, read_boundary, read_guard, read_policy
from airlock.library.profile import AGENTS, Invalid, Network, Node, Problem

_ONLY_IN_A_POLICY = {"version", "network", "model"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--boundary", "boundary_file", type=click.Path(path_type=Path), help="A file with a guard_boundary.")
@click.option("--agent", type=click.Choice(list(AGENTS)), help="The sandbox's agent, which supplies the model.")
@json_option
def verify(file: Path, boundary_file: Path | None, agent: str | None, as_json: bool) -> None:
    """Check a GuardPolicy, or a sandbox's guard block, and report every contradiction.

    Without --boundary, only what every host blocks is blocked. The exit status is 1 if the file is refused.
    """
    try:
        revision = build_revision(*_read(file, boundary_file), {}, agent=agent or "")
    except (Invalid, Contradictory) as refusal:
        _refuse(refusal, as_json)
        raise SystemExit(1) from None
    notes = list(idle_rules(revision))
    if as_json:
        found = {"policy": document(revision.policy), "hash": revision.hash, "revision": revision.digest}
        print_json({"ok": True, "errors": [], "contradictions": [], "notes": notes, **found})
        return
    click.echo(f"ok: no contradictions; hash {revision.hash}")
    for note in notes:
        click.echo(f"note: {printable(note)}")


def _read(file: Path, boundary_file: Path | None) -> tuple[GuardConfig, Network, Boundary]:
    """Raises Invalid with the problems of both files."""
    problems: list[Problem] = []
    guard, boundary = GuardConfig(), Boundary()
    try:
        guard = yaml_files.load(file).read(lambda node: _read_document(node, file.parent))
    except Invalid as invalid:
        problems += invalid.problems
    try:
        boundary = yaml_files.load(boundary_file).read(_read_boundary) if boundary_file else boundary
    except Invalid as invalid:
        problems += invalid.problems
    if problems:
        raise Invalid(problems)
    return guard, Network(), boundary


def _read_document(node: Node, folder: Path) -> GuardConfig:
    keys = node.value.keys() if isinstance(node.value, Mapping) else set()
    if not node.given:
        node.refuse("is empty; write a GuardPolicy or a guard block")
    if keys & _ONLY_IN_A_POLICY:
        return GuardConfig(policy=read_policy(node), origin=node.origin)
    block = node.fields("guard")["guard"] if "guard" in keys else node
    return read_guard(block, Library([folder], Node(None)).document)


def _read_boundary(node: Node) -> Boundary:
    """The boundary itself, or a file of variables that has one."""
    if not node.given:
        node.refuse("is empty; write a boundary, or leave --boundary out")
    return read_boundary(node.entries().get("guard_boundary", node))


def _refuse(refusal: Invalid | Contradictory, as_json: bool) -> None:
    errors = refusal.problems if isinstance(refusal, Invalid) else ()
    contradictions = refusal.contradictions if isinstance(refusal, Contradictory) else ()
    if as_json:
        print_json({"ok": False, "errors": errors, "contradictions": [each.data() for each in contradictions]})
        return
    for error in errors:
        click.echo(printable(error))
    for each in contradictions:
        click.echo(printable(f"{each.origin}: {each.kind}: {each.message}"))
        click.echo(printable(f"    counterexample: {each.counterexample}"))
