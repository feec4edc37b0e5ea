import json

import pytest

from airlock.host.journal import chain
from tests.unit.journal.helpers import denial


def resealed(lines, start, stop):
    """What someone who knows the format would write: records with hashes that are right for their new content."""
    lines, before = list(lines), json.loads(lines[start - 1])
    head = chain.Head(before["seq"], before["hash"])
    for index in range(start, stop):
        lines[index] = chain.seal(head, before["time"], "guard", denial("other.example.com").data())
        head = head.after(lines[index])
    return lines


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        (lambda lines: lines, []),
        (lambda lines: [line.replace(b"h3", b"h9") for line in lines], [("edited", 3)]),
        (lambda lines: [line.replace(b"h6", b"h9") for line in lines], [("edited", 6)]),
        (lambda lines: [line.replace(b"h3", b"\0\0") for line in lines], [("edited", 3)]),
        (lambda lines: [*lines[:2], b"\xff junk\n", *lines[2:]], [("edited", 3)]),
        (lambda lines: resealed(lines, 2, 3), [("edited", 3)]),
        (lambda lines: resealed(lines, 2, 6), [("edited", 6)]),
        (lambda lines: lines[1:], [("dropped", 1)]),
        (lambda lines: lines[:2] + lines[4:], [("dropped", 3)]),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], [("reordered", 2)]),
        (lambda lines: [*lines, lines[1]], [("reordered", 2)]),
        (lambda lines: lines[:4], [("cut_off", 5)]),
        (lambda lines: [*lines[:5], lines[5][:-1]], [("cut_off", 6)]),
        (lambda lines: [], [("cut_off", 1)]),
    ],
)
def test_audit_names_what_was_done_and_where(site, change, faults):
    site.filled()
    site.rewrite(change)
    assert site.faults() == faults


def test_a_cut_off_tail_still_shows_after_the_journal_went_on(site):
    journal = site.filled()
    site.rewrite(lambda lines: lines[:4])
    journal.append("guard", denial())
    assert site.faults() == [("cut_off", 5), ("tampered", 7)]


def test_a_journal_without_its_anchor_does_not_pass(site):
    site.filled()
    site.anchor.unlink()
    assert site.faults() == [("unanchored", 0)]
    assert not site.anchor.exists()
