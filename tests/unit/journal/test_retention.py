import pytest

from airlock.host.journal import Reader, retention
from airlock.host.journal.store import Store
from tests.unit.journal.helpers import APPROVAL, SMALL, denial


def flood(journal, batches=12):
    for _ in range(batches):
        journal.append("guard", *[denial()] * 6)


def test_a_flood_is_bounded_and_leaves_the_hosts_records_and_a_verifiable_chain(site):
    journal = site.open(SMALL)
    journal.append("operator", APPROVAL)
    flood(journal, 40)
    assert len(site.segments) == SMALL.segments
    assert site.records()[0]["reason"] == "approved"
    result = site.audit()
    assert (result.findings, result.forgotten) == ((), 0)
    assert result.complete_from == int(site.segments[0].stem) > 200


def test_dropping_the_hosts_own_oldest_records_is_counted(site):
    journal = site.open(SMALL)
    for _ in range(40):
        journal.append("operator", APPROVAL)
    result = site.audit()
    assert result.findings == ()
    assert 0 < result.forgotten == 40 - site.reasons().count("approved")
    assert any("so are the host's" in record.get("detail", "") for record in site.records())


@pytest.mark.parametrize("victim", ["*.kept", "*.jsonl"])
def test_removing_the_oldest_file_does_not_pass_for_retention(site, victim):
    journal = site.open(SMALL)
    journal.append("operator", APPROVAL)
    flood(journal)
    min(site.folder.glob(victim)).unlink()
    assert site.faults()
    flood(journal)
    assert "tampered" in dict(site.faults())


def test_pruning_an_edited_segment_does_not_erase_the_evidence(site):
    journal = site.open(SMALL)
    flood(journal, 2)
    site.rewrite(lambda lines: [lines[0].replace(b"decoy", b"files"), *lines[1:]], index=0)
    flood(journal)
    assert [fault for fault, _ in site.faults()] == ["tampered"]


@pytest.mark.parametrize(("owner", "step"), [(retention, "sweep"), (Store, "save")])
def test_a_crash_while_pruning_loses_nothing(site, owner, step):
    journal = site.open(SMALL)
    journal.append("operator", APPROVAL)
    flood(journal)
    real, floor = getattr(owner, step), site.audit().complete_from

    def crash(store, argument):
        if getattr(argument, "floor", argument) > floor:
            raise SystemExit
        real(store, argument)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, step, crash)
        with pytest.raises(SystemExit):
            flood(journal)
    assert (site.faults(), site.reasons().count("approved")) == ([], 1)
    flood(site.open(SMALL))
    assert (site.faults(), site.reasons().count("approved")) == ([], 1)


def test_a_reader_follows_across_rotation_and_sees_each_record_once(site):
    journal, reader, seen = site.open(SMALL), Reader(site.folder), []
    for _ in range(12):
        flood(journal, 1)
        seen += [record["seq"] for record in reader.read()]
    assert seen == list(range(1, site.audit().seq + 1))
    assert reader.missed == 0


def test_a_reader_that_fell_behind_gets_the_hosts_records_and_the_count_of_the_rest(site):
    journal = site.open(SMALL)
    flood(journal, 1)
    journal.append("operator", APPROVAL)
    flood(journal)
    reader = Reader(site.folder, after=2)
    records = list(reader.read())
    assert records[0]["reason"] == "approved"
    assert 0 < reader.missed == reader.cursor - 2 - len(records)


def test_a_reader_waits_for_the_end_of_a_line(site):
    site.filled(2)
    whole = site.segments[0].read_bytes()
    reader = Reader(site.folder)
    site.segments[0].write_bytes(whole[:-9])
    assert [record["seq"] for record in reader.read()] == [1]
    site.segments[0].write_bytes(whole)
    assert [record["seq"] for record in reader.read()] == [2]
