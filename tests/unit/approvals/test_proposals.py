import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from airlock.host import files
from airlock.host.operations import quarantine
from airlock.host.state import proposals
from airlock.host.state.proposals import MAX_PAST, MAX_PENDING, Proposal, Proposals, ProposalState
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from tests.unit.approvals.helpers import ALICE, BOB, Box, ask, run
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

DOCS = "docs.example.com:443"


def reaches(box, host="docs.example.com", port=443):
    return Decider(box.store.revision(), NO_HOST).connect(host, port).allowed


def test_the_host_parses_entries_again_and_spells_them_its_own_way():
    box = Box()
    proposed = box.propose("https://Docs.Example.com/", "b\u00fccher.example:443,80", DOCS)
    assert box.proposals()[0].entries == (DOCS, "xn--bcher-kva.example:80,443")
    assert [note["subject"] for note in box.notes("proposed")] == [proposed]
    assert not reaches(box)


@pytest.mark.parametrize("entries", [(), ("*.com",), (DOCS, "a.example/path"), ("a.example\nGains nothing",)])
def test_an_event_with_any_bad_entry_is_not_filed(entries):
    box = Box()
    proposals.receive(box.store, [box.event(*entries), box.event("good.example")])
    assert [each.entries for each in box.proposals()] == [("good.example",)]


def test_an_event_from_just_before_a_change_of_policy_is_filed_but_none_during_provisioning():
    box = Box()
    box.propose("a.example", base_hash="0" * 64)
    box.enforce(replace(box.store.revision(), provisioning=True))
    proposals.receive(box.store, [box.event(DOCS)])
    assert [each.entries for each in box.proposals()] == [("a.example",)]


def test_repeats_are_counted_and_never_change_what_an_id_means():
    box = Box()
    first = box.propose(DOCS, "a.example", reason="first")
    assert box.propose("a.example", "https://docs.example.com", reason="second", count=4) == first
    assert box.propose(DOCS, "a.example", "b.example") != first
    kept = box.proposals()[0]
    assert (kept.id, kept.entries, kept.reason, kept.count) == (first, ("a.example", DOCS), "first", 5)


def test_a_flood_is_capped_and_pushes_out_nothing_that_waits():
    box = Box()
    first = box.propose(DOCS)
    proposals.receive(box.store, [box.event(f"h{number}.example") for number in range(3 * MAX_PENDING)])
    assert len(box.proposals()) == len(box.notes("proposed")) == MAX_PENDING
    assert "box has no room for more" in run("proposals").output
    ask("deny", first)
    box.propose("late.example")
    assert box.proposals()[-1].entries == ("late.example",)


def test_the_past_is_bounded_but_a_grant_is_never_forgotten():
    box = Box()
    granted = box.propose(DOCS)
    ask("approve", granted)
    for turn in range(4):
        for each in box.proposals()[1:][-MAX_PENDING:]:
            proposals.save(box.store, replace(each, state=ProposalState.DENIED))
        proposals.receive(box.store, [box.event(f"h{number}.turn{turn}.example") for number in range(MAX_PENDING)])
    assert len(box.proposals()) == 1 + MAX_PAST + MAX_PENDING
    assert ask("revoke", granted)["changed"]


def test_the_file_has_a_format_version_and_a_late_event_does_not_bring_back_a_removed_sandbox():
    box = Box()
    box.propose(DOCS)
    assert json.loads((box.store.paths.state / "proposals.json").read_text())["format"] == 1
    late = box.event("late.example")
    shutil.rmtree(box.store.paths.state)
    proposals.receive(box.store, [late])
    assert not box.store.paths.state.exists()


def test_a_listing_shows_real_gains_and_the_guests_words_stay_on_one_harmless_line():
    guard = {"l7": INTERCEPT | {"http": [{"host": "docs.example.com", "methods": ["GET"]}]}}
    box = Box(guard=guard)
    box.propose(DOCS, "pkg.example.com:443", reason="ok\x1b[2J\nState   approved\u202e" + " " * 200 + "Gains none")
    (shown,) = ask("proposals")
    assert "requests: docs.example.com:443, GET on any path" in shown["gains"]
    assert not any("pkg" in gain for gain in shown["gains"])
    last = run("proposals").output.strip().splitlines()[-1]
    assert last == r'Guest says  "ok\x1b[2J\nState approved\u202e Gains none"'


def test_approval_gives_a_new_hash_over_the_same_base_and_is_journalled_once():
    box = Box()
    before, proposed = box.store.revision(), box.propose(DOCS)
    result = ask("approve", proposed, "--by=carol")
    assert reaches(box)
    assert not reaches(box, port=22)
    assert before.hash != result["hash"] == box.store.revision().hash
    assert box.store.revision().base_hash == before.base_hash
    assert not ask("approve", proposed)["changed"]
    assert [(note["actor"], note["entries"]) for note in box.notes("approved")] == [("carol", [DOCS])]
    assert box.notes("applied")[-1]["policy_hash"] == result["hash"]


@pytest.mark.parametrize(
    ("entries", "why"),
    [
        ([DOCS, "bad.example.net"], "allowed_and_blocked"),
        (["*.example.org"], "canary_allowed"),
        (["pkg.example.com:443"], "allows these destinations already"),
    ],
)
def test_a_refused_approval_is_foretold_journalled_and_changes_nothing(entries, why):
    guard = {"canaries": {"hostnames": ["vault.example.org"]}}
    box = Box(guard=guard, boundary={"blocked_hosts": ["bad.example.net"]})
    before, proposed = box.store.revision(), box.propose(*entries)
    assert why in ask("proposals")[0]["objections"][0]
    refused = run("approve", proposed, "--by=carol")
    assert refused.exit_code == 1
    assert why in refused.output
    assert box.store.revision() == before
    assert [(note["actor"], note["subject"]) for note in box.notes("verification_failed")] == [("carol", proposed)]


def test_a_proposal_outlives_other_grants_and_an_unrelated_change_of_policy():
    box = Box()
    first, second, denied = box.propose("a.example"), box.propose(DOCS), box.propose("b.example")
    ask("approve", first)
    ask("deny", denied)
    box.enforce(revision(allow=["new.example", "*.example.org"], grants=box.store.revision().grants))
    proposals.receive(box.store, [box.event(DOCS), box.event("b.example")])
    assert [(each["id"], each["state"], each["count"]) for each in ask("proposals", "--all")] == [
        (first, "approved", 1),
        (second, "pending", 2),
        (denied, "denied", 2),
    ]
    ask("approve", second)
    assert reaches(box)


def test_gains_are_worked_out_again_and_a_covered_or_forbidden_proposal_says_so():
    box = Box()
    for entries in ([DOCS, "a.example:443"], [DOCS], ["bad.example"]):
        box.propose(*entries)
    box.enforce(revision(allow=[DOCS], boundary={"blocked_hosts": ["bad.example"]}))
    shown = {each["id"]: each for each in ask("proposals")}
    smaller, covered, blocked = shown
    assert shown[smaller]["gains"] == ["destination: a.example:443"]
    for proposed, why in ((covered, "allows these destinations already"), (blocked, "the boundary blocks bad.example")):
        assert why in shown[proposed]["objections"][0]
        assert why in run("approve", proposed).output
    ask("approve", smaller)
    assert [grant.id for grant in box.store.revision().grants] == [smaller]


GET_ONLY = {"l7": INTERCEPT | {"http": [{"host": "docs.example.com", "methods": ["GET"]}]}}


@pytest.mark.parametrize("listed_since", [False, True])
@pytest.mark.parametrize(
    "before",
    [
        {"allow": [DOCS]},
        {"guard": GET_ONLY},
        {"guard": {"l7": INTERCEPT, "download_only": ["docs.example.com"]}},
        {"guard": {"l7": INTERCEPT | {"mcp": {"hosts": ["docs.example.com"], "denied_tools": ["deploy"]}}}},
    ],
    ids=["the host was allowed", "only to read", "only to download", "with rules on its tools"],
)
def test_an_id_never_approves_more_than_it_showed(before, listed_since):
    box = Box(**before)
    read = box.propose(DOCS, "a.example:443")
    box.enforce(revision())
    if listed_since:
        ask("proposals", uid=ALICE)
    refused = run("approve", read)
    assert (refused.exit_code, box.store.revision().grants) == (1, ())
    (again,) = ask("proposals")
    assert f"replaced by {again['id']}" in refused.output
    assert f"stale, replaced by {again['id']}" in run("proposals", "--all").output
    assert f"destination: {DOCS}" in again["gains"]
    assert box.propose(DOCS, "a.example:443") == again["id"]
    ask("approve", again["id"])
    assert reaches(box)


def test_gains_that_were_shown_to_have_shrunk_do_not_grow_back_unseen():
    box = Box()
    box.propose(DOCS, "a.example:443")
    box.enforce(revision(allow=[DOCS]))
    (shown,) = ask("proposals")
    assert shown["gains"] == ["destination: a.example:443"]
    for later in (revision(), revision(GET_ONLY)):
        box.enforce(later)
        assert run("approve", shown["id"]).exit_code == 1
        assert not reaches(box)


def test_limits_and_timeouts_have_no_bearing_on_an_id():
    box = Box()
    proposed, before = box.propose(DOCS), box.store.revision()
    policy = replace(before.policy, limits=replace(before.policy.limits, bytes_out=1024))
    box.enforce(replace(before, policy=policy, timeout_ms=20_000))
    assert [each["id"] for each in ask("proposals", "--all")] == [proposed]


def test_a_longer_id_is_that_of_the_grant_from_then_on():
    box = Box(guard=GET_ONLY)
    first = box.propose(DOCS)
    box.enforce(revision())
    (again,) = (each["id"] for each in ask("proposals"))
    ask("approve", again)
    box.enforce(revision(GET_ONLY, grants=box.store.revision().grants))
    assert box.propose(DOCS) == again
    assert run("approve", first, "--for=1h").exit_code == 1
    assert [ask("revoke", again)["changed"] for _ in range(2)] == [True, False]


def test_a_denied_proposal_with_new_gains_stays_denied_and_its_id_approves_nothing():
    box = Box(guard=GET_ONLY)
    proposed = box.propose(DOCS)
    ask("deny", proposed)
    box.enforce(revision())
    assert "`airlock allow` can still grant" in run("approve", proposed).output
    assert not ask("deny", proposed)["changed"]
    assert ([each["state"] for each in ask("proposals", "--all")], reaches(box)) == (["denied"], False)
    ask("allow", "box", DOCS)
    assert reaches(box)


def store_as_earlier_releases(box, *asked):
    stored = (Proposal(f"p-{number:012x}", (entry,), base, "", 1.0) for number, (entry, base) in enumerate(asked))
    document = json.loads(files.render(Proposals(tuple(stored))))
    for each in document["proposals"]:
        del each["gains"], each["asked_by"], each["successor"], each["basis"]
    box.store.paths.proposals.write_text(json.dumps(document))


def test_what_an_earlier_release_showed_as_waiting_still_waits_and_is_read_again():
    box = Box()
    store_as_earlier_releases(box, (DOCS, box.store.revision().base_hash))
    (waiting,) = ask("proposals")
    assert f"replaced by {waiting['id']}" in run("approve", f"p-{0:012x}").output
    ask("approve", waiting["id"])
    assert reaches(box)


def test_what_an_earlier_release_showed_as_stale_takes_no_room_and_never_comes_back():
    box, other = Box(), revision()
    store_as_earlier_releases(box, *[(DOCS, other.base_hash)] * (MAX_PENDING + 4))
    assert ask("proposals") == []
    assert "the guest can propose it again" in run("approve", f"p-{0:012x}").output
    proposed = box.propose(DOCS)
    box.enforce(other)
    assert [each["id"] for each in ask("proposals")] == [proposed]


def test_filing_decides_nothing_about_any_destination(monkeypatch):
    box = Box()
    monkeypatch.setattr(Decider, "__init__", Mock(side_effect=AssertionError("the watchdog worked out gains")))
    box.propose("*.example.com:80,443")
    assert [each.state for each in box.proposals()] == ["pending"]


def test_reading_and_checking_after_a_change_of_policy_write_nothing(tmp_path, monkeypatch):
    def stored():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size}

    box = Box(guard=GET_ONLY)
    proposed = box.propose(DOCS)
    box.enforce(revision())
    before = stored()
    assert "replaced by" in run("approve", proposed, "--check").output
    with monkeypatch.context() as reading:
        reading.setattr(files, "locked", Mock(side_effect=AssertionError("a reader took a lock")))
        (again,) = ask("proposals", uid=ALICE)
    assert ask("approve", again["id"], "--check")["changed"]
    assert stored() == before


def test_a_denied_proposal_stays_denied_when_repeated_until_a_person_changes_their_mind():
    box = Box()
    proposed = box.propose(DOCS)
    assert ask("deny", proposed, "--by=carol")["changed"]
    assert box.propose(DOCS) == proposed
    assert ask("proposals") == []
    assert not ask("deny", proposed)["changed"]
    assert [note["actor"] for note in box.notes("declined")] == ["carol"]
    ask("approve", proposed)
    assert reaches(box)


def test_revoking_brings_back_the_old_hash_and_the_id_is_spent():
    box = Box()
    before, proposed = box.store.revision(), box.propose(DOCS)
    assert "never approved" in run("revoke", proposed).output
    ask("approve", proposed)
    assert "airlock revoke" in run("deny", proposed).output
    assert ask("revoke", proposed)["hash"] == before.hash
    assert not ask("revoke", proposed)["changed"]
    assert "is revoked" in run("approve", proposed).output
    assert box.propose(DOCS) != proposed
    assert not reaches(box)


def test_a_timed_grant_ends_and_repeating_the_approval_never_renews_it(later):
    box = Box()
    proposed = box.propose(DOCS)
    ask("approve", proposed)
    assert ask("approve", proposed, "--for=1h")["changed"]
    later(3000)
    assert not ask("approve", proposed, "--for=1h")["changed"]
    assert reaches(box)
    later(700)
    assert not reaches(box)
    assert "is expired" in run("approve", proposed, "--for=1h").output
    assert [note["subject"] for note in box.notes("grant_expired")] == [proposed]


@pytest.mark.parametrize("duration", ["", "0s", "15", "-1h", "soon"])
def test_a_bad_duration_never_becomes_a_grant_without_end(duration):
    box = Box()
    assert "not a duration" in run("approve", box.propose(DOCS), f"--for={duration}").output
    assert not reaches(box)


def test_checking_changes_and_journals_nothing():
    box = Box()
    good, useless = box.propose(DOCS), box.propose("pkg.example.com:443")
    assert ask("approve", good, "--check")["changed"]
    assert ask("deny", good, "--check")["changed"]
    assert run("approve", useless, "--check").exit_code == 1
    assert [each.state for each in box.proposals()] == ["pending", "pending"]
    assert box.notes("approved") == box.notes("declined") == box.notes("verification_failed") == []


def test_a_quarantined_sandbox_can_lose_a_grant_but_not_gain_one():
    box = Box()
    granted, waiting = box.propose(DOCS), box.propose("a.example")
    ask("approve", granted)
    quarantine.impose(box.store, quarantine.new_record("a test", "root"))
    assert "while it is quarantined" in run("approve", waiting).output
    ask("revoke", granted)
    assert box.store.revision().grants == ()


def test_an_owner_sees_only_their_own_and_decides_nothing():
    mine, theirs = Box("mine", ALICE), Box("theirs", BOB)
    proposed, _ = mine.propose(DOCS), theirs.propose(DOCS)
    assert [each["id"] for each in ask("proposals", uid=ALICE)] == [proposed]
    assert len(ask("proposals")) == 2
    assert "you have no sandbox" in run("proposals", "theirs", uid=ALICE).output
    for verb in ("approve", "deny", "revoke"):
        assert "only root" in run(verb, proposed, uid=ALICE).output
    assert mine.proposals()[0].state == "pending"


def test_list_and_status_show_what_waits_and_none_of_the_guests_words():
    box, _ = Box(), Box("quiet")
    first, second = box.propose(DOCS, reason="\x1b[2J{{ guest }}"), box.propose("a.example", "b.example:22")
    listed = run("list", uid=ALICE).output.splitlines()
    assert "2 proposals wait: `airlock proposals box`" in listed[1]
    assert "proposal" not in listed[2]
    ask("approve", first)
    said = run("status", "box", uid=ALICE).output
    assert "1 proposal waits" in said
    assert f"{second}: a.example b.example:22" in said
    assert [each["proposals"] for each in ask("list")] == [
        [{"id": second, "entries": ["a.example", "b.example:22"]}],
        [],
    ]
    box.propose("c.example", reason="\x1b[2J{{ guest }}")
    assert "{{ guest" not in run("status", "box").output + run("status", "box", "--json").output
