"""What Guard keeps: names, spending, rates and its CA."""

import os
import ssl
from datetime import UTC, date, datetime
from ipaddress import IPv4Network

import pytest

from airlock.certificates import Issuer, new_authority
from airlock.guard.counters import BYTES_OUT, Counters, Window
from airlock.guard.io.tls import Session
from airlock.guard.records.ledger import Ledger
from airlock.guard.records.names import Names
from airlock.guard.refusal import Refusal
from airlock.guard.wording.budget import seconds_left
from airlock.library.policy import Boundary, Limits
from airlock.protocol.guard_state import names_fault
from tests.unit.guard.new_state import new_state

SHARED_SLOT = 2


def opened(path, cidr="10.7.0.0/24"):
    names = Names(path)
    names.use(IPv4Network(cidr))
    return names


def slot(names, name, listed=True):
    return int(names.address(name, listed)) % 256


def test_a_line_that_a_crash_cut_short_is_dropped_and_the_rest_keep_their_slots(tmp_path):
    (path := tmp_path / "names").write_bytes(b"airlock-names 1\na.test\nb.test\nhalf-writ")
    assert [slot(opened(path), name) for name in ("c.test", "b.test", "a.test", "c.test")] == [5, 4, 3, 5]
    aimed = ("10.7.0.5", "10.7.0.1", "10.7.0.2", "192.0.2.1", "198.19.0.3")
    assert list(map(opened(path).host_at, aimed)) == ["c.test", "guard.internal", "", "192.0.2.1", "198.19.0.3"]
    for address in ("10.7.0.6", "10.7.0.0"):
        with pytest.raises(Refusal, match="unknown_address"):
            opened(path).host_at(address)


@pytest.mark.parametrize("first_range", ["198.19.0.0/16", Boundary.names_cidr])
def test_names_that_were_stored_without_addresses_keep_those_of_the_former_default(tmp_path, first_range):
    """A quarantined sandbox's Guard gets no config until its release, so it never hears of the former range."""
    (path := tmp_path / "names").write_bytes(b"airlock-names 1\na.test\nb.test\n")
    opened(path, first_range)
    names = opened(path, Boundary.names_cidr)
    assert str(names.address("b.test", True)) == "28.161.0.3"
    aimed = ("198.19.0.1", "198.19.0.2", "198.19.0.3", "198.19.0.4", "28.161.0.3")
    assert list(map(names.host_at, aimed)) == ["guard.internal", "", "a.test", "b.test", "b.test"]


def test_no_address_goes_to_a_second_name_however_the_range_moves(tmp_path):
    path, given = new_state(tmp_path) / "names", {}
    for turn, cidr in enumerate(("10.7.0.0/24", "10.7.1.0/24", "10.7.0.0/23", "10.8.0.0/24", "10.7.0.0/24")):
        names = opened(path, cidr)
        for name in (f"{number}.test" for number in range(20 * turn + 40, 20 * turn, -1)):
            address = names.address(name, True)
            assert address in IPv4Network(cidr) and given.setdefault(str(address), name) == name
        assert {address: names.host_at(address) for address in given} == given


@pytest.mark.parametrize("line", [b"10.7.0.256 a.test", b"10.7.0.03 a.test", b"a.test b.test", b"a\0", b"\xff", b""])
def test_a_line_that_guard_did_not_write_is_damage(line):
    assert not names_fault(b"airlock-names 1\na.test\n10.7.0.2 \n10.7.0.3 a.test\n")
    assert names_fault(b"airlock-names 1\n%s\n" % line) == "a line is no name"


def test_listed_names_have_room_after_the_others_have_none(tmp_path):
    names = opened(new_state(tmp_path) / "names")
    unlisted = [slot(names, f"{number}.cdn.test", listed=False) for number in range(200)]
    listed = [slot(names, f"{number}.test") for number in range(200)]
    assert [each for each in unlisted + listed if each != SHARED_SLOT] == list(range(3, 255))
    assert listed[0] == 127


def test_a_name_that_cannot_be_stored_gets_no_slot_of_its_own(tmp_path, monkeypatch):
    names = opened(new_state(tmp_path) / "names")
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", lambda *_: 2)
        assert slot(names, "a.test") == SHARED_SLOT
    assert slot(names, "b.test") == 3


@pytest.mark.parametrize("kind", [Names, Ledger])
def test_state_of_an_unknown_format_is_not_overwritten(tmp_path, kind):
    (path := tmp_path / "state").write_bytes(stored := b"airlock-later 2\n".ljust(72, b"\n"))
    with pytest.raises(OSError, match="version"):
        kind(path)
    assert path.read_bytes() == stored


def test_the_ledgers_layout_is_pinned(tmp_path):
    counters = Counters(Limits(), Ledger(new_state(tmp_path) / "spent").cells)
    counters.cells[BYTES_OUT] += 5
    counters.add_tokens(7, date(2030, 3, 2))
    stored = (tmp_path / "spent").read_bytes()
    assert stored[:16] == b"airlock-spent 1\n"
    assert memoryview(stored)[16:].cast("Q").tolist() == [0, 5, 0, 741138, 7, 741137, 7]


def test_tokens_start_again_each_period_and_yesterdays_refund_is_not_todays():
    counters, first, second = Counters(Limits()), date(2030, 3, 30), date(2030, 3, 31)
    counters.add_tokens(100, first)
    assert (counters.tokens("day", second), counters.tokens("month", second)) == (0, 100)
    counters.add_tokens(50, second)
    counters.add_tokens(-90, first)
    assert (counters.tokens("day", second), counters.tokens("month", second)) == (50, 60)
    assert counters.tokens("day", first) == 50, "a clock that is set back frees nothing"
    assert counters.tokens("month", date(2030, 4, 1)) == 0


def test_a_period_ends_at_midnight_utc():
    now = datetime(2030, 1, 30, 23, 0, tzinfo=UTC)
    assert (seconds_left("day", now), seconds_left("month", now)) == (3601, 3601 + 86400)


def test_no_minute_holds_more_than_the_limit():
    times = [step * 0.7 for step in range(600)]
    window = Window(iter(times).__next__)
    admitted = [now for now in times if window.admit(10) == 0]
    assert len(admitted) == 70
    assert all(later - earlier > 60 for earlier, later in zip(admitted, admitted[10:], strict=False))


def test_the_wait_that_a_refusal_names_is_enough():
    window = Window(iter([0.9, 30.5, 30.5 + 31]).__next__)
    assert [window.admit(1) for _ in range(3)] == [0, 31, 0]


@pytest.mark.parametrize("host", ["api.test", "a" * 60 + ".long.test", "203.0.113.10", "2001:db8::10"])
def test_certificates_pass_strict_verification_for_their_own_host_alone(host):
    authority = new_authority("n" * 40)
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(cadata=authority.certificate)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT

    def shake(name):
        client, server = Session(trust, name), Session(Issuer(authority).context(host, ()), None)
        client.handshake(b"")
        server.handshake(client.pending())
        return client.handshake(server.pending())

    assert shake(host)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake("other.test")
