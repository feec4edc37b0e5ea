"""Denials take a bounded part of the journal, and their number stays exact."""

import asyncio
import os
from collections import Counter
from types import SimpleNamespace

import pytest

from airlock.host.journal import Reader, chain
from airlock.host.operations import probe
from airlock.library.policy import Decision, Question, Reason
from airlock.protocol import events
from airlock.protocol.events import COUNTED, Event, Kind, Verdict
from airlock.watchdog import ration
from airlock.watchdog.config import ConfigCache
from airlock.watchdog.ration import BURST, BYTES_PER_SECOND, Ration
from airlock.watchdog.recorder import Recorder
from tests.unit.approvals.helpers import Box, use_folder

LONG = Event(Kind.REQUEST, Verdict.DENY, "path_not_allowed", "files.example.com", 443, method="GET", path="/" * 512)
RARE = Event(Kind.REQUEST, Verdict.DENY, "foreign_key", "api.example.com", 443)


def flooded(each_second, seconds):
    """The ration, and all that it has had recorded."""
    left, recorded = Ration(0), []
    for now in range(seconds):
        recorded += left.admit(each_second, now) + left.due(now)
    return left, recorded


@pytest.mark.parametrize("reasons", [["path_not_allowed"] * 60, list(Reason)], ids=["one reason", "every reason"])
def test_ten_minutes_of_long_denials_stay_within_the_ration_and_are_all_counted(reasons):
    left, recorded = flooded([LONG._replace(reason=reason, count=3) for reason in reasons], 600)
    head = chain.Head(seq=10**9)
    size = sum(len(chain.seal(head, chain.now(), "guard", event.data())) for event in recorded)
    assert BURST * 0.9 < size < BURST + 600 * BYTES_PER_SECOND + 32 * 1024
    counts = Counter()
    for event in recorded + left.take_counts():
        counts[event.reason] += event.count
    assert counts == Counter(reasons * 3 * 600)


def test_a_flood_holds_back_neither_a_rare_reason_nor_what_is_not_a_mere_denial():
    left, _ = flooded([LONG] * 200, 30)
    others = [
        RARE,
        LONG._replace(verdict=Verdict.ALLOW),
        LONG._replace(verdict=Verdict.ERROR),
        LONG._replace(kind=Kind.TRANSFER),
        LONG._replace(kind=Kind.CANARY),
    ]
    assert left.admit([LONG] * 5 + others, 29) == others


def test_denials_are_recorded_again_once_the_flood_has_ended():
    left, _ = flooded([LONG] * 200, 30)
    assert left.admit([LONG] * 10, 90) == [LONG] * 10


def test_guard_cannot_say_what_the_policy_lists():
    with pytest.raises(ValueError, match="unknown fields"):
        events.parse(RARE._replace(listed_as="api.example.com").line())


def test_the_recorder_rations_only_the_journal_and_notes_how_the_policy_lists_a_host(tmp_path, monkeypatch):
    monkeypatch.setattr(ration, "BURST", 70_000)
    use_folder(monkeypatch, tmp_path)
    egress = [{"host": host, "port": 443} for host in ("api.example.com", "*.example.com")]
    network = {"dns": {"allowed_zones": ["example.com"]}, "egress": egress}
    paths, reacted = Box(guard={"policy": {"version": 1, "network": network}}).store.paths, []
    paths.events.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(paths.events)
    reached = [Event(Kind.CONNECT, Verdict.ALLOW, host=host) for host in ("api.example.com", "a.example.com", "b.test")]

    async def record():
        cache = ConfigCache(paths)
        await cache.get()
        recorder = Recorder(cache, reacted.extend)
        paths.events.write_bytes(b"".join(event.line() for event in [LONG] * 50 + reached))
        recorder.close()
        return [value for name, labels, value in cache.metrics.samples() if labels.get("verdict") == "deny"]

    assert asyncio.run(record()) == [50]
    assert reacted == [LONG] * 50 + reached
    records = [each for each in Reader(paths.journal).read() if each["source"] == "guard"]
    denials = [each for each in records if each["verdict"] == "deny"]
    assert (sum(each.get("count", 1) for each in denials), denials[-1]["detail"]) == (50, COUNTED)
    assert len(denials) < 10
    listings = [each.get("listed_as") for each in records if each["verdict"] == "allow"]
    assert listings == ["api.example.com", "*.example.com", None]


def test_a_probe_whose_denial_was_only_counted_fails_with_that_cause(site, monkeypatch):
    monkeypatch.setattr(probe, "_RECORD_SECONDS", 0.2)
    journal, recorded = site.open(), iter([Event(Kind.REQUEST, Verdict.DENY, detail=COUNTED), LONG._replace(path="/")])

    def run(*_):
        journal.append("guard", next(recorded))
        return "HTTP/1.1 403 Forbidden\r\nx-airlock-reason: path_not_allowed"

    revision = SimpleNamespace(link=SimpleNamespace(gate="192.0.2.1"), dns_disabled=False)
    prober = probe.Probe(SimpleNamespace(run=run), revision, site.folder)
    attempt = Question("files.example.com", 443, "https", "GET", "/"), Decision(Reason.PATH_NOT_ALLOWED, "")
    counted, named = prober.attempt(*attempt), prober.attempt(*attempt)
    assert (counted.status, "only counted" in counted.observed, named.status) == ("failed", True, "ok")
