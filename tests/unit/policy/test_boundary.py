"""Addresses are only ever put to the Decider here; no socket is opened."""

import datetime
from dataclasses import replace
from ipaddress import ip_network

import netaddr
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from airlock.host.network import address_filter
from airlock.library.policy import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork, read_boundary
from tests.unit.host.test_address_filter import passes
from tests.unit.policy.helpers import decider, problems, revision

HOST = HostNetwork(("93.184.216.10", "2606:2800::10"), ("93.184.216.0/24", "2606:2800::/64"))
BOUNDARY = {"blocked_cidrs": ["9.9.9.0/24"], "public_cidrs": ["203.0.113.0/25", "198.18.0.0/15", "127.0.0.0/8"]}


def ranges(text):
    return netaddr.IPSet(text.split())


# The same boundary, worked out with netaddr's set arithmetic.
NEVER = ranges(
    "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255 100.100.100.200 168.63.129.16"
    " 198.18.0.0/30 28.161.0.0/16 9.9.9.0/24 93.184.216.10 2606:2800::10 fd00:ec2::/32"
)
RESERVED = ranges(
    "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.51.100.0/24 203.0.113.128/25 240.0.0.0/4"
    " 2001::/23 2001:db8::/32 3fff::/20"
) | (ranges("::/0") - ranges("2000::/3 fc00::/7"))
BLOCKED = NEVER | RESERVED
PRIVATE = ranges("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7") | netaddr.IPSet(HOST.on_link)


def edges():
    for network in [*NEVER.iter_cidrs(), *RESERVED.iter_cidrs(), *PRIVATE.iter_cidrs()]:
        for value in (network.first - 1, network.first, network.last, network.last + 1):
            if 0 <= value < 2 ** (32 if network.version == 4 else 128):
                yield netaddr.IPAddress(value, network.version)


def expected(address):
    if address in BLOCKED:
        return Reason.BLOCKED_ADDRESS
    return Reason.PRIVATE_ADDRESS if address in PRIVATE else Reason.ALLOWED


def test_both_sides_of_every_edge_agree_with_netaddr():
    guard = decider(allow=["a.example"], boundary=BOUNDARY, host_network=HOST)
    answers = {address: guard.dial("a.example", 443, str(address)).reason for address in edges()}
    assert answers == {address: expected(address) for address in answers}
    assert len(set(answers.values())) == 3


@pytest.mark.parametrize("form", ["::ffff:{0}", "64:ff9b::{0}", "2002:{1:x}:{2:x}::1", "2a00::5efe:{0}"])
def test_an_embedded_ipv4_address_is_judged_as_itself(form):
    guard = decider(allow=["a.example"], boundary=BOUNDARY, host_network=HOST)
    for address in (address for address in edges() if address.version == 4):
        embedded = form.format(address, *divmod(int(address), 65536))
        assert guard.dial("a.example", 443, embedded).reason is expected(address), embedded


def test_the_address_filter_denies_exactly_what_is_blocked():
    rules = address_filter.rules(revision(boundary=BOUNDARY), HOST)
    dropped = BLOCKED | ranges("93.184.216.255")  # the link's broadcast address
    assert all(passes(rules, str(address), 443) == (address not in dropped) for address in edges())


def test_a_denial_names_the_address_and_the_range():
    decision = decider(allow=["a.example"]).dial("a.example", 443, "192.0.2.66")
    assert decision.rule == "a.example resolves to 192.0.2.66, in 192.0.2.0/24 (documentation)"


def test_allowing_the_lan_opens_private_addresses_of_allowed_names_and_nothing_else():
    guard = decider(allow=["a.example"], network={"denyLAN": False}, host_network=HOST)
    assert guard.dial("a.example", 443, "10.0.0.1").allowed
    assert not guard.connect("10.0.0.1", 443).allowed
    for address in ("127.0.0.1", "169.254.169.254", "93.184.216.10", "fe80::1%eth0"):
        assert guard.dial("a.example", 443, address).reason is Reason.BLOCKED_ADDRESS


def test_a_private_address_with_ports_is_reachable_only_as_that_address():
    guard = decider(allow=["10.0.0.5:5432", "a.example"])
    assert guard.connect("10.0.0.5", 5432).allowed
    assert guard.connect("10.0.0.5", 22).reason is Reason.PORT_NOT_ALLOWED
    assert guard.dial("a.example", 5432, "10.0.0.5").reason is Reason.PRIVATE_ADDRESS


def test_a_private_host_may_resolve_only_into_its_ranges():
    boundary = {"private_hosts": {"*.corp.example": ["10.1.0.0/24", "127.0.0.0/8"]}}
    guard = decider(allow=["git.corp.example", "a.example"], boundary=boundary)
    assert guard.dial("git.corp.example", 443, "10.1.0.9").allowed
    assert not guard.dial("git.corp.example", 443, "10.2.0.9").allowed
    assert not guard.dial("git.corp.example", 443, "127.0.0.1").allowed
    assert not guard.dial("a.example", 443, "10.1.0.9").allowed
    assert not guard.connect("wiki.corp.example", 443).allowed


def test_a_host_service_is_one_port_for_those_who_name_it():
    boundary = {"host_services": {"llm.host": "127.0.0.1:11434", "db.host": "127.0.0.1:5432"}}
    guard = decider(allow=["llm.host"], boundary=boundary, opened=1.0)
    assert str(guard.connect("llm.host", 11434).service) == "127.0.0.1:11434"
    assert not guard.connect("llm.host", 22).allowed
    assert not guard.dial("llm.host", 11434, "127.0.0.2").allowed
    assert not guard.connect("db.host", 5432).allowed


def test_all_but_no_proxy_and_host_services_goes_through_the_proxy():
    proxy = {"url": "http://proxy.example:3128", "no_proxy": [".corp.example", "10.0.0.0/8"]}
    names = ["a.example", "git.corp.example", "10.0.0.1", "8.8.8.8", "llm.host"]
    boundary = {"upstream_proxy": proxy, "host_services": {"llm.host": "127.0.0.1:80"}}
    guard = decider(allow=[f"{name}:80" for name in names], boundary=boundary)
    assert [name for name in names if guard.connect(name, 80).proxied] == ["a.example", "8.8.8.8"]


def test_an_open_sandbox_stays_inside_the_boundary():
    boundary = {"blocked_hosts": ["bad.a.example"], "allowed_hosts": ["*.a.example:443", "10.0.0.1"]}
    guard = decider(boundary=boundary, network={"denyLAN": False}, opened=1.0)
    assert guard.dial("ok.a.example", 443, "8.8.8.8").reason is Reason.OPENED
    assert guard.dial("ok.a.example", 443, "10.0.0.1").reason is Reason.PRIVATE_ADDRESS
    assert guard.connect("10.0.0.1", 443).reason is Reason.PRIVATE_ADDRESS
    assert guard.resolve("bad.a.example").reason is Reason.BLOCKED_HOST
    assert guard.resolve("b.example").reason is Reason.OUTSIDE_ALLOWED_HOSTS
    assert guard.connect("ok.a.example", 80).reason is Reason.OUTSIDE_ALLOWED_HOSTS


def test_a_limit_left_out_takes_the_ceiling():
    ceilings = {"bytes_out": "1KiB", "requests_per_minute": 10, "dns_queries_per_minute": 9000}
    limits = revision(boundary={"limits": ceilings}).limits
    assert (limits.bytes_out, limits.requests_per_minute, limits.dns_queries_per_minute) == (1024, 10, 6000)
    assert limits.bytes_in is None


def test_the_synthetic_range_looks_public_and_no_setting_lets_guard_dial_it():
    cidr = revision().boundary.names_cidr
    assert ip_network(cidr).is_global
    proxy = {"upstream_proxy": {"url": "http://proxy.example:3128"}}
    for boundary in ({}, {"public_cidrs": ["28.0.0.0/8"]}, proxy):
        guard = Decider(replace(revision(allow=["a.example"], boundary=boundary), opened=1), HOST)
        assert guard.dial("a.example", 443, "28.162.0.3").allowed and guard.connect("28.162.0.3", 443).allowed
        for address in ("28.161.0.3", "::ffff:28.161.0.3"):
            assert guard.dial("a.example", 443, address).reason is Reason.BLOCKED_ADDRESS
            assert guard.connect(address, 443).reason is Reason.BLOCKED_ADDRESS
        assert not passes(address_filter.rules(guard.revision, HOST), "28.161.0.3", 443)


def test_moved_ranges_move_the_link_and_are_blocked():
    guard = decider(allow=["a.example"], boundary={"link_cidr": "8.8.4.0/30", "names_cidr": "8.9.0.0/16"})
    assert guard.revision.link.gate == "8.8.4.1"
    assert "synthetic" in guard.dial("a.example", 443, "8.9.0.1").rule


@pytest.fixture
def certificate():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Example CA")
    day = datetime.datetime(2026, 1, 1)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def test_a_ca_bundle_is_the_same_from_a_windows_file_as_inline(certificate, tmp_path):
    (tmp_path / "ca.pem").write_bytes(("\ufeff# Example\n" + certificate).replace("\n", "\r\n").encode())
    assert revision(boundary={"ca_bundle": str(tmp_path / "ca.pem")}).boundary.ca_bundle == certificate
    assert revision(boundary={"ca_bundle": certificate}).boundary.ca_bundle == certificate
    assert "whole" in problems(read_boundary, {"ca_bundle": certificate + certificate[:200]})["ca_bundle"]


@pytest.mark.parametrize(
    ("boundary", "field", "words"),
    [
        ({"blocked_cidr": []}, "blocked_cidr", "did you mean blocked_cidrs"),
        ({"blocked_cidrs": ["10.0.0.1/8"]}, "blocked_cidrs[0]", "10.0.0.0/8"),
        ({"blocked_hosts": ["10.0.0.1"]}, "blocked_hosts[0]", "blocked_cidrs"),
        ({"host_services": {"a.host": "localhost:80"}}, "host_services.a.host", "an address and one port"),
        ({"host_services": {"*.a.host": "127.0.0.1:80"}}, "host_services.*.a.host", "one name"),
        ({"upstream_proxy": {"url": "http://me:hunter2@p.example"}}, "upstream_proxy.url", "guard_secrets"),
        ({"upstream_proxy": {"url": "https://p.example"}}, "upstream_proxy.url", "http://HOST:PORT"),
        ({"ca_bundle": "/no/such.pem"}, "ca_bundle", "no such file"),
        ({"ca_bundle": "-----BEGIN PRIVATE KEY-----"}, "ca_bundle", "private key"),
        ({"image_signers": ["alice"]}, "image_signers[0]", "public key"),
        ({"names_cidr": "198.18.0.0/16"}, "names_cidr", "overlaps"),
        ({"link_cidr": "127.0.0.0/30"}, "link_cidr", "cannot route"),
    ],
)
def test_a_mistake_in_the_boundary_is_named(boundary, field, words):
    message = problems(read_boundary, boundary)[field]
    assert words in message
    assert "hunter2" not in message
