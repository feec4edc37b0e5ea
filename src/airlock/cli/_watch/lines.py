"""Fitting text into a terminal's cells. All that the view draws passes `fit` or `wrap`, which escape it.

A line is a list of styles and texts. The library reads no markup or escape sequence in either.
"""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from prompt_toolkit.utils import get_cwidth

from airlock.text import printable

Piece = tuple[str, str]  # a style, and a text
Line = list[Piece]

_GAP = "  "


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    """A character with no width is escaped too: it could hide in a name, or pile up over other lines."""
    text = printable(unicodedata.normalize("NFC", text))
    return "".join(char if get_cwidth(char) else char.encode("unicode_escape").decode() for char in text)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def _start(text: str, room: int) -> str:
    return text[: sum(total <= room for total in accumulate(map(get_cwidth, text[: max(room, 0)])))]


def fit(line: Line, width: int) -> Line:
    """What does not fit gives way to an ellipsis."""
    fitted: Line = []
    for style, raw in line:
        if _width(text := _plain(raw)) > width:
            return [*fitted, (style, _start(text, width - 1) + "…" * (width > 0))]
        fitted.append((style, text))
        width -= _width(text)
    return fitted


def shorten(text: str, width: int) -> str:
    """The middle gives way, since it is the end of a host name that says whose it is."""
    if _width(text := _plain(text)) <= width:
        return text
    start = _start(text, width // 3)
    return f"{start}…{_start(text[::-1], width - _width(start) - 1)[::-1]}"


def wrap(label: str, text: str, width: int, style: str = "") -> list[Line]:
    """All of `text`, indented past the label, so that no part of it can pass for a line with a label of its own."""
    rest, room = _plain(text), max(width - len(label), 2)
    lines: list[Line] = []
    while rest:
        part = _start(rest, room)
        if part != rest and " " in part[1:]:
            part = part[: part.rindex(" ") + 1]
        lines.append(fit([("class:faint", " " * len(label) if lines else label), (style, part)], width))
        rest = rest[len(part) :]
    return lines


def columns(rows: Sequence[Sequence[Piece]], aligns: str) -> list[Line]:
    """Each cell padded to its column's width: `<` on the right, `>` on the left. They hold none of a guest's text."""
    widths = [max(len(text) for _, text in column) for column in zip(*rows, strict=True)]
    return [
        [
            (style, f"{text:{align}{width}}{_GAP}")
            for (style, text), align, width in zip(row, aligns, widths, strict=True)
        ]
        for row in rows
    ]


def room_after(line: Line, width: int) -> int:
    return width - sum(_width(text) for _, text in line)
