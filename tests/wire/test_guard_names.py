"""The resolver, and the look-ups and dials that follow an allowed name."""

import itertools
import socket
import time
from ipaddress import ip_address, ip_network

import dns.message
import dns.query
import dns.rcode
import pytest

from airlock.guard.io.lookup import FRESH_SECONDS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from tests.wire.guard import connect, read_all
from tests.wire.world import DEADLINE, DECOY, GATE, LAN, ORIGIN, ORIGIN6, OTHER_NAME_SERVER, OTHER_ORIGIN, Site


def question(name, kind="A", send=dns.query.udp, server=GATE):
    return send(dns.message.make_query(name, kind, use_edns=True), server, timeout=DEADLINE)


def address_of(name):
    return question(name).answer[0][0].address


@pytest.mark.parametrize("send", [dns.query.udp, dns.query.tcp])
def test_an_allowed_name_gets_a_synthetic_address_and_no_question_is_forwarded(guard, world, send):
    guard.configure(allow=["files.test", "*.cdn.test"])
    for name in ("files.test", "FILES.test", "a.b.cdn.test"):
        answer = question(name, send=send, server=OTHER_NAME_SERVER).answer[0]
        assert answer.name.to_text() == f"{name}."
        assert ip_address(answer[0].address) in ip_network("28.161.0.0/16")
    for kind in ("AAAA", "TXT", "HTTPS"):
        response = question("files.test", kind, send)
        assert (response.rcode(), response.answer) == (dns.rcode.NOERROR, [])
    for name in ("decoy.test", "sub.files.test", r"files\.test", r"x\.cdn.test"):
        assert question(name, send=send).rcode() == dns.rcode.NXDOMAIN
    assert world.dns.asked == []
    guard.event(kind="dns", verdict="deny", host="decoy.test", reason="host_not_allowed")


def test_what_is_not_a_query_is_ignored(guard):
    guard.configure(allow=["files.test"])
    reply = dns.message.make_response(dns.message.make_query("files.test", "A")).to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(DEADLINE)
        for wire in (b"", b"x", reply, bytes(5) + b"\x01" + bytes(6) + b"\xc0\x0c", b"\xff" * 2000):
            sock.sendto(wire, (GATE, 53))
        sock.sendto((query := dns.message.make_query("files.test", "A")).to_wire(), (GATE, 53))
        assert query.is_response(dns.message.from_wire(sock.recv(512)))


def test_an_answer_is_not_remembered_past_its_policy(guard):
    guard.configure(allow=["files.test"])
    assert address_of("files.test") == address_of("files.test")
    guard.configure(allow=["other.test"])
    assert question("files.test").rcode() == dns.rcode.NXDOMAIN


def test_addresses_survive_a_crash(guard, world):
    world.site("b.cdn.test")
    guard.configure(allow=["*.cdn.test"])
    first, second = address_of("a.cdn.test"), address_of("b.cdn.test")
    guard.start()
    guard.configure(allow=["*.cdn.test"])
    assert guard.fetch(f"http://{second}/", headers={"Host": "b.cdn.test"}).status == 200
    assert address_of("c.cdn.test") not in (first, second)
    assert address_of("a.cdn.test") == first


def test_a_new_range_ends_no_connection_and_the_old_addresses_still_lead_to_their_names(guard, world):
    world.serve("echo.test", 7, lambda sock: sock.sendall(sock.recv(4)) or sock.sendall(sock.recv(4)))
    guard.start(fresh=True)
    guard.configure(allow=["echo.test"], boundary={"names_cidr": "28.161.7.0/24"})
    cached = address_of("echo.test")
    with connect(cached, 7) as held:
        held.sendall(b"once")
        assert held.recv(4) == b"once"
        guard.configure(allow=["echo.test"], boundary={"names_cidr": "28.161.8.0/24"})
        held.sendall(b"more")
        assert held.recv(4) == b"more"
    assert (cached, address_of("echo.test")) == ("28.161.7.3", "28.161.8.3")
    with connect(cached, 7) as again:
        again.sendall(b"anew")
        assert again.recv(4) == b"anew"
    guard.configure(allow=["other.test"], boundary={"names_cidr": "28.161.8.0/24"})
    with pytest.raises(ConnectionResetError):
        connect(cached, 7).recv(1)
    guard.event(verdict="deny", host="echo.test", reason="host_not_allowed")
    guard.start(fresh=True)


def test_a_full_table_moves_no_address_and_locks_out_no_name(guard, world):
    world.site("late.cdn.test")
    world.serve("listed.test", 25, lambda sock: sock.sendall(b"220 listed"))
    guard.start(fresh=True)
    guard.configure(allow=["*.cdn.test", "listed.test"], boundary={"names_cidr": "28.161.0.0/24"})
    early = address_of("early.cdn.test")
    flood = [address_of(f"{number}.cdn.test") for number in range(300)]
    assert early == address_of("early.cdn.test") and early not in flood
    assert read_all(connect("listed.test", 25)) == b"220 listed"
    assert address_of("late.cdn.test") == flood[-1] == flood[-2]
    assert guard.fetch("https://late.cdn.test/").status == guard.fetch("http://late.cdn.test/").status == 200
    assert guard.fetch("http://late.cdn.test/", headers={"Host": "decoy.test"}).status == 403
    with pytest.raises(ConnectionResetError), connect("late.cdn.test", 22) as sock:
        sock.sendall(b"SSH-2.0-client\r\n")
        sock.recv(1)
    guard.event(reason="names_full")
    guard.start(fresh=True)


def test_an_address_that_was_given_to_no_name_leads_nowhere(guard):
    guard.configure(allow=["files.test"])
    with pytest.raises(ConnectionResetError):
        connect("28.161.200.1", 443).recv(1)
    guard.event(reason="unknown_address", host="28.161.200.1")


def test_a_name_whose_address_keeps_changing_always_works(guard, world):
    world.site("moving.test"), world.site("moving.test", OTHER_ORIGIN)
    addresses = itertools.cycle([[ORIGIN], [ORIGIN], [OTHER_ORIGIN], [OTHER_ORIGIN]])
    world.dns.records["moving.test"] = lambda: next(addresses)
    guard.configure(allow=["moving.test"])
    assert [guard.fetch("http://moving.test/").status for _ in range(100)] == [200] * 100


def test_a_name_that_has_just_left_a_dead_address_is_found_at_its_new_one(guard, world):
    site = Site()
    old = world.serve("moved.test", 80, site)
    guard.configure(allow=["moved.test"])
    assert guard.fetch("http://moved.test/").status == 200
    old.close()
    world.serve("moved.test", 80, site, OTHER_ORIGIN)
    assert guard.fetch("http://moved.test/").status == 200


def test_a_chain_of_aliases_needs_only_its_first_name_and_a_neighbour_stays_denied(guard, world):
    site = world.site("end.test")
    world.dns.records |= {"start.test": "one.test", "one.test": "two.test", "two.test": "end.test"}
    guard.configure(allow=["start.test"])
    assert guard.fetch("http://start.test/").status == 200
    with pytest.raises(socket.gaierror):
        guard.fetch("http://end.test/")
    assert guard.fetch(f"http://{ORIGIN}/", headers={"Host": "end.test"}).status == 403
    assert len(site.seen) == 1


def test_a_name_that_resolves_into_a_blocked_range_is_refused_with_the_address_and_the_range(guard, world):
    decoy = world.site("rebound.test", DECOY)
    guard.configure(allow=["rebound.test"], boundary={"blocked_cidrs": ["203.0.113.64/28"]})
    response = guard.fetch("http://rebound.test/")
    assert response.status == 403 and DECOY.encode() in response.body and b"203.0.113.64/28" in response.body
    with pytest.raises(OSError):
        guard.fetch("https://rebound.test/")
    guard.event(kind="connect", reason="blocked_address", address=DECOY)
    assert [server.connections for server in decoy.servers] == [0, 0]


def test_only_the_addresses_that_pass_are_dialled(guard, world):
    decoy, site = world.site("mixed.test", DECOY), world.site("mixed.test")
    world.dns.records["mixed.test"] = [DECOY, LAN, ORIGIN]
    guard.configure(allow=["mixed.test"], host_network=HostNetwork(addresses=(DECOY,)))
    assert guard.fetch("http://mixed.test/").status == 200
    assert (len(site.seen), decoy.servers[0].connections) == (1, 0)


def test_a_private_address_needs_the_boundarys_word(guard, world):
    site = world.site("wiki.test", LAN)
    guard.configure(allow=["wiki.test"])
    assert guard.fetch("http://wiki.test/").status == 403 and not site.seen
    guard.configure(allow=["wiki.test"], boundary={"private_hosts": {"wiki.test": ["10.9.0.0/24"]}})
    assert guard.fetch("http://wiki.test/").status == 200


@pytest.mark.parametrize("alive", [ORIGIN, ORIGIN6])
def test_either_family_serves_when_the_other_does_not_answer(guard, world, alive):
    world.site("dual.test", alive)
    world.dns.records["dual.test"] = [ORIGIN6, ORIGIN]
    guard.configure(allow=["dual.test"])
    assert guard.fetch("https://dual.test/").status == 200
    guard.event(kind="connect", verdict="allow", address=alive)


@pytest.mark.parametrize(("address", "entry"), [(ORIGIN, ORIGIN), (ORIGIN6, f"[{ORIGIN6}]")])
def test_an_address_entry_opens_only_its_ports(guard, world, address, entry):
    site = world.site("unused.test", address)
    guard.configure(allow=[f"{entry}:80"])
    assert guard.fetch(f"http://{entry}/").status == 200
    with pytest.raises(OSError):
        guard.fetch(f"https://{entry}/")
    assert [server.connections for server in site.servers] == [1, 0]


def test_the_hosts_search_domains_are_not_tried(guard, world):
    decoy = world.site("gone.test.corp.test")
    guard.configure(allow=["gone.test"])
    assert guard.fetch("http://gone.test/").status == 502
    assert set(world.dns.asked) == {"gone.test"} and not decoy.seen
    guard.event(verdict="error", reason="resolve_failed")


def test_the_sandboxs_own_name_servers_replace_the_hosts(guard, world):
    world.site("split.test", OTHER_ORIGIN)
    own = world.name_server(OTHER_NAME_SERVER)
    own.records = {"split.test": "inner.test", "inner.test": [OTHER_ORIGIN]}
    guard.configure(allow=["split.test"], network={"dns": {"servers": [OTHER_NAME_SERVER]}})
    assert guard.fetch("https://split.test/").status == 200
    assert own.asked and not world.dns.asked


def test_a_change_of_address_is_followed(guard, world):
    old, new = world.site("changed.test"), world.site("changed.test", OTHER_ORIGIN)
    guard.configure(allow=["changed.test"])
    for address in (ORIGIN, OTHER_ORIGIN):
        world.dns.records["changed.test"] = [address]
        guard.fetch("http://changed.test/")
        time.sleep(FRESH_SECONDS + 0.2)
    assert (len(old.seen), len(new.seen)) == (1, 1)
