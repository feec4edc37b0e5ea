"""What Guard and the host say to each other."""

import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.protocol import control, events, to_line
from airlock.protocol.events import Event, Kind, Verdict
from tests.unit.policy.helpers import NO_HOST, revision

TEXTS = ("host", "address", "method", "path", "credential", "rule", "detail", "base_hash")


@settings(max_examples=40)
@given(st.text(st.sampled_from('a"\\\n\x00é\U0001f600\ud800'), min_size=1, max_size=4))
def test_the_largest_event_is_one_atomic_line_that_parses(unit):
    numbers = dict.fromkeys(("bytes_in", "bytes_out", "tokens", "count"), 2**63 - 1) | {"port": 65535, "status": 999}
    texts = dict.fromkeys(TEXTS, unit * 1000)
    event = Event(Kind.PROPOSAL, Verdict.ERROR, "placeholder_misplaced", entries=(unit * 300,) * 20, **numbers, **texts)
    line = event.line()
    assert len(line) <= events.MAX_LINE and line.count(b"\n") == 1
    assert events.parse(line).line() == line


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "approved"},
        {"kind": ["dns"]},
        {"verdict": None},
        {"reason": "because"},
        {"seq": 1},
        {"count": 0},
        {"port": True},
        {"tokens": 1.5},
        {"bytes_in": -1},
        {"host": "a" * 256},
        {"path": "\ud800"},
        {"entries": "a.test"},
        {"entries": [1]},
    ],
    ids=ascii,
)
def test_an_event_that_guard_could_not_have_written_is_refused(change):
    good = {"kind": "dns", "verdict": "deny"}
    assert events.parse(json.dumps(good).encode()) == Event(Kind.DNS, Verdict.DENY)
    with pytest.raises(ValueError, match="the event"):
        events.parse(json.dumps(good | change).encode())


@pytest.mark.parametrize("line", [b"", b"[]", b"{}", b"[" * 4000, b"\xff", b" " * 5000], ids=range(6))
def test_a_line_that_is_no_event_or_status_is_refused(line):
    for parse in (events.parse, control.parse_status):
        with pytest.raises(ValueError, match=r"event|status"):
            parse(line)


def test_commands_arrive_whole_and_show_no_secret():
    secrets, authority = {"main": control.Secret("hidden1", "hidden2")}, control.Authority("hidden3", "hidden4")
    configure = control.Configure(
        revision(allow=["a.test"]), NO_HOST, "7", secrets, authority, {"K": "hidden5"}, "hidden6"
    )
    for command in (configure, control.Beat(), control.Cut()):
        assert control.parse_command(control.command_line(command)) == command
    assert "hidden" not in repr(configure)


@pytest.mark.parametrize("change", [{"digest": 7}, {"usage": control.Usage(tokens=-1)}, {"usage": control.Usage("1")}])
def test_a_status_with_a_field_of_the_wrong_type_is_refused(change):
    good = control.Status("digest", "stamp", control.Usage(1, 2, 3, 4, 5))
    assert control.parse_status(to_line(good)) == good
    with pytest.raises(ValueError, match="wrong type"):
        control.parse_status(to_line(dataclasses.replace(good, **change)))
