import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.guard.inspectors.first_bytes import MAX_FIRST_BYTES, FirstBytes, Protocol, classify
from tests.unit.guard.helpers import client_hello, in_records

HELLO = client_hello("files.test")


def vector(width, data):
    return len(data).to_bytes(width) + data


def hello_with(*name_lists):
    lists = [vector(2, b"".join(b"\x00" + vector(2, name) for name in names)) for names in name_lists]
    extensions = b"".join(b"\x00\x00" + vector(2, names) for names in lists)
    body = b"\x03\x03" + bytes(32) + vector(1, b"") + vector(2, b"\x13\x01") + vector(1, b"\x00")
    return in_records(b"\x01" + vector(3, body + vector(2, extensions)))


@pytest.mark.parametrize("size", [3, 100, 16384])
def test_a_hello_is_partial_until_its_last_byte(size):
    records = in_records(HELLO, size)
    assert {classify(records[:end]).protocol for end in range(1, len(records), 3)} == {Protocol.PARTIAL_TLS}
    assert classify(records) == classify(records + b"early data") == FirstBytes(Protocol.TLS, "files.test")


def test_a_hello_may_have_one_name_or_none():
    assert classify(hello_with([b"a.test"])) == FirstBytes(Protocol.TLS, "a.test")
    assert classify(in_records(client_hello(None))) == FirstBytes(Protocol.TLS)


@pytest.mark.parametrize(
    "records",
    [
        hello_with([b"a.test", b"b.test"]),
        hello_with([b"a.test"], [b"b.test"]),
        hello_with([b""]),
        hello_with([b"caf\xe9.test"]),
        b"\x16\x03\x01\x00\x00" + in_records(HELLO),
        b"\x14\x03\x03\x00\x01\x01" + in_records(HELLO),
        in_records(HELLO[:50]) + b"\x15\x03\x03\x00\x02\x01\x5a" + in_records(HELLO[50:]),
        in_records(b"\x01\xff\xff\xff" + bytes(MAX_FIRST_BYTES)),
    ],
    ids=range(8),
)
def test_a_hello_that_servers_could_read_differently_is_malformed(records):
    assert classify(records).protocol is Protocol.MALFORMED


def test_an_odd_record_version_hides_no_name():
    assert classify(b"\x16\x00\x00" + in_records(HELLO)[3:]).server_name == "files.test"


@pytest.mark.parametrize(
    "line", [b"GET / HTTP/", b"\r\n\r\n get\t/a b\thttp/", b"M-SEARCH * HTTP/", b"GET /\x00\xff HTTP/", b"GET /\rHTTP/"]
)
def test_whatever_a_lenient_server_takes_for_a_request_line_is_http(line):
    assert {classify(line[:end]).protocol for end in range(len(line))} == {Protocol.PARTIAL_LINE}
    assert classify(line).protocol is Protocol.HTTP


def test_a_request_with_no_version_that_names_a_host_is_http():
    assert classify(b"GET http://decoy.test/\r\n").protocol is Protocol.HTTP


def test_a_first_line_cannot_outlast_the_check():
    assert (
        classify(b"GET /" + b"a" * MAX_FIRST_BYTES).protocol
        is classify(b"\n" * (MAX_FIRST_BYTES + 1)).protocol
        is Protocol.HTTP
    )


@pytest.mark.parametrize(
    "first",
    [b"SSH-2.0-OpenSSH\r\n", b"*1\r\n$4\r\nPING\r\n", b"\x00\x00\x00\x08", b"{", b"OPTIONS rtsp://a/ RTSP/1.0\r\n"],
)
def test_other_protocols_are_told_at_once(first):
    assert classify(first).protocol is Protocol.OTHER


@settings(max_examples=60)
@given(st.dictionaries(st.integers(0, len(HELLO) + 4), st.integers(0, 255), max_size=6))
def test_a_damaged_hello_raises_nothing_and_invents_no_name(damage):
    records = bytes(damage.get(at, byte) for at, byte in enumerate(in_records(HELLO)))
    assert classify(records).server_name.encode() in records
