"""What was reached and spent outlasts denials, floods of names, pruning and crashes."""

import json
import os
import random
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from airlock.cli.report import report
from airlock.host.journal import chain, retention, totals, writer
from airlock.host.journal.activity import Destination, activity
from airlock.host.journal.history import sum_up
from airlock.host.journal.spending import Tokens, statement, total
from airlock.host.journal.store import Store
from airlock.host.journal.tally import Row, Tally
from airlock.host.journal.totals import Totals
from airlock.host.layout import SandboxPaths
from airlock.protocol.events import Event, Kind, Verdict
from tests.unit.journal.helpers import SMALL, denial
from tests.unit.journal.test_activity import END, START, record

UPLOAD = 20 * 1024 * 1024
CALL = (
    Event(Kind.REQUEST, Verdict.ALLOW, host="api.example.com", port=443),
    Event(
        Kind.TRANSFER, Verdict.ALLOW, host="api.example.com", port=443, bytes_out=7, tokens=10, tokens_in=6, model="m"
    ),
)
DAMAGE = {
    "removed": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "cut at a line": lambda path: path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1])),
    "null": lambda path: path.write_bytes(b"null\n"),
    "wrong types": lambda path: path.write_bytes(b'["tokens","m","","2026",1,{"tokens":"x"}]\n[[]]\n\xff\n'),
    "bad gap": lambda path: path.write_bytes(b'{"gap":"never"}\n'),
    "edited": lambda path: path.write_bytes(path.read_bytes().replace(b'"tokens":', b'"tokens":-')),
}


def flood(journal, batches=6):
    for _ in range(batches):
        journal.append("guard", *[denial()] * 6)


def reported(*arguments):
    (box,) = json.loads(CliRunner().invoke(report, ["--json", *arguments], catch_exceptions=False).stdout)["sandboxes"]
    return box


def spent(days=7):
    return statement(SandboxPaths("box"), datetime.now(UTC).date() - timedelta(days=days))


def stored(records):
    summed = Totals()
    for each in records:
        summed.add(each)
    return Totals.parse(summed.render())


def test_an_upload_keeps_its_name_after_11000_denied_names():
    records = [record(1, "dns", "deny", f"n{number}.example.com") for number in range(11_000)]
    records += [record(2, "connect", "allow"), record(2, "transfer", "allow", bytes_out=UPLOAD)]
    expected = (Destination("files.example.com:443", "", 1, UPLOAD),)
    assert activity(records, START, END).reached == activity([], START, END, stored(records)).reached == expected


def test_the_report_names_every_destination_and_not_only_the_largest():
    records = [record(1, "transfer", "allow", f"n{number}.example.com", bytes_out=number) for number in range(1, 301)]
    assert [place.bytes_out for place in activity(records, START, END).reached] == list(range(300, 0, -1))


@pytest.mark.parametrize("verdict", ["allow", "error"])
def test_a_flood_under_a_wildcard_hides_neither_an_upload_nor_a_listed_host(verdict):
    records = [record(1, "connect", "allow", "api.example.com", listed_as="api.example.com")]
    records += [
        record(1, "connect", verdict, f"n{number}.example.com", listed_as="*.example.com", count=2)
        for number in range(21_000)
    ]
    records += [record(2, "transfer", "allow", listed_as="*.example.com", bytes_out=UPLOAD)]
    for found in (activity(records, START, END), activity([], START, END, stored(records))):
        places = {place.name: place for place in found.reached}
        assert found.reached[0] == Destination("files.example.com:443", "", 0, UPLOAD)
        assert places["api.example.com (others)" if verdict == "allow" else "api.example.com:443"].count == 1
        assert "*.example.com (others)" in places
        assert len(places) <= totals.MAX_DESTINATIONS + 2
        assert sum(place.count + place.failed for place in found.reached) == 42_001


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_feeding_hides_more_of_a_name_than_the_whole_over_the_limit(seed):
    chance, tally, true = random.Random(seed), Tally(8), Counter()
    feed = [(f"early{number}", 50) for number in range(8)]  # heavier than any one drip
    for number in range(3000):
        feed.append(("drip", 20) if number % 30 == 0 else (f"n{number}", chance.randrange(3)))
    for name, amount in feed:
        true[name] += amount
        tally.add(Row(name, "", "", amount, {"sent": amount}))
        assert tally.names <= 16
    shown = Counter({row.name: row.sums["sent"] for row in tally.rows()})
    assert shown.total() == true.total()
    assert all(0 <= amount - shown[name] < true.total() / 8 for name, amount in true.items())


def test_old_days_make_room_first_and_tokens_are_never_dropped(monkeypatch):
    for name, value in {"MAX_NAMES": 25, "MIN_DESTINATIONS": 2, "MAX_DAYS": 3}.items():
        monkeypatch.setattr(totals, name, value)
    summed = stored(
        record(24 * day, "transfer", "allow", f"n{number}.example.com", bytes_out=number, tokens=1)
        for day in range(5)
        for number in range(10)
    )
    assert [tally.names for tally in summed.reached.tallies.values()] == [2, 10, 10]
    assert sum(row.sums["bytes_out"] for row in summed.reached.rows()) == 3 * 45
    assert [row.sums["tokens"] for row in summed.tokens.rows()] == [10] * 5


def test_invented_models_are_bounded_and_still_add_up():
    records = [record(1, "transfer", "allow", tokens=number, model=f"m{number}") for number in range(1, 501)]
    days = activity([], START, END, stored(records)).tokens
    assert (len(days), total(days).total) == (totals.MAX_MODELS + 1, 125_250)
    assert [each.model for each in days[:2]] == ["(others)", "m500"]


def test_the_window_applies_to_pruned_days():
    hours = {"before.example.com": -30, "earlier.example.com": 1, "within.example.com": 13}
    pruned = stored(record(hour, "transfer", "allow", host, bytes_out=1, tokens=5) for host, hour in hours.items())
    found = activity([], START + timedelta(hours=12), END, pruned)
    assert [place.name for place in found.reached] == ["within.example.com:443"]
    assert [(each.day, each.tokens.total) for each in found.tokens] == [("2026-03-02", 10)]


def test_pruning_changes_neither_what_was_reached_nor_what_was_spent(site):
    journal = site.open(SMALL)
    for calls in range(1, 9):
        journal.append("guard", *CALL)
        flood(journal, 1)
        box = reported()
        (place,) = box["activity"]["reached"]
        assert (place["name"], place["count"], place["bytes_out"]) == ("api.example.com:443", calls, 7 * calls)
        assert total(spent().days) == Tokens(6 * calls, 0, 0, 4 * calls, 10 * calls)
    assert (box["pruned"], box["gap"], site.faults(), len(list(site.folder.glob("*.totals")))) == (True, "", [], 1)
    assert sum(each["tokens"]["total"] for each in box["activity"]["tokens"]) == 80


@pytest.mark.parametrize("step", range(24))
def test_a_crash_at_any_step_of_pruning_counts_each_record_once(site, step):
    journal = site.open(SMALL)
    for _ in range(4):
        journal.append("guard", *CALL * 3)
    steps = iter(range(step))

    def crashing(real):
        def call(*arguments):
            if next(steps, None) is None:
                raise SystemExit
            return real(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((Path, "replace"), (Path, "unlink"), (Path, "write_bytes"), (writer, "_extend")):
            patch.setattr(owner, name, crashing(getattr(owner, name)))
        calls = 12
        with pytest.raises(SystemExit):
            while journal.try_append("guard", *CALL * 3):
                calls += 3
                journal.sync()
    for _ in range(2):
        assert (total(spent().days).total, spent().problem, site.faults()) == (10 * calls, "", [])
        flood(site.open(SMALL))


def test_a_reading_that_pruning_overtakes_is_made_again(site):
    journal, readings = site.open(SMALL), []
    journal.append("guard", *CALL)

    def summary(history):
        if not readings:
            flood(journal)
        readings.append(sum(each.get("tokens", 0) for each in history.records()))
        return readings[-1] + sum(row.sums["tokens"] for row in history.pruned.tokens.rows()), history.gap

    assert (sum_up(SandboxPaths("box"), START.date(), summary), len(readings)) == ((10, ""), 2)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_totals_are_reported_and_never_pass_for_zero_even_after_more_pruning(site, damage):
    journal = site.open(SMALL)
    journal.append("guard", *CALL)
    flood(journal)
    assert spent().problem == ""
    DAMAGE[damage](*site.folder.glob("*.totals"))
    for fault in ("edited", "tampered"):
        assert fault in dict(site.faults())
        assert "airlock audit box" in spent().problem
        assert datetime.fromisoformat(reported()["gap"]) <= datetime.now(UTC)
        flood(journal)


@pytest.mark.parametrize("damage", ["removed", "empty", "cut short", "null"])
@pytest.mark.parametrize("victim", ["oldest", "newest", "anchor"])
def test_a_damaged_segment_or_anchor_never_passes_for_zero(site, victim, damage):
    journal = site.open(SMALL)
    flood(journal, 2)
    journal.append("guard", *CALL)
    DAMAGE[damage]({"oldest": site.segments[0], "newest": site.segments[-1], "anchor": site.anchor}[victim])
    assert spent().problem
    flood(journal, 12)
    assert spent().problem


def test_segments_from_before_the_period_are_not_read_and_a_later_loss_still_shows(site):
    journal = site.open(retention.Retention(segment_bytes=1500))
    flood(journal, 4)
    for path in site.segments:
        os.utime(path, (0, 0))
    journal.append("guard", *CALL)
    flood(journal, 2)
    first = sum_up(SandboxPaths("box"), START.date(), lambda history: next(history.records()))
    assert (first["seq"], total(spent().days).total, spent().problem) == (int(site.segments[3].stem), 10, "")
    site.segments[4].unlink()
    assert spent().problem


def test_a_loss_is_no_problem_for_later_days(site, monkeypatch):
    journal = site.open(SMALL)
    with monkeypatch.context() as patch:
        patch.setattr(chain, "now", lambda: chain.timestamp(datetime.now(UTC) - timedelta(days=3)))
        flood(journal)
        DAMAGE["empty"](*site.folder.glob("*.totals"))
        flood(journal)
    journal.append("guard", *CALL)
    flood(journal)
    assert (bool(spent(7).problem), spent(1).problem, total(spent(1).days).total) == (True, "", 10)


def test_a_journal_that_was_pruned_without_totals_audits_clean_and_admits_the_gap(site, tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)
    fields, oldest = json.loads(site.anchor.read_text()).keys(), json.loads(site.segments[0].read_text().split()[0])
    journal = site.open(SMALL)
    journal.append("guard", *CALL)
    assert json.loads(site.anchor.read_text()).keys() == fields, "the released watchdog must still read it"
    for _ in range(2):
        assert (site.faults(), total(spent().days).total) == ([], 10)
        assert oldest["time"][:19] in spent(days=10_000).problem
        flood(journal)
    assert (
        retention.digest(next(site.folder.glob("*.totals")).read_bytes())
        == Store(site.folder, site.anchor).anchor().totals
    )
