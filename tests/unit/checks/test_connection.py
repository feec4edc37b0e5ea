"""Look-ups, first bytes and addresses: all that is decided before HTTP, or instead of it."""

import pytest

from airlock.guard.checks import connection
from airlock.guard.checks.connection import Decrypted, Handling, SpeaksHttp, Tunnel
from airlock.guard.counters import Counters
from airlock.guard.flow import Flow
from airlock.guard.inspectors.first_bytes import classify
from airlock.guard.messages import Destination, Request
from airlock.guard.refusal import Refusal
from airlock.library.policy import Reason
from tests.unit.checks.scripts import CANARY, TOOLS, config
from tests.unit.guard.helpers import client_hello, in_records
from tests.unit.policy.helpers import INTERCEPT

ALLOW = ["*.open.test:443", "8.8.8.8:443"]
CONFIG = config(allow=ALLOW, boundary={"blocked_hosts": ["paste.test"]})
OPEN = Destination("open.test", 443)


def hello(name):
    return in_records(client_hello(name))


def outcome(check, *arguments):
    try:
        return check(*arguments)
    except Refusal as refusal:
        return refusal.reason


def flow(kind, to, *more):
    return kind(CONFIG, Counters(CONFIG.revision.limits), to, *more)


@pytest.mark.parametrize(
    ("host", "data", "result"),
    [
        ("open.test", hello("open.test"), Handling.TUNNEL),
        ("open.test", b"\x00anything", Handling.TUNNEL),
        ("open.test", b"", Handling.TUNNEL),
        ("open.test", hello("other.test"), "name_mismatch"),
        ("open.test", b"\x16\x03\x01\x00\x01\x02", "name_mismatch"),
        ("open.test", hello("trap.test"), "canary_hostname"),
        (TOOLS, hello(TOOLS), Handling.DECRYPT),
        (TOOLS, b"\x00anything", "not_tls_or_http"),
        (TOOLS, b"", Handling.CLOSE),
        ("guard.internal", hello("guard.internal"), "not_visible"),
        ("8.8.8.8", hello("other.test"), Handling.TUNNEL),
        ("8.8.8.8", hello(TOOLS), "name_mismatch"),
        ("8.8.8.8", hello("paste.test"), "blocked_host"),
        ("denied.test", hello("denied.test"), "host_not_allowed"),
        ("denied.test", b"\x00" + CANARY, "canary_file"),
        ("trap.test", hello("trap.test"), "canary_hostname"),
        (f"{CANARY.decode()}.open.test", b"", "canary_file"),
    ],
    ids=range(17),
)
def test_a_connection_is_refused_tunnelled_or_decrypted(host, data, result):
    assert outcome(connection.choose, CONFIG, Destination(host, 443), classify(data), data) == result


def test_a_canary_counts_in_a_look_up_that_would_get_no_answer():
    def cut(_):
        raise Refusal(Reason.CUT)

    names = ("open.test", "trap.test", f"{CANARY.decode()}.open.test")
    assert [outcome(connection.check_lookup, CONFIG, name, cut) for name in names] == [
        *("cut", "canary_hostname", "canary_file")
    ]
    assert connection.check_lookup(CONFIG, "open.test", lambda _: None).allowed
    assert outcome(connection.check_lookup, CONFIG, "denied.test", lambda _: None) == "host_not_allowed"


def test_the_shared_address_and_the_proxy_go_by_the_name_that_the_client_gives():
    said = (hello("Open.Test"), b"\x00anything")
    assert [outcome(connection.shared_host, classify(data)) for data in said] == ["open.test", "names_full"]
    heads = [Request("CONNECT", target, "", (), None) for target in ("open.test", "open.test:0", CANARY.decode())]
    assert [outcome(connection.check_connect_request, CONFIG, head) for head in heads] == [
        *(OPEN, "bad_request", "canary_file")
    ]


def test_only_addresses_that_pass_the_boundary_are_dialled():
    found = ["169.254.169.254", "8.8.4.4", "10.0.0.1"]
    assert connection.check_addresses(flow(Flow, OPEN), found) == ["8.8.4.4"]
    assert outcome(connection.check_addresses, flow(Flow, OPEN), found[::2]) == "blocked_address"


def test_a_late_client_hello_goes_on_only_when_it_is_whole_and_names_the_host():
    good, bad = (flow(Tunnel, OPEN, classify(b"")) for _ in range(2))
    data = hello("open.test")
    assert (good.check(data[:20]), good.needs_checks) == (b"", True)
    assert (good.check(data[20:]), good.needs_checks) == (data, False)
    assert outcome(bad.check, hello("other.test")) == "name_mismatch"


def test_a_late_request_leaves_its_tunnel_and_other_text_is_searched():
    request, text = (flow(Tunnel, OPEN, classify(b"")) for _ in range(2))
    assert request.check(b"GET / ") == b"GET / "
    with pytest.raises(SpeaksHttp) as late:
        request.check(b"HTTP/1.1\r\n")
    assert late.value.args == (b"GET / HTTP/1.1\r\n",)
    assert (text.check(b"\x00" + CANARY[:5]), text.needs_checks) == (b"\x00" + CANARY[:5], True)
    assert outcome(text.check, CANARY[5:]) == "canary_file"


def test_a_new_config_ends_a_connection_that_it_would_carry_otherwise():
    def under(changed):
        flows = flow(Tunnel, OPEN, classify(hello("open.test"))), flow(Decrypted, Destination(TOOLS, 443))
        return [outcome(each.reconfigure, changed) for each in flows]

    assert under(config(allow=ALLOW)) == [None, None]
    assert under(config()) == ["host_not_allowed", None]
    swapped = config(allow=ALLOW, credentials=None, l7=INTERCEPT | {"http": [{"host": "open.test"}]})
    assert under(swapped) == ["policy_changed"] * 2
