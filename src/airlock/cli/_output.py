"""Printing for people and for programs."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from airlock.library.codec import encode
from airlock.text import printable as printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def local_time(when: float) -> str:
    return datetime.fromtimestamp(when).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def print_json(value: object) -> None:
    click.echo(json.dumps(encode(value)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: int = 0) -> None:
    """Aligned columns that never wrap, so that each row stays one line for grep. The header may be empty.

    The last `numbers` columns are aligned to the right.
    """
    cells = [[printable(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [str.ljust] * (len(row) - numbers) + [str.rjust] * numbers
        click.echo("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip())


def print_listing(as_json: bool, value: object, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """`value` for programs, or a table of it for people."""
    if as_json:
        print_json(value)
    else:
        print_table(header, rows)
