"""What a client does with a holder's packets."""

import os
import socket
import time
from contextlib import suppress

import pytest

from airlock.terminal import messages
from airlock.terminal.client import Client, Keys, Leaving, Left
from airlock.terminal.messages import Connection

CTRL_Z = [b"\x1a", b"\x1b[122;5u", b"\x1b[122;69:1u", b"\x1b[1103::122;5u", b"\x1b[27;5;122~"]


class Bench:
    def __init__(self, monkeypatch, may_detach):
        self._monkeypatch, self.stops = monkeypatch, []
        self.ours, self.holder = map(Connection, socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.client = Client(self.ours, may_detach, bool)
        monkeypatch.setattr(os, "killpg", lambda *call: self.stops.append(call))
        monkeypatch.setattr(Client, "_take_terminal", lambda _: None)

    def type(self, keys):
        with self._monkeypatch.context() as patch:
            patch.setattr(os, "read", lambda *_: keys)
            assert not self.client._read_keys()

    def tell(self, kind, data=b""):
        self.holder.send(kind, data)
        return self.client._receive()

    def answers(self):
        kinds = []
        with suppress(BlockingIOError):
            while True:
                kinds.append(self.holder.receive()[0])
        return [kind for kind in kinds if kind != messages.INPUT]


@pytest.fixture(params=[True, False])
def bench(monkeypatch, request):
    bench = Bench(monkeypatch, may_detach=request.param)
    with bench.ours.socket, bench.holder.socket:
        yield bench


@pytest.mark.parametrize("key", CTRL_Z)
def test_a_guest_stops_the_users_job_only_once_after_each_ctrl_z(bench, key):
    for typed, stops in (
        ([], 0),
        ([b"z\x1b[200~" + key + b"\x1b[201~"], 0),
        ([key[:3], key[3:] + b"x"], 1),
        ([b"x"], 1),
    ):
        for keys in typed:
            bench.type(keys)
        bench.tell(messages.SUSPENDED)
        assert (len(bench.stops), bench.answers()) == (stops, [messages.RESUME])


def test_an_old_ctrl_z_does_not_count(monkeypatch):
    keys, later = Keys(), time.monotonic() + 60
    keys.before_detach(b"\x1a")
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not keys.take_ctrl_z()


def test_a_guest_that_keeps_saying_it_has_stopped_fills_no_memory(bench):
    for _ in range(2000):
        bench.tell(messages.SUSPENDED)
    assert len(bench.ours.queued) <= 1


def test_an_ending_is_acknowledged(bench):
    assert bench.tell(messages.EXITED, b"3 ") == Leaving(Left.EXITED, 3)
    assert bench.answers() == [messages.SEEN]
