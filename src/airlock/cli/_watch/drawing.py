"""The screen, as lines. No I/O.

From the top: the sandboxes, the proposals, the denials, the traffic, the chosen row's details, and the keys. The last
two get their room first. A guest's text is last on its line, so that it cannot move or reorder Airlock's own.
"""

import shlex
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate

from airlock.cli._watch.lines import Line, Piece, columns, fit, room_after, shorten, wrap
from airlock.cli._watch.selection import HOURS, Selection, choices, identities
from airlock.cli._watch.snapshot import Denial, Proposal, Row, Sandbox, Snapshot
from airlock.host.journal import Record
from airlock.host.journal.wording import describe, outcome
from airlock.library.policy import Reason

STYLES = {
    "faint": "ansibrightblack",
    "heading": "bold",
    "key": "bold ansicyan",
    "chosen": "reverse nobold fg:default",
    "good": "ansigreen",
    "warning": "ansiyellow",
    "bad": "ansired",
}
FAINT, HEADING, KEY, CHOSEN, GOOD, WARNING, BAD = (f"class:{name}" for name in STYLES)

_STATES = {"open": GOOD, "stopped": FAINT, "provisioning": WARNING}
_OUTCOMES = {"allow": GOOD, "error": WARNING}
_SENTENCES = {reason.value: reason.sentence for reason in Reason}
_KEYS = {"a": f"allow for {HOURS}h", "A": "allow until revoked", "d": "deny"}
_MAX_NOTE = 3  # lines


def draw(
    snapshot: Snapshot, selection: Selection, notice: Piece, name: str, width: int, height: int
) -> tuple[list[Line], bool]:
    """Exactly `height` lines, and whether they hold all the details of a chosen row."""
    style, words = (WARNING, selection.hint) if selection.hint else notice
    keys = [
        *[line for part in words.splitlines() for line in wrap("", part, width, style)][:_MAX_NOTE],
        _keys(selection),
    ]
    details, said = _details(selection.chosen, selection.may_decide, width) if selection.chosen else ([], [])
    is_whole = bool(details) and len(details) + len(keys) <= height
    foot = [*[*details, *said][: max(height - len(keys), 0)], *keys][-height:]
    body = _body(snapshot, selection, name, width, height - len(foot))
    return [fit(line, width) for line in [*body, *[[]] * (height - len(body) - len(foot)), *foot]], is_whole


def _body(snapshot: Snapshot, selection: Selection, name: str, width: int, height: int) -> list[Line]:
    proposals = [row for row in selection.rows if isinstance(row, Proposal)]
    denials = [row for row in selection.rows if isinstance(row, Denial)]
    gap = int(height >= 16)
    table = _sandboxes(snapshot.sandboxes, name, width)
    wanted = [sum(map(len, table)), *(1 + max(len(part), 1) for part in (proposals, denials, snapshot.traffic))]
    rooms = _share(height - gap * len(wanted), wanted)
    parts = (
        _those_that_fit(table, rooms[0]),
        _rows("Proposals", proposals, selection.chosen, _held(Proposal, snapshot, selection), width, rooms[1]),
        _rows("Denials", denials, selection.chosen, _held(Denial, snapshot, selection), width, rooms[2]),
        _traffic(snapshot.traffic[: max(rooms[3] - 1, 0)], width),
    )
    shown = (part[:room] for part, room in zip(parts, rooms, strict=True))
    return [line for part in shown for line in [*part, *[[]] * gap]][:height]


def _held(kind: type[Row], snapshot: Snapshot, selection: Selection) -> str:
    live = tuple(row for row in snapshot.rows if isinstance(row, kind))
    new = set(identities(live)) - set(identities(selection.rows))
    return f"held still, {len(new)} new" if new else "held still" if selection.chosen else ""


def _share(total: int, wanted: list[int]) -> list[int]:
    """Equal shares, and what one does not want goes to the others."""
    given = [0] * len(wanted)
    for _ in range(min(total, sum(wanted))):
        given[min((each for each, most in enumerate(wanted) if given[each] < most), key=given.__getitem__)] += 1
    return given


def _heading(title: str, remark: str, width: int) -> Line:
    line = [(HEADING, f"{title} "), (FAINT, remark and f"{remark} ")]
    return [*line, (FAINT, "─" * room_after(line, width))]


def _sandboxes(sandboxes: Sequence[Sandbox], name: str, width: int) -> list[list[Line]]:
    """The header's lines, and those of each sandbox."""
    if not sandboxes:
        return [[[(WARNING, f"{name} is gone." if name else "There is no sandbox to show. `airlock run` makes one.")]]]
    header = [(HEADING, word) for word in ("NAME", "STATE", "FLOWS", "IN", "OUT", "IN/s", "OUT/s", "TOKENS", "OWNER")]
    cells = [
        [("", each.name), (_STATES.get(each.state, BAD), each.state), *_figures(each), ("", each.owner)]
        for each in sandboxes
    ]
    notes = [[], *(wrap("  ", each.note, width, WARNING)[:_MAX_NOTE] for each in sandboxes)]
    return [[line, *note] for line, note in zip(columns([header, *cells], "<<>>>>>><"), notes, strict=True)]


def _those_that_fit(table: list[list[Line]], room: int) -> list[Line]:
    lines = [line for block in table for line in block]
    if len(lines) <= room or len(table) <= 2 or room <= 2:
        return lines
    more = sum(start >= room - 1 for start in accumulate(map(len, table[:-1])))
    return [*lines[: room - 1], [(FAINT, f"and {more} more; `airlock watch NAME` shows one")]] if more else lines


def _figures(sandbox: Sandbox) -> list[Piece]:
    """Each at its full width, so that the columns do not jump as they grow."""
    if not (usage := sandbox.usage):
        return [(FAINT, "-")] * 6
    sizes = (usage.bytes_in, usage.bytes_out, sandbox.rate_in, sandbox.rate_out)
    figures = [(usage.flows, str(usage.flows)), *((size, f"{_size(size):>6}") for size in sizes)]
    return [("" if amount else FAINT, text) for amount, text in [*figures, (usage.tokens, f"{usage.tokens:,}")]]


def _size(amount: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if amount < 999.5:
            return f"{amount:.{int(amount < 9.95 and unit != 'B')}f} {unit}"
        amount /= 1000
    return f"{amount:.1f} EB"


def _clock(when: float) -> str:
    """The date in place of the time, if that was not today."""
    local = time.localtime(when)
    return time.strftime("%H:%M:%S" if local[:3] == time.localtime()[:3] else "%b %d", local)


def _rows(title: str, rows: Sequence[Row], chosen: Row | None, held: str, width: int, room: int) -> list[Line]:
    if not rows:
        return [_heading(title, held, width), [(FAINT, "  none")]]
    size = max(room - 1, 1)
    first = rows.index(chosen) // size * size if chosen in rows else 0
    page = rows[first : first + size]
    count = f"{first + 1}-{first + len(page)} of {len(rows)}" if len(rows) > size else ""
    lines = [_heading(title, "; ".join(filter(None, (count, held))), width)]
    cells = [[(FAINT, _clock(row.time)), ("", row.sandbox), (FAINT, f"{row.count:,}x"), _standing(row)] for row in page]
    for row, start in zip(page, columns(cells, "<<><"), strict=True):
        line = [("", "> " if row is chosen else "  "), *start]
        line += _subject(row, room_after(line, width))
        if row is chosen:
            line = [(CHOSEN, text) for _, text in fit(line, width)]
            line.append((CHOSEN, " " * room_after(line, width)))
        lines.append(line)
    return lines


def _standing(row: Row) -> Piece:
    if isinstance(row, Denial):
        return (GOOD, "allowed now") if row.allowed_now else (BAD, row.reason)
    return (WARNING, "waits") if "a" in choices(row) else (BAD, "refused")


def _subject(row: Row, room: int) -> Line:
    if isinstance(row, Denial):
        return [("", shorten(row.target, room) if row.entries else row.target)]
    assert isinstance(row, Proposal)
    if len(entries := " ".join(row.entries)) > room:
        more = f" and {len(row.entries) - 1} more" if row.entries[1:] else ""
        entries = shorten(row.entries[0], room - len(more)) + more
    return [("", entries), (FAINT, row.reason and f"  {_quoted(row)}")]


def _traffic(records: Sequence[tuple[str, Record]], width: int) -> list[Line]:
    cells = [
        [
            (FAINT, "  " + _clock(datetime.fromisoformat(record["time"]).timestamp())),
            ("", sandbox),
            (_OUTCOMES.get(outcome(record), FAINT), outcome(record)),
        ]
        for sandbox, record in records
    ]
    lines = [[*line, ("", _brief(record))] for line, (_, record) in zip(columns(cells, "<<<"), records, strict=True)]
    return [_heading("Traffic", "", width), *(lines or [[(FAINT, "  none")]])]


def _brief(record: Record) -> str:
    """The rule that allowed it would crowd out the figures. `airlock logs` has it."""
    return describe(record | {"reason": "", "rule": ""} if record.get("reason") == Reason.ALLOWED else record)


def _details(row: Row, may_decide: bool, width: int) -> tuple[list[Line], list[Line]]:
    """What a decision rests on, and then a few lines that the guest had a hand in, which may be left off."""
    title = f"Proposal {row.id}" if isinstance(row, Proposal) else "Denial"
    facts = [("Sandbox", row.sandbox, ""), *(("Allow", entry, HEADING) for entry in row.entries), *_facts(row)]
    if not may_decide:
        facts += [("Root can", command, KEY) for command in _commands(row)]
    lines = [line for label, text, style in facts for line in wrap(f"  {label:<12}", text, width, style)]
    label, words = ("Journal", row.said) if isinstance(row, Denial) else ("Guest says", _quoted(row))
    said = wrap(f"  {label:<12}", words, width)
    return [_heading(title, "", width), *lines], said if len(said) <= 4 else [*said[:3], [(FAINT, " " * 14 + "…")]]


def _quoted(row: Row) -> str:
    return '"' + " ".join(row.reason.split()) + '"' if row.reason else ""


def _facts(row: Row) -> Iterator[tuple[str, str, str]]:
    if row.review:
        yield from (("Gains", gain, "") for gain in row.review.gains)
        yield from (("Warning", warning, WARNING) for warning in row.review.warnings)
        yield from (("Refused", objection, BAD) for objection in row.review.objections)
    elif row.entries:
        yield "Gains", "…", FAINT
    if isinstance(row, Denial):
        yield "Why", _SENTENCES.get(row.reason, row.reason), ""
        if row.allowed_now:
            yield "Note", "It has been allowed since.", GOOD
        elif not row.entries:
            yield "Note", "No allow entry would change this; it takes a change in the inventory.", ""
        else:
            yield "Note", "The guest chose this name." + " The port is a guess." * row.port_guessed, ""


def _commands(row: Row) -> Iterator[str]:
    if "a" in choices(row):
        what = f"approve {row.id}" if isinstance(row, Proposal) else f"allow {row.sandbox} {shlex.join(row.entries)}"
        yield f"sudo airlock {what} --for {HOURS}h"
    if "d" in choices(row):
        yield f"sudo airlock deny {row.id}"


def _keys(selection: Selection) -> Line:
    row = selection.chosen
    keys = [(key, _KEYS[key]) for key in choices(row)] if row and selection.may_decide else []
    keys += [("↑↓", "choose"), *([("Esc", "back")] if row else []), ("q", "quit")]
    line = [piece for key, words in keys for piece in ((KEY, key), ("", f" {words}  "))]
    return line if selection.may_decide else [*line, (FAINT, "To decide: sudo airlock watch")]
