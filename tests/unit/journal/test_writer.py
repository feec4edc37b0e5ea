import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.host.journal import EventType, HostEvent, JournalError
from airlock.host.journal.retention import Retention
from airlock.host.journal.store import Store
from tests.unit.journal.helpers import APPROVAL, Site, denial


def test_writers_in_turn_make_one_chain(site):
    watchdog = site.open()
    assert watchdog.try_append("guard", denial(), denial())
    site.open().append("operator", APPROVAL)
    assert watchdog.try_append("guard", denial())
    records = site.records()
    assert [(record["seq"], record["source"]) for record in records] == [
        (1, "guard"), (2, "guard"), (3, "operator"), (4, "guard"),
    ]  # fmt: skip
    assert [record["prev"] for record in records[1:]] == [record["hash"] for record in records[:-1]]
    assert watchdog.check_head() == ""
    assert site.faults() == []


def test_concurrent_writers_lose_nothing_while_they_rotate_and_prune(site):
    def work(_):
        journal = site.open(Retention(1500, 3))
        for _ in range(15):
            journal.append("operator", APPROVAL)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert site.reasons().count("approved") == 60
    assert site.faults() == []


def test_the_event_loops_calls_wait_for_neither_a_lock_nor_the_disk(site, monkeypatch):
    journal = site.filled()
    monkeypatch.setattr(os, "fsync", lambda descriptor: pytest.fail("waited for the disk"))
    with Store(site.folder, site.anchor).lock("append"):
        assert not journal.try_append("guard", denial())
        assert journal.check_head() == ""
    with Store(site.folder, site.anchor).lock("sync"):
        assert journal.try_append("guard", denial())
    assert len(site.records()) == 7


def test_a_journal_is_dirty_from_an_append_until_the_sync(site):
    journal = site.filled()
    assert not journal.dirty
    journal.try_append("guard", denial())
    assert journal.dirty
    journal.sync()
    assert not journal.dirty


def test_a_crash_before_the_anchor_moved_is_not_tampering(site):
    site.filled().try_append("guard", denial())
    assert site.open().check_head() == ""
    assert (len(site.records()), site.faults()) == (7, [])


@pytest.mark.parametrize("debris", [b'{"v":1,"seq":7,"ti', b"\0" * 40 + b'ab"}\n'])
def test_a_torn_last_line_is_repaired_and_is_not_tampering(site, debris):
    site.filled()
    site.rewrite(lambda lines: [*lines, debris])
    assert site.faults() == []
    assert site.open().check_head() == ""
    assert (site.reasons(), site.faults()) == (["journal_repaired"], [])


def replace_with_a_copy(site):
    shutil.copy(site.segments[-1], site.folder / "copy")
    (site.folder / "copy").replace(site.segments[-1])


TAMPERINGS = {
    "tail cut": lambda site: site.rewrite(lambda lines: lines[:-2]),
    "cut in a line": lambda site: site.rewrite(lambda lines: [*lines[:-1], lines[-1][:30]]),
    "middle dropped": lambda site: site.rewrite(lambda lines: lines[:1] + lines[2:]),
    "last edited": lambda site: site.rewrite(lambda lines: [*lines[:-1], lines[-1].replace(b"h6", b"h7")]),
    "line added": lambda site: site.rewrite(lambda lines: [*lines, b"{}\n"]),
    "file added": lambda site: (site.folder / "000000000099.jsonl").write_text("{}\n"),
    "file removed": lambda site: site.segments[-1].unlink(),
    "folder removed": lambda site: shutil.rmtree(site.folder),
    "anchor removed": lambda site: site.anchor.unlink(),
    "anchor mangled": lambda site: site.anchor.write_text("[]"),
}


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("how", TAMPERINGS)
def test_tampering_is_recorded_once_and_stays_visible_while_the_journal_goes_on(site, how, restarted):
    journal = site.filled()
    TAMPERINGS[how](site)
    journal = site.open() if restarted else journal
    assert journal.check_head()
    assert journal.check_head() == ""
    site.open().append("operator", APPROVAL)
    journal.append("watchdog", HostEvent(EventType.LEASE_OPENED))
    assert site.reasons() == ["journal_tampered", "approved", "lease_opened"]
    assert "tampered" in dict(site.faults())


def test_a_replaced_file_is_noticed(site):
    journal = site.filled()
    replace_with_a_copy(site)
    assert "replaced" in journal.check_head()


def test_cutting_records_that_are_not_yet_anchored_is_noticed(site):
    journal = site.filled()
    journal.try_append("guard", denial())
    site.rewrite(lambda lines: lines[:-1])
    assert "record 7" in journal.check_head()


def test_cutting_another_writers_record_before_the_watchdog_saw_it_is_noticed(site):
    watchdog = site.filled()
    site.open().append("operator", APPROVAL)
    site.rewrite(lambda lines: lines[:-1])
    assert "record 7" in watchdog.check_head()


def test_a_segment_that_cannot_be_opened_raises_with_the_cause(site):
    journal = site.filled()
    (segment,) = site.segments
    segment.unlink()
    segment.mkdir()
    for call in (journal.check_head, journal.sync, lambda: journal.try_append("guard", denial())):
        with pytest.raises(JournalError, match=r"cannot write the journal in .*: Is a directory"):
            call()


def test_a_journal_of_a_newer_format_is_left_alone(site):
    journal = site.filled()
    site.anchor.write_text('{"version": 2}')
    with pytest.raises(JournalError, match="upgrade Airlock"):
        journal.check_head()
    assert site.reasons() == []


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["flood", "note", "sync", "crash"])), max_size=30))
def test_no_order_of_writes_syncs_and_crashes_looks_like_tampering(tmp_path_factory, steps):
    site = Site(tmp_path_factory.mktemp("journal"))
    limits = Retention(1500, 2)
    writers = [site.open(limits), site.open(limits)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        writers[0].sync()
        for who, step in steps:
            if step == "flood":
                assert writers[who].try_append("guard", *[denial()] * 4)
            elif step == "note":
                writers[who].append("operator", APPROVAL)
            elif step == "sync":
                writers[who].sync()
            else:
                site.rewrite(lambda lines: [*lines, b'{"v":1,'])
                writers[who] = site.open(limits)
        assert [writer.check_head() for writer in writers] == ["", ""]
    assert site.faults() == []
    assert site.reasons().count("approved") == [step for _, step in steps].count("note")
