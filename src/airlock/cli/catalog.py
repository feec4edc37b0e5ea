"""`airlock presets` and `airlock packages`: the names that a profile can use."""

import click

from airlock.cli._output import json_option, print_listing
from airlock.library.profile import MANAGERS, PACKAGES, PRESETS, needed_registries, render_rule


@click.command()
@json_option
def presets(as_json: bool) -> None:
    """List the groups of hosts that allowPresets can name."""
    found, rows = [], []
    for name, preset in sorted(PRESETS.items()):
        rules, registries = [render_rule(rule) for rule in preset.rules], needed_registries([name])
        found.append({"name": name, "purpose": preset.purpose, "allow": rules, "registries": registries})
        first, *rest = [*map(str, preset.rules), *(f"(sandbox_registries.{key})" for key in registries)]
        rows += [(name, preset.purpose, first), *(("", "", rule) for rule in rest)]
    print_listing(as_json, found, ("PRESET", "FOR", "ALLOWS"), rows)


@click.command()
@json_option
def packages(as_json: bool) -> None:
    """List the neutral package names. Any other name goes to the guest's package manager as written."""
    found = [{"name": name, **native} for name, native in PACKAGES.items()]
    print_listing(as_json, found, ("NAME", *map(str.upper, MANAGERS)), (list(each.values()) for each in found))
