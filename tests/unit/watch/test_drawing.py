import itertools

import pytest
from prompt_toolkit.utils import get_cwidth

from airlock.cli._watch.drawing import draw
from airlock.cli._watch.selection import Selection
from airlock.cli._watch.snapshot import Sandbox, Snapshot
from airlock.protocol.control import Usage
from tests.unit.watch.helpers import HOSTILE, denial, proposal

LONG = "docs.example.com." + ".".join(["x" * 50] * 3) + ".evil.example"
BOX = Sandbox("box", "open", usage=Usage(1_500_000, 999, tokens=12345, flows=2), rate_in=2**63)


def shown(rows, width=100, height=30, steps=1, root=True, sandboxes=(BOX,), traffic=()):
    selection = Selection(root)
    selection.offer(tuple(rows), 0)
    for _ in range(steps):
        selection.press("down", 0)
    lines, is_whole = draw(Snapshot(sandboxes, tuple(rows), traffic), selection, ("", ""), "", width, height)
    return ["".join(text for _, text in line) for line in lines], is_whole


def test_a_sandboxs_line():
    assert shown([])[0][1].split() == "box open 2 1.5 MB 999 B 9.2 EB 0 B 12,345".split()  # noqa: SIM905


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_a_guests_text_stays_within_its_line_at_every_size(text):
    rows = [proposal(LONG, reason=text), denial("a", target=text, said=text, entries=())]
    record = {"time": "2030-01-01T00:00:00Z", "source": "guard", "verdict": "allow", "kind": "request", "path": text}
    more = {"sandboxes": (Sandbox("box", "cut", text),), "traffic": (("box", record),)}
    for width, height, steps in itertools.product((1, 15, 41, 80), (1, 2, 5, 24), (0, 1, 2)):
        lines, _ = shown(rows, width, height, steps, **more)
        assert len(lines) == height
        assert all(line.isprintable() and get_cwidth(line) <= width and all(map(get_cwidth, line)) for line in lines)


def test_a_guests_reason_cannot_pass_for_a_line_of_the_details():
    for padding in range(60, 70):
        lines, _ = shown([proposal("a.example:443", reason="x" * padding + "   Allow       b.example:443")], 80)
        assert [line.split()[1] for line in lines if line.startswith("  Allow")] == ["a.example:443"]


def test_a_long_name_keeps_its_end_in_the_list_and_is_whole_in_the_details():
    lines, is_whole = shown([denial(LONG, said="")], 80, 24)
    assert next(line for line in lines if line.startswith(">")).rstrip().endswith(".evil.example:443")
    assert is_whole and f"{LONG}:443" in "".join(line.strip() for line in lines)


def test_details_count_as_whole_only_if_every_entry_and_gain_is_on_the_screen():
    row, answers = proposal(*(f"host{number}.example:443" for number in range(8))), set()
    for height in range(1, 25):
        lines, is_whole = shown([row], 60, height)
        assert is_whole == (sum(line.startswith(("  Allow", "  Gains")) for line in lines) == 16)
        answers.add(is_whole)
    assert answers == {True, False}


def test_the_list_follows_the_chosen_row():
    lines, _ = shown([denial(f"n{number}.example") for number in range(50)], 80, 24, steps=40)
    assert "n39.example:443" in next(line for line in lines if line.startswith(">"))


def test_sandboxes_that_do_not_fit_are_counted():
    lines, _ = shown([], 80, 24, sandboxes=tuple(Sandbox(f"box{number}", "open") for number in range(40)))
    assert f"and {40 - sum(line.startswith('box') for line in lines)} more" in "\n".join(lines)


def test_an_owner_gets_the_commands_in_place_of_the_keys():
    for row, command in ((denial("a.example"), "allow box a.example:443"), (proposal("a.example"), "approve p-1")):
        as_owner, as_root = ("\n".join(shown([row], root=root)[0]) for root in (False, True))
        assert f"sudo airlock {command} --for 8h" in as_owner and "a allow for 8h" not in as_owner
        assert "sudo" not in as_root and "a allow for 8h" in as_root
