"""The filter's rules and their renewal. Addresses are only ever compared here; no socket is opened."""

import asyncio
from ipaddress import ip_address
from socket import IPPROTO_TCP as TCP
from socket import IPPROTO_UDP as UDP
from types import SimpleNamespace

import pytest

from airlock.host.layout import SandboxPaths
from airlock.host.network import address_filter, bpf_loader, units
from airlock.host.operations import refilter
from airlock.library.backend import Failure
from airlock.library.policy import HostNetwork, Revision
from airlock.watchdog import jobs
from tests.unit.approvals.helpers import use_folder
from tests.unit.policy.helpers import revision

HOST = HostNetwork(("127.0.0.1", "192.168.1.5"), ("127.0.0.0/8", "192.168.1.0/24"))
GUARD = "airlock-guard@box.service"


def passes(rules, address, port, protocol=TCP, local=False):
    """`local` is whether the packet leaves by the loopback device."""
    for rule in rules:
        matches = ip_address(address) in rule.network if rule.network else local
        if matches and (rule.protocol, rule.port) in ((0, 0), (protocol, port)):
            return rule.passes
    return True


@pytest.fixture(autouse=True)
def resolv_conf(monkeypatch, tmp_path):
    monkeypatch.setattr(address_filter, "RESOLV_CONF", path := tmp_path / "resolv.conf")
    path.write_text("nameserver 127.0.0.53\n")
    return path


def openings(built):
    return {(str(rule.network[0]), rule.protocol, rule.port) for rule in address_filter.rules(built, HOST) if rule.port}


def dns(*addresses):
    return {(address, protocol, 53) for address in addresses for protocol in (TCP, UDP)}


@pytest.mark.parametrize("resolver", ["127.0.0.53", "::1", "192.168.1.5", "169.254.169.254", "fe80::1"])
def test_a_resolver_is_open_for_dns_alone(resolv_conf, resolver):
    resolv_conf.write_text(f"nameserver {resolver}\n")
    rules = address_filter.rules(Revision(), HOST)
    tried = [(port, protocol) for port in (22, 53, 80) for protocol in (TCP, UDP)]
    assert [each for each in tried if passes(rules, resolver, *each)] == [(53, TCP), (53, UDP)]


@pytest.mark.parametrize(
    ("text", "resolvers"),
    [
        (b"", ["127.0.0.1"]),
        (b"nameserver 0.0.0.0\nnameserver ::", ["127.0.0.1", "::1"]),
        (b"nameserver ::ffff:10.0.0.1\nnameserver\tfe80::1%eth0 # router\n", ["10.0.0.1", "fe80::1"]),
        (b"# \xff\n#nameserver 10.0.0.2\nnameserver\n10.0.0.3\nnameserver dead\nnameserver 127.1\r\n", ["127.0.0.1"]),
        (b"nameserver 1..2\nnameserver 10.0.0.1\n", ["10.0.0.1"]),
    ],
)
def test_resolvers_are_read_as_the_c_library_and_the_kernel_take_them(resolv_conf, text, resolvers):
    resolv_conf.write_bytes(text)
    assert openings(Revision()) == dns(*resolvers)


def test_only_the_host_services_that_the_policy_allows_are_open_each_on_its_port():
    services = {"a.host": "0.0.0.0:8001", "b.host": "192.168.1.5:8002", "other.host": "127.0.0.1:8003"}
    built = revision(allow=["a.host:8001", "b.host:8002"], boundary={"host_services": services})
    assert openings(built) == dns("127.0.0.53") | {("127.0.0.1", TCP, 8001), ("192.168.1.5", TCP, 8002)}


def test_a_model_on_the_host_is_open_to_an_agent_outside():
    model = {"host": "ollama.host", "port": 11434, "scheme": "http"}
    guard = {"policy_template": "model_only", "model_endpoint": model, "topology": "outside"}
    built = revision(guard, boundary={"host_services": {"ollama.host": "127.0.0.1:11434"}})
    assert ("127.0.0.1", TCP, 11434) in openings(built)


def test_a_local_proxy_and_dns_servers_are_open_on_their_ports():
    boundary = {"upstream_proxy": {"url": "http://127.0.0.1:3128"}}
    built = revision(network={"dns": {"servers": ["192.168.1.5"]}}, boundary=boundary)
    assert openings(built) == dns("127.0.0.53", "192.168.1.5") | {("127.0.0.1", TCP, 3128)}


def test_an_address_that_the_host_has_just_gained_is_closed_and_its_neighbours_are_not():
    rules = address_filter.rules(Revision(), HOST)
    assert passes(rules, "10.0.0.7", 22) and not passes(rules, "10.0.0.7", 22, local=True)
    assert passes(rules, "192.168.1.254", 137, UDP) and not passes(rules, "192.168.1.255", 137, UDP)


@pytest.fixture
def box(monkeypatch, tmp_path):
    """Its units run. `asked` has what systemd was asked since, and `refused` the verbs that fail."""
    use_folder(monkeypatch, tmp_path)
    box = SimpleNamespace(paths=SandboxPaths("box"), asked=[], refused=(), jobs_started={})
    box.run = lambda network=HOST: units.run(box.paths, Revision(), network, "127.0.0.1", None)
    box.is_old = lambda network: units.has_old_filter(box.paths, address_filter.host_facts(network))

    def systemctl(verb, *_):
        box.asked.append(verb)
        if verb in box.refused:
            raise Failure(verb)
        return ""

    monkeypatch.setattr(units, "DROP_INS", tmp_path)
    monkeypatch.setattr(units, "systemctl", systemctl)
    monkeypatch.setattr(bpf_loader, "is_supported", lambda: True)
    box.run()
    box.asked.clear()
    return box


def test_a_new_resolver_starts_one_job_and_guard_gets_the_new_filter_with_no_restart(box, resolv_conf, monkeypatch):
    async def systemd(*argv):
        started.append(argv[-2:])

    started, before = [], (box.paths.run / "filter").read_text()
    monkeypatch.setattr(jobs, "systemd", systemd)
    asyncio.run(jobs.keep_filter_current(box, address_filter.host_facts(HOST)))
    assert not started
    resolv_conf.write_text("nameserver 127.0.0.1\n")
    for _ in range(2):
        asyncio.run(jobs.keep_filter_current(box, address_filter.host_facts(HOST)))
    assert started == [("refilter", "box")]
    box.run()
    assert box.asked == ["try-reload-or-restart", "start"] and (box.paths.run / "filter").read_text() != before
    assert not box.is_old(HOST)


def test_the_job_follows_a_change_that_comes_while_it_runs(box, resolv_conf, monkeypatch):
    def switch(_revision):
        box.run()
        resolv_conf.write_text("nameserver 10.0.0.2\n")

    monkeypatch.setattr(refilter, "host_network", lambda: HOST)
    instance = SimpleNamespace(paths=box.paths, switch=switch, store=SimpleNamespace(stored_revision=Revision))
    refilter.refilter(instance)
    assert not box.asked
    resolv_conf.write_text("nameserver 10.0.0.1\n")
    refilter.refilter(instance)
    assert box.asked.count("try-reload-or-restart") == 2 and not box.is_old(HOST)


def test_a_new_address_makes_the_filter_old_but_not_that_of_a_new_guests_link(box):
    assert box.is_old(HostNetwork((*HOST.addresses, "10.0.0.7"), HOST.on_link))
    assert not box.is_old(HostNetwork((*HOST.addresses, "fe80::7"), (*HOST.on_link, "fe80::/64")))


def test_a_guard_that_does_not_take_its_filter_is_restarted_and_a_failed_run_is_due_again(box, resolv_conf):
    resolv_conf.unlink()
    box.refused = ("try-reload-or-restart", "try-restart")
    with pytest.raises(Failure, match="try-restart"):
        box.run()
    assert box.is_old(HOST)


def test_a_guard_under_an_earlier_releases_filter_is_restarted_under_this_one(box):
    drop_in, summary = units.DROP_INS / f"{GUARD}.d/sandbox.conf", box.paths.run / "units"
    drop_in.write_text("[Service]\nUser=box\nIPAddressAllow=127.0.0.53/32\nIPAddressDeny=127.0.0.0/8\n")
    summary.write_text(summary.read_text().partition("\n")[0])
    assert box.is_old(HOST) and not units.are_current(box.paths, Revision(), "127.0.0.1", None)
    box.run()
    assert box.asked == ["show", "daemon-reload", "try-restart", "start"]
    assert "IPAddress" not in drop_in.read_text() and "ExecStartPre=+" in drop_in.read_text()
