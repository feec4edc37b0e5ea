"""From a host's real files to the rows, and from a row to the grant."""

import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from airlock.cli._watch import feed
from airlock.cli._watch.deciding import carry_out, review
from airlock.cli._watch.denials import MAX_DENIALS
from airlock.cli._watch.feed import Feed
from airlock.cli._watch.selection import choices
from airlock.host import layout
from airlock.host.journal import Journal, Reader
from airlock.host.journal.retention import Retention
from airlock.host.network import lease_status
from airlock.host.operations import grants
from airlock.library.backend import Failure
from airlock.protocol.control import Usage
from airlock.protocol.events import COUNTED, Event, Kind, Verdict
from airlock.protocol.lease import LeaseStatus
from tests.unit.approvals.helpers import ALICE, BOB, Box, Stopped, ask, run
from tests.unit.policy.helpers import INTERCEPT, revision
from tests.unit.watch.helpers import grants_of, read, refused

FETCHED = Event(Kind.CONNECT, Verdict.ALLOW, "allowed", "pkg.example.com", 443)


def chosen(row):
    return replace(row, review=row.review or review(row))


def press(key, row):
    return carry_out(choices(chosen(row))[key])


def test_an_owner_sees_only_their_own_and_nothing_once_the_name_is_anothers():
    for box in (Box("mine", ALICE), Box("theirs", BOB)):
        box.record(refused("a.example"), FETCHED)
        box.propose("b.example:443")

    def names(snapshot):
        rows, traffic = {row.sandbox for row in snapshot.rows}, {name for name, _ in snapshot.traffic}
        return [{each.name for each in snapshot.sandboxes}, rows, traffic]

    assert names(read()) == [{"mine", "theirs"}] * 3
    assert names(read(Feed("theirs"))) == [{"theirs"}] * 3
    assert names(read(own := Feed(), ALICE)) == [{"mine"}] * 3
    assert "you have no sandbox 'theirs'" in run("watch", "theirs", uid=ALICE).output
    Box("mine", BOB)
    assert names(read(own, ALICE)) == [set()] * 3


def test_repeats_are_one_row_and_the_newest_is_first():
    Box().record(refused("a.example", count=3), refused("b.example", 22), refused("A.example.", 443))
    rows = [(row.entries, row.count, row.port_guessed) for row in read().rows]
    assert rows == [(("a.example:443",), 4, False), (("b.example:22",), 1, False)]


@pytest.mark.parametrize(
    "event",
    [
        *map(refused, ("*.example.com", "a.example b.example", "a.example:22", "ехample.com", "-a.example", "")),  # noqa: RUF001
        refused("a.example", method="TXT"),
        refused("a.example", 443, "blocked_host"),
        refused("pkg.example.com", 443, "path_not_allowed", kind=Kind.REQUEST, method="PUT", path="/x"),
        refused("", detail=COUNTED, method="", count=900),
    ],
)
def test_a_denial_that_no_plain_entry_would_end_is_shown_and_takes_no_key(event):
    Box().record(event)
    (row,) = read().rows
    assert (row.count, row.reason, choices(row)) == (event.count, event.reason, {})


def test_a_host_that_is_named_like_a_preset_is_not_that_preset():
    (box := Box()).record(refused("github"))
    press("a", read().rows[0])
    assert grants_of(box) == ["github:443"]


def test_a_flood_is_bounded_and_does_not_bury_another_sandboxs_denial():
    Box("quiet").record(refused("wanted.example"))
    Box("loud").record(*(refused(f"n{number}.example") for number in range(500)))
    rows = read().rows
    assert len(rows) == MAX_DENIALS + 1
    assert [row.target for row in rows[:2]] == ["n499.example:443", "wanted.example:443"]


def test_only_the_end_of_a_journal_is_read_and_nothing_while_idle(monkeypatch):
    monkeypatch.setattr(feed, "BACKLOG", 4000)
    (box := Box()).record(refused("old.example"), *[FETCHED] * 50, refused("recent.example"))
    first = read(following := Feed())
    assert [row.target for row in first.rows] == ["recent.example:443"] and 5 < len(first.traffic) < 20
    with monkeypatch.context() as idle:
        for name in ("airlock.cli._watch.feed.statuses", "airlock.host.journal.chain.unseal"):
            idle.setattr(name, Mock(side_effect=AssertionError("it was read again")))
        assert read(following) == first
    box.record(FETCHED)
    assert len(read(following).traffic) == len(first.traffic) + 1


@pytest.mark.parametrize("size", [0, 500, 2000, 4000, 10**6])
def test_a_reader_that_skips_gives_the_last_records_across_segments_and_then_the_new_ones(size):
    paths = Box().store.paths
    journal = Journal(paths.journal, paths.journal_anchor, Retention(segment_bytes=1500))
    for _ in range(22):
        journal.append("guard", FETCHED)
    lines = [line for path in sorted(paths.journal.glob("*.jsonl")) for line in path.read_bytes().splitlines(True)]
    fitting = [json.loads(line) for number, line in enumerate(lines) if sum(map(len, lines[number:])) <= size]
    (reader := Reader(paths.journal)).skip_to_last(size)
    assert list(reader.read()) == fitting
    journal.append("guard", FETCHED)
    assert [record["seq"] for record in reader.read()] == [23] and not reader.damaged


def test_figures_are_guards_and_a_rate_is_their_growth(monkeypatch):
    Box()
    following, now = Feed(), Mock()
    monkeypatch.setattr(feed, "time", now)
    for now.monotonic.return_value, usage in ((0, Usage(500, 50)), (2, Usage(4500, 250, tokens=7))):
        monkeypatch.setattr(lease_status, "lease_statuses", Mock(return_value={"box": LeaseStatus(usage=usage)}))
        (shown,) = read(following).sandboxes
    assert (shown.usage.tokens, shown.rate_in, shown.rate_out) == (7, 2000, 100)


def test_a_backend_that_is_down_shows_as_such_until_it_is_back(monkeypatch):
    Box()
    following = Feed()
    with monkeypatch.context() as down:
        down.setattr(Stopped, "power", Mock(side_effect=Failure("Incus does not answer")))
        assert [(each.state, each.note) for each in read(following).sandboxes] == [("unknown", "Incus does not answer")]
    assert read(following).sandboxes[0].state == "stopped"


@pytest.mark.parametrize("file", ["record", "revision", "proposals"])
def test_a_damaged_sandbox_leaves_its_neighbour_in_view(file):
    hurt, fine = Box("hurt"), Box("fine")
    hurt.propose("a.example:443")
    wanted, path = fine.propose("b.example:443"), getattr(hurt.store.paths, file)
    for copy in (path, layout.spare(path)):
        copy.write_text("{")
    snapshot = read()
    assert {each.name: each.state for each in snapshot.sandboxes} == {"hurt": "damaged", "fine": "stopped"}
    assert wanted in [row.id for row in snapshot.rows]


def test_each_key_does_what_its_command_does():
    (box := Box()).record(refused("denied.example"))
    approved, denied = box.propose("a.example:443"), box.propose("b.example:443")
    first, second, third = read(following := Feed()).rows
    assert f"airlock revoke {approved}" in press("A", first)
    press("d", second)
    granted = press("a", third).split()[-1]
    found = {each["id"]: (each["state"], each["seconds"]) for each in ask("proposals", "--all")}
    assert found == {approved: ("approved", None), denied: ("denied", None), granted: ("approved", 8 * 3600)}
    assert grants_of(box) == ["a.example:443", "denied.example:443"]
    assert [(row.allowed_now, choices(row)) for row in read(following).rows] == [(True, {})]


def test_what_the_verifier_refuses_can_only_be_denied():
    Box(guard={"canaries": {"hostnames": ["bait.example"]}}).propose("bait.example:443")
    (row,) = read().rows
    assert row.review.objections and list(choices(row)) == ["d"]


def test_a_row_that_is_out_of_date_decides_nothing():
    (box := Box()).record(refused("b.example"))
    asked = box.propose("a.example:443")
    proposal, denial = read(following := Feed()).rows
    denial = chosen(denial)
    ask("deny", asked)
    with pytest.raises(Failure, match="is denied by now"):
        press("a", proposal)
    shutil.rmtree(box.store.paths.state)
    with pytest.raises(Failure, match="has been removed"):
        press("a", denial)
    box = Box()
    with pytest.raises(Failure, match="made anew"):
        press("a", denial)
    assert grants_of(box) == [] and read(following).rows == ()


def test_a_denial_is_not_granted_for_gains_that_were_not_shown():
    (box := Box()).record(refused("db.internal", 5432))
    (row,) = read().rows
    shown = chosen(row)
    box.enforce(revision(boundary={"host_services": {"db.internal": "127.0.0.1:5432"}}))
    with pytest.raises(Failure, match="has changed"):
        press("a", shown)
    assert grants_of(box) == [] and choices(row) == {}
    assert any("host service" in gain for gain in chosen(row).review.gains)
    press("a", row)
    assert grants_of(box) == ["db.internal:5432"]


def test_a_denial_that_the_verifier_refuses_or_of_a_sandbox_made_anew_takes_no_key():
    (box := Box()).record(refused("a.example"))
    (row,) = read().rows
    box.enforce(revision(boundary={"blocked_hosts": ["a.example"]}))
    assert "the boundary blocks" in review(row).objections[0] and choices(chosen(row)) == {}
    Box(uid=BOB)
    assert "made anew" in review(row).objections[0] and not review(row).gains


def test_both_kinds_of_row_warn_of_a_host_that_takes_uploads():
    (box := Box(guard={"l7": INTERCEPT, "download_only": ["pkg.example.com"]})).record(refused("a.example"))
    box.propose("a.example:443")
    warning = "Its guard.download_only does not cover a.example. The guest can upload there."
    assert [chosen(row).review.warnings for row in read().rows] == [(warning,)] * 2
    assert warning in run("proposals").output


def test_neither_nagging_nor_denials_have_gains_worked_out_again(monkeypatch):
    monkeypatch.setattr(grants, "beyond", beyond := Mock(wraps=grants.beyond))
    box, following = Box(), Feed()
    for count in range(1, 4):
        box.propose("a.example:443")
        box.record(refused(f"n{count}.example"))
        monkeypatch.setattr(feed, "_changed", lambda _, stamp=count: stamp)
        assert read(following).rows[0].count == count
    assert beyond.call_count == 1
