"""airlock allow."""

import json
from collections.abc import Iterator

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._deciding import by_option, seconds_of
from airlock.cli._output import json_option, local_time, print_json, print_table
from airlock.host.layout import SandboxPaths
from airlock.host.operations import grants, lifecycle
from airlock.host.operations.entries import Entries
from airlock.host.state.store import Record
from airlock.library.codec import encode
from airlock.library.policy import Revision


@click.command()
@sandbox_argument()
@click.argument("words", metavar="ENTRY...", nargs=-1, required=True)
@click.option("--for", "seconds", metavar="DURATION", callback=seconds_of, help="Such as 8h. Default: until revoked.")
@by_option
@click.option("--check", is_flag=True, help="Say what it would gain, and change nothing.")
@json_option
def allow(
    paths: SandboxPaths, words: tuple[str, ...], seconds: int | None, by: str, check: bool, as_json: bool
) -> None:
    """Let a sandbox reach more hosts at once, inside the boundary.

    An ENTRY is an allow entry, such as docs.example.com:443, or one of `airlock presets`. With no port, it opens all.
    """
    with lifecycle.holding(paths) as instance:
        allowed = grants.allow(instance, words, by, seconds, check)
        revision, record = instance.store.revision(), instance.store.record()
    proposal, (where, line) = allowed.proposal, _keeping(allowed.wanted, record)
    expires = next((grant.expires for grant in revision.grants if grant.id == proposal.id), None)
    if as_json:
        view = {"sandbox": paths.name, "expires": expires, **encode(proposal), "objections": []}
        view["warnings"] = allowed.warnings
        keep = {"where": where, "line": line}
        print_json({"changed": allowed.changed, "proposal": view, "hash": revision.hash, "keep": keep})
        return
    if check:
        click.echo(f"Nothing was changed. Without --check, {paths.name} would have:")
    else:
        click.echo(f"Granted to {paths.name} until {local_time(expires) if expires else 'revoked'}:")
    print_table((), [("  Gains", gain) for gain in proposal.gains or ()])
    for note in (*allowed.warnings, *_notes(allowed.wanted, revision)):
        click.echo(note)
    if not check:
        click.echo(f"To take it back: sudo airlock revoke {proposal.id}")
    click.echo(f"To keep it, add this {where}, and run site.yml:\n  {line}")


def _keeping(wanted: Entries, record: Record) -> tuple[str, str]:
    """Where the inventory can say the same, and a line of YAML. A profile cannot widen a policy that is exact."""
    guard = record.sandbox.guard
    if guard.policy:
        rules = (
            f"{{host: {json.dumps(rule.domain)}{f', port: {port}' if port else ''}}}"
            for rule in wanted.rules
            for port in rule.ports or (None,)
        )
        return "to the network of its GuardPolicy", f"egress: [{', '.join(rules)}]"
    lists = {"allow": list(map(str, wanted.hosts)), "allowPresets": wanted.presets}
    line = "network: {" + ", ".join(f"{key}: {json.dumps(items)}" for key, items in lists.items() if items) + "}"
    entry = f"the template {record.origin.template}" if record.origin else record.sandbox.name
    where = f"to the `overrides` of {entry} in the inventory"
    if guard.template in ("", "model_plus_allowlist"):
        return where, line
    return f"{where}, replace policy_template: {guard.template}, which takes none", line


def _notes(wanted: Entries, revision: Revision) -> Iterator[str]:
    secrets = revision.secret_names
    for name in wanted.discovered:
        yield f"The hosts of {name} are those of this host's own client. Commands that start from now on use them."
    for name in wanted.presets:
        if (registry := wanted.registries.get(name)) and registry.credential and registry.credential not in secrets:
            yield f"A grant carries no key: {name} gets its credential {registry.credential} only from a profile."
