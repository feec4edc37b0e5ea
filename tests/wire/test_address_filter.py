"""The filter's program in a real kernel. BPF_PROG_TEST_RUN shows it packets, and none is sent."""

import ctypes
import itertools
import socket
import struct
import subprocess
from ipaddress import ip_address, ip_network
from socket import IPPROTO_TCP as TCP
from socket import IPPROTO_UDP as UDP

import pytest

from airlock.host.network import address_filter, bpf_loader
from airlock.host.network.bpf_program import Rule, assemble
from tests.unit.host.test_address_filter import passes
from tests.unit.policy.helpers import revision
from tests.unit.policy.test_boundary import BOUNDARY, HOST, edges

LOOPBACK = 1


@pytest.fixture(scope="module")
def device():
    subprocess.run(["ip", "link", "add", "filtered", "type", "veth"], check=True)
    yield socket.if_nametoindex("filtered")
    subprocess.run(["ip", "link", "delete", "filtered"], check=True)


def frame(address, port, protocol, options=b""):
    to, rest = ip_address(address), options + struct.pack("!HH4x", 40000, port)
    if to.version == 6:
        return struct.pack("!12xHB5xB17x", 0x86DD, 0x60, protocol) + to.packed + rest
    return struct.pack("!12xHB8xB6x", 0x0800, 0x45 + len(options) // 4, protocol) + to.packed + rest


def verdict(program, packet, device):
    data, context = ctypes.create_string_buffer(packet), ctypes.create_string_buffer(struct.pack("40xI", device), 44)
    fields = (56 + 8, ctypes.addressof(data), len(packet), ctypes.addressof(context), 44)
    options = ctypes.create_string_buffer(struct.pack("NP8xI4xP8xI12x8x", *fields))  # struct bpf_test_run_opts
    bpf_loader.call("bpf_prog_test_run_opts", program, options)
    return bool(struct.unpack_from("I", options, 56)[0])


def test_the_kernel_decides_as_the_rules_say(device, monkeypatch, tmp_path):
    monkeypatch.setattr(address_filter, "RESOLV_CONF", tmp_path / "resolv.conf")
    address_filter.RESOLV_CONF.write_text("nameserver 127.0.0.53\nnameserver fe80::1\n")
    built = revision(allow=["a.host:8001"], boundary=BOUNDARY | {"host_services": {"a.host": "[::1]:8001"}})
    rules, seen = address_filter.rules(built, HOST), set()
    addresses = [*map(str, edges()), "127.0.0.53", "127.0.0.54", "fe80::1", "fe80::2", "::1"]
    with bpf_loader.loaded(assemble(rules)) as program:
        for *packet, link in itertools.product(addresses[-5:], (22, 53, 53 << 8, 8001), (TCP, UDP), (LOOPBACK, device)):
            seen.add(passed := verdict(program, frame(*packet), link))
            assert passed == passes(rules, *packet, local=link == LOOPBACK), (packet, link)
        for address in addresses:
            assert verdict(program, frame(address, 443, TCP), device) == passes(rules, address, 443), address
            assert not verdict(program, frame(address, 443, TCP), LOOPBACK), address
    assert seen == {True, False}


def test_ip_options_cannot_pose_as_an_open_port():
    with bpf_loader.loaded(assemble([Rule(True, ip_network("127.0.0.53"), TCP, 53), Rule(False)])) as program:
        assert verdict(program, frame("127.0.0.53", 53, TCP), LOOPBACK)
        assert not verdict(program, frame("127.0.0.53", 22, TCP, options=b"\x01\x00\x00\x35"), LOOPBACK)


def test_a_boundary_of_thousands_of_ranges_fits(device):
    rules = [Rule(False, ip_network(f"2001:db8:{number:x}::/48")) for number in range(2500)]
    with bpf_loader.loaded(assemble(rules)) as program:
        assert not verdict(program, frame("2001:db8:9c3::1", 443, TCP), device)
        assert verdict(program, frame("2001:db8:9c4::1", 443, TCP), device)
