"""A tunnel to a name's port 443 must give that name, or a shared front end would serve any of its sites."""

import pytest

from airlock.guard.checks import connection
from airlock.guard.checks.connection import Handling, Tunnel
from airlock.guard.counters import Counters
from airlock.guard.inspectors.first_bytes import classify
from airlock.guard.messages import Destination
from airlock.guard.refusal import Refusal
from tests.unit.checks.scripts import TOOLS, config
from tests.unit.guard.helpers import client_hello, in_records

CONFIG = config(allow=["open.test", "8.8.8.8:443"])
# RFC 5246, appendix E.2: a hello in SSL 2's format, with one cipher suite and a challenge.
SSL2_HELLO = b"\x80\x1c\x01\x03\x03\x00\x03\x00\x00\x00\x10\x00\x00\x2f" + bytes(16)
NAMELESS = pytest.mark.parametrize("hello", [in_records(client_hello(None)), SSL2_HELLO], ids=["tls", "ssl2"])


def choose(host, port, data):
    return connection.choose(CONFIG, Destination(host, port), classify(data), data)


@NAMELESS
def test_a_hello_with_no_name_is_refused_on_port_443(hello):
    assert choose("open.test", 443, in_records(client_hello("open.test"))) is Handling.TUNNEL
    with pytest.raises(Refusal) as refused:
        choose("open.test", 443, hello)
    assert refused.value.reason == "name_mismatch"


@NAMELESS
def test_none_of_it_leaves_when_it_comes_late_and_byte_by_byte(hello):
    tunnel = Tunnel(CONFIG, Counters(CONFIG.revision.limits), Destination("open.test", 443), classify(b""))
    passed = []
    with pytest.raises(Refusal):
        passed.extend(tunnel.check(bytes([byte])) for byte in hello)
    assert passed and not any(passed)


@NAMELESS
def test_another_port_an_address_and_a_decrypted_host_need_no_name(hello):
    assert choose("open.test", 6379, hello) is choose("8.8.8.8", 443, hello) is Handling.TUNNEL
    assert choose(TOOLS, 443, hello) is Handling.DECRYPT


@pytest.mark.parametrize("data", [b"SSH-2.0-client\r\n", b"\x80\x00\x00\x28rpc", b"\xff\xfd\x01"])
def test_other_protocols_still_pass_on_port_443(data):
    assert choose("open.test", 443, data) is Handling.TUNNEL and not classify(data).partial
