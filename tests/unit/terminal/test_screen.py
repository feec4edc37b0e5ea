"""What is replayed to a terminal that attaches, and undone on one that leaves."""

import random
import re

import pytest

from airlock.terminal.client import Keys
from airlock.terminal.screen import KEPT_BYTES, Modes, Screen

MODES = {
    "paste": (b"\x1b[?2004h", b"\x1b[?2004l"),
    "mouse": (b"\x1b[?1002h", b"\x1b[?1002l"),
    "focus": (b"\x1b[?1004h", b"\x1b[?1004l"),
    "cursor": (b"\x1b[?25l", b"\x1b[?25h"),
    "cursor shape": (b"\x1b[5 q", b"\x1b[0 q"),
    "alternate screen": (b"\x1b[?1049h", b"\x1b[?1049l"),
    "keypad": (b"\x1b=", b"\x1b>"),
    "kitty's keyboard": (b"\x1b[>5u", b"\x1b[<1u"),
    "xterm's keyboard": (b"\x1b[>4;2m", b"\x1b[>4m"),
    "margins": (b"\x1b[2;20r", b"\x1b[r"),
}
QUERIES = (
    *(b"\x1b[6n", b"\x1b[c", b"\x1b[>0q", b"\x1b[?u", b"\x1b[?2026$p", b"\x1b[14t", b"\x1b[?4m", b"\x1bZ", b"\x05"),
    *(b"\x1b]11;?\x07", b"\x1b]52;c;?\x1b\\", b"\x1bP+q544e\x1b\\", b"\x1b_Ga=q\x1b\\", b"\x1b[?1;1S", b"\x07"),
)
START = b"\n\x1b[H"


def fed(*chunks):
    screen = Screen()
    for chunk in chunks:
        screen.feed(chunk)
    return screen


@pytest.mark.parametrize("name", MODES)
def test_a_mode_is_set_again_and_undone_however_long_ago_and_in_whichever_pieces_it_came(name):
    on, off = MODES[name]
    screen = fed(*(bytes([byte]) for byte in on), b"line\r\n" * KEPT_BYTES)
    assert on in screen.replay(1) and on in screen.resume() and off in screen.undo()
    screen.feed(off)
    assert on not in screen.replay(1) and off not in screen.undo()


def test_plain_text_leaves_nothing_to_undo_and_a_reset_leaves_no_mode():
    assert fed(b"plain\r\n").undo() == b""
    assert b"?" not in fed(b"\x1b[?1000;1006;1049h\x1bc").undo()


@pytest.mark.parametrize("query", QUERIES)
def test_a_replay_has_text_and_colours_and_asks_nothing(query):
    assert fed(b"\x1b[1;31m\xc3\xa9", query, b"\x1b[2Kb").replay(1) == START + b"\x1b[1;31m\xc3\xa9\x1b[2Kb"


def test_a_full_screen_program_that_has_ended_is_not_replayed_over_the_shell():
    screen = fed(b"before\x1b[?1049hediting")
    assert screen.replay(1) == START + b"before\x1b[?1049h\x1b[Hediting"
    assert screen.resume() == b"\x1b[?1049h\x1b[Hediting"
    screen.feed(b"\x1b[?1049lafter")
    assert screen.replay(1) == START + b"beforeafter"


def test_hostile_output_is_kept_within_bounds_and_is_undone_whole():
    choose = random.Random(1).choice
    pieces = [*QUERIES, *(each for pair in MODES.values() for each in pair), b"\x1b", b"[", b"?", b"9" * 99, b"\xff"]
    pieces += [b"\x1b[>1u" * 40, b"\x1b[=3;2u", b"\x1b[<99u", b"\x1b[=;u", b"\x1b[?;h", b"x" * 9999, b"\x1b]"]
    screen = fed(*(choose(pieces) for _ in range(5000)), b"\x1b[m")
    replay = screen.replay(1)
    assert len(replay) < 2 * KEPT_BYTES + 1024 and not any(query in replay for query in QUERIES)
    terminal = Modes()
    terminal.feed(replay)
    terminal.feed(screen.undo())
    assert re.sub(rb"\x1b\[>0u", b"", terminal.redo()) == b""


@pytest.mark.parametrize("key", [b"\x1c", b"\x1b[92;5u", b"\x1b[92;133:1u", b"\x1b[27;5;92~"])
def test_the_detach_key_counts_in_each_keyboard_protocol_and_not_in_a_paste(key):
    keys = Keys()
    for typed in (b"\\", b"\x1b[92;5:3u", b"\x1b[20", b"0~" + key, key, b"\x1b[201", b"~"):
        assert keys.before_detach(typed) is None
    assert keys.before_detach(b"typed" + key) == b"typed"
