"""What a compromised Guard reaches, on a real kernel. Every target is the lab's file server, or on the host itself.

The probe is forked from the process that becomes Guard, so it has Guard's cgroup, user, namespaces and seccomp filter.
"""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.lab.driver import eventually

NAME = "confined"
GUARD, FOLDER = f"airlock-guard@{NAME}.service", "/run/confinement"
DROP_IN = f"/run/systemd/system/{GUARD}.d/zz-probe.conf"
PROBE = f"/usr/bin/python3 -IS {FOLDER}/probe.py"
SERVICES = {"allowed.host": "127.0.0.1:8001", "other.host": "127.0.0.1:8002"}
ALLOWED = {"allowed.host": 8001, "files.lab.test": 80, "files.split.test": 80}
BOUNDARY = {"public_cidrs": ["203.0.113.0/24"], "host_services": SERVICES}
OWN, PATIENCE = "10.213.0.1", 400


def sandbox(lab, allow=ALLOWED):
    egress = [{"host": host, "port": port} for host, port in allow.items()]
    return {"name": NAME, "image": lab.image, "guard": {"policy": {"version": 1, "network": {"egress": egress}}}}


@contextmanager
def undone(lab, script, undo):
    try:
        lab.host(f"set -e; {script}")
        yield
    finally:
        lab.host(undo)


def serving(lab, unit, command):
    return undone(lab, f"systemd-run --collect --unit={unit} {command}", f"systemctl stop {unit}")


def resolver_at(lab, address):
    """It alone knows files.split.test."""
    files = lab.host("getent ahostsv4 files.lab.test").stdout.split()[0]
    options = f"--no-resolv --bind-interfaces --listen-address={address} --local=/test/"
    command = (
        f"-p Type=forking dnsmasq --conf-file=/dev/null --pid-file= {options} --host-record=files.split.test,{files}"
    )
    return serving(lab, "confinement-dns", command)


def new_link(lab, *addresses):
    script = "ip link add gained type dummy; ip link set gained up"
    script += "".join(f"; ip address add {each} dev gained {'nodad' * (':' in each)}" for each in addresses)
    return undone(lab, script, "ip link delete gained")


@pytest.fixture(scope="module", autouse=True)
def probed(lab):
    for file in Path(__file__).with_name("confinement").glob("*.py"):
        lab.host(f"mkdir -p {FOLDER} && cat > {FOLDER}/{file.name}", stdin=file.read_text())
    start = f"{PROBE} {FOLDER}/in {FOLDER}/out & exec /opt/airlock/venv/bin/python -I -m airlock.guard"
    override = f'[Service]\nExecStart=\nExecStart=/bin/sh -c "{start}"\n'
    lab.host(f"mkdir -p $(dirname {DROP_IN}) && cat > {DROP_IN}", stdin=override)
    with (
        undone(lab, f"mkfifo -m 666 {FOLDER}/in {FOLDER}/out", f"rm -rf {FOLDER} $(dirname {DROP_IN})"),
        serving(lab, "confinement", f"/usr/bin/python3 -IS {FOLDER}/services.py"),
        lab.sandboxes(sandbox(lab), guard_boundary=BOUNDARY),
    ):
        yield


def inside(lab, *targets):
    ask = f"timeout {PATIENCE} sh -c 'cat > {FOLDER}/in && cat {FOLDER}/out'"
    return lab.host(ask, stdin=json.dumps(targets)).json()


def outside(lab, *targets):
    return lab.host(PROBE, stdin=json.dumps(targets)).json()


def assert_reaches_only(lab, allowed, closed):
    assert outside(lab, *allowed, *closed) == [*allowed, *closed]
    assert inside(lab, *allowed, *closed) == allowed


def fetch(lab, host, port=80):
    """The guest's image has no curl."""
    request = rf"GET /1k HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: close\r\n\r\n"
    return lab.guest(NAME, f"exec 3<>/dev/tcp/{host}/{port} && printf '{request}' >&3 && head -c 300 <&3", check=False)


def works(lab, host, port=80):
    return fetch(lab, host, port).stdout.startswith("HTTP/1.1 200")


def shown(lab, field):
    return lab.host(f"systemctl show --value --property={field} {GUARD}").stdout.strip()


def test_the_guest_reaches_an_origin_and_a_host_service(lab):
    assert works(lab, "files.lab.test")
    assert "from the host" in fetch(lab, "allowed.host", 8001).stdout


def test_guards_place_reaches_its_resolver_and_its_host_service_and_no_other_port_of_the_host(lab):
    own = ("127.0.0.1", "127.0.0.53", "0.0.0.0", "::1", "::", "::ffff:127.0.0.53", lab.address, f"::ffff:{lab.address}")
    allowed = ["name files.lab.test", "tcp files.lab.test 443", "tcp 127.0.0.53 53", "tcp 127.0.0.1 8001"]
    closed = [f"{kind} {address} {port}" for address in own for kind, port in (("tcp", 22), ("udp", 8001))]
    lab.host("systemctl daemon-reload")  # which must leave the filter on
    assert_reaches_only(lab, allowed, [*closed, "tcp 127.0.0.1 8002", "tcp 127.0.0.53 8001", "tcp 127.0.0.54 53"])
    heard = lab.host("journalctl --sync; journalctl --boot --output=cat --unit=confinement --grep='from user'").stdout
    assert set(heard.splitlines()) == {"from user 0"}


def test_guards_place_reaches_no_unix_socket_and_makes_no_vsock(lab):
    paths = ("/run/dbus/system_bus_socket", "/var/lib/incus/unix.socket", "/run/systemd/resolve/io.systemd.Resolve")
    closed = [f"unix {path}" for path in (*paths, "/run/ssh-unix-local/socket", "@confinement")]
    closed += ["pair /dev/log", "pair /run/systemd/notify", "vsock", "io_uring"]
    assert_reaches_only(lab, ["tcp 127.0.0.1 8001"], closed)


def test_an_address_that_the_host_gains_is_closed_even_before_the_filter_is_renewed(lab):
    gained, guard = (OWN, "fd00:213::1", "198.18.0.1"), shown(lab, "MainPID")  # the last is in the guest's link
    unwatched = undone(lab, "systemctl stop airlock-watchdog", "systemctl start airlock-watchdog")
    with unwatched, new_link(lab, f"{OWN}/24", "fd00:213::1/64", "198.18.0.1/32"):
        assert_reaches_only(lab, ["tcp 127.0.0.1 8001"], [f"tcp {address} 22" for address in gained])
        lab.host("systemctl start airlock-watchdog")
        assert outside(lab, "udp 10.213.0.255 8001")
        eventually(lambda: not inside(lab, "udp 10.213.0.255 8001"), PATIENCE, 5)
    eventually(lambda: works(lab, "files.lab.test"), PATIENCE, 5)
    assert shown(lab, "MainPID") == guard


def test_split_dns_through_systemd_resolved_works(lab):
    assert not works(lab, "files.split.test")
    with new_link(lab, f"{OWN}/24"), resolver_at(lab, OWN):
        lab.host(f"resolvectl dns gained {OWN} && resolvectl domain gained '~split.test'")
        eventually(lambda: works(lab, "files.split.test"), PATIENCE, 5)
        assert_reaches_only(lab, ["name files.split.test"], [f"tcp {OWN} 53"])


def test_a_changed_resolv_conf_is_followed_with_no_restart(lab):
    guard, new = shown(lab, "MainPID"), "127.0.0.77"
    change = f"mv /etc/resolv.conf /etc/resolv.conf.kept; echo nameserver {new} > /etc/resolv.conf"
    with resolver_at(lab, new):
        assert_reaches_only(lab, ["tcp 127.0.0.53 53"], [f"tcp {new} 53"])
        with undone(lab, change, "mv /etc/resolv.conf.kept /etc/resolv.conf"):
            eventually(lambda: works(lab, "files.split.test"), PATIENCE, 5)
            assert_reaches_only(lab, [f"tcp {new} 53"], ["tcp 127.0.0.53 53", f"tcp {new} 22"])
    eventually(lambda: works(lab, "files.lab.test"), PATIENCE, 5)
    assert shown(lab, "MainPID") == guard


def test_the_memory_cap_kills_a_hog_and_the_sandbox_comes_back_filtered(lab):
    guard = shown(lab, "MainPID")
    assert inside(lab, "memory 64") == ["memory 64"]
    lab.host(f"cat > {FOLDER}/in", stdin=json.dumps(["memory 600"]))
    eventually(lambda: shown(lab, "MainPID") not in (guard, "0"), PATIENCE, 5)
    assert f"oom_memcg={shown(lab, 'ControlGroup')}," in lab.host("dmesg").stdout
    eventually(lambda: works(lab, "files.lab.test"), PATIENCE, 5)
    assert_reaches_only(lab, ["tcp 127.0.0.1 8001"], ["tcp 127.0.0.53 22"])


def test_a_new_policy_opens_a_proxy_on_the_host_and_closes_the_service_that_it_drops(lab):
    guard, proxied = shown(lab, "MainPID"), BOUNDARY | {"upstream_proxy": {"url": "http://localhost:8002"}}
    lab.play({"sandbox_instances": [sandbox(lab, {"files.lab.test": 80})], "guard_boundary": proxied})
    assert "from the host" in fetch(lab, "files.lab.test").stdout
    assert_reaches_only(lab, ["tcp 127.0.0.1 8002"], ["tcp 127.0.0.1 8001", "tcp 127.0.0.1 22"])
    assert shown(lab, "MainPID") == guard
