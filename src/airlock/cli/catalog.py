"""`airlock presets` and `airlock packages`: the names that a profile can use."""

from __future__ import annotations

import click

from airlock.cli._output import json_option, print_json, print_table
from airlock.library.profile import MANAGERS, PACKAGES, PRESETS, needed_registries, render_rule


@click.command()
@json_option
def presets(as_json: bool) -> None:
    """List the groups of hosts that allowPresets can name."""
    names = sorted(PRESETS)
    if as_json:
        print_json([_preset_data(name) for name in names])
        return
    rows = []
    for name in names:
        registries = [f"(sandbox_registries.{key})" for key in needed_registries([name])]
        first, *rest = [*map(str, PRESETS[name].rules), *registries]
        rows += [(name, PRESETS[name].purpose, first), *(("", "", rule) for rule in rest)]
    print_table(("PRESET", "FOR", "ALLOWS"), rows)


def _preset_data(name: str) -> dict[str, object]:
    preset = PRESETS[name]
    rules = [render_rule(rule) for rule in preset.rules]
    return {"name": name, "purpose": preset.purpose, "allow": rules, "registries": needed_registries([name])}


@click.command()
@json_option
def packages(as_json: bool) -> None:
    """List the neutral package names. Any other name goes to the guest's package manager as written."""
    if as_json:
        print_json([{"name": name, **native} for name, native in PACKAGES.items()])
    else:
        print_table(("NAME", *map(str.upper, MANAGERS)), [(name, *PACKAGES[name].values()) for name in PACKAGES])
