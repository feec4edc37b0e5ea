"""The lease: whatever dies or is tampered with, the sandbox is cut, and it comes back by itself."""

import json

import pytest

from tests.lab.driver import eventually
from tests.lab.refusals import CUT, NO_LONGER_ALLOWED, is_refused
from tests.unit.host.stored_files import unknown

TIMEOUT = 3
STREAM = "https://files.lab.test/stream?every=0.05&count=6000"
AIRLOCK = "nsenter --net=/run/netns/airlock-dog-one"

# On the host, so that one clock times the blow and the last line that the guest got.
STRIKE = f"""
import subprocess, sys, threading, time
command = "airlock exec dog-one -- curl -sSN --max-time 90 {STREAM}"
client = subprocess.Popen(command.split(), stdout=subprocess.PIPE)
assert client.stdout.readline()
subprocess.run(sys.argv[1], shell=True, check=True)
struck = last = time.monotonic()
def drain():
    global last
    for line in client.stdout:
        last = time.monotonic()
threading.Thread(target=drain, daemon=True).start()
time.sleep({3 * TIMEOUT})
print(last - struck)
subprocess.run(sys.argv[2], shell=True, check=True)
print(client.wait())
"""


def sandbox(name, **network):
    overrides = {"network": {"allow": ["files.lab.test:443"], **network}}
    return {"name": name, "overrides": overrides, "guard": {"watchdog_timeout_ms": TIMEOUT * 1000}}


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    with lab.sandboxes(sandbox("dog-one", ports=["18022:8022"]), sandbox("dog-two")):
        yield


def works(lab, name="dog-one"):
    return lab.guest(name, "curl -sSf --max-time 20 -o /dev/null https://files.lab.test/1k", check=False).ok


def status(lab, name="dog-one"):
    return lab.host(f"airlock status {name} --json").json()


def notes(lab, name="dog-one"):
    records = map(json.loads, lab.host(f"airlock logs {name} --json").stdout.splitlines())
    return [record["reason"] for record in records if record["source"] == "watchdog"]


def signal(unit, name):
    return f"kill -{name} $(systemctl show -P MainPID {unit})"


GUARD, WATCHDOG = "airlock-guard@dog-one", "airlock-watchdog"
UNITS = f"{GUARD}.service airlock-gate@dog-one.socket airlock-control@dog-one.socket"


@pytest.mark.parametrize(
    ("blow", "cure"),
    [
        (signal(GUARD, "STOP"), signal(GUARD, "CONT")),
        (signal(WATCHDOG, "STOP"), signal(WATCHDOG, "CONT")),
        (f"systemctl stop {UNITS}", "airlock start dog-one"),
        (f"systemctl stop {WATCHDOG}", f"systemctl start {WATCHDOG}"),
    ],
    ids=["frozen Guard", "frozen watchdog", "stopped Guard", "stopped watchdog"],
)
def test_traffic_ends_within_the_timeout_and_both_ends_of_the_cut_are_journalled(lab, blow, cure):
    eventually(lambda: works(lab))
    before = len(notes(lab))
    lasted, curl_status = lab.command("host", "python3", "-c", STRIKE, blow, cure).stdout.split()
    assert float(lasted) < TIMEOUT + 0.5  # the last line still has to cross `airlock exec`
    assert int(curl_status) not in (0, 28), "a stream that is cut must fail, and not by timing out"
    eventually(lambda: works(lab))
    assert notes(lab)[before:][:2] == ["lease_cut", "lease_opened"]


def test_while_one_guard_hangs_its_sandbox_is_refused_at_once_and_its_neighbour_goes_on(lab):
    lab.guest("dog-one", "systemd-run -q python3 -m http.server 8022", root=True)
    # A reset may meet either of printf's two writes, or the read.
    published = "set -e; trap '' PIPE; exec 3<>/dev/tcp/127.0.0.1/18022; printf 'HEAD / HTTP/1.0\\n\\n' >&3"
    published += "; timeout 20 head -c 12 <&3"
    eventually(lambda: lab.host(published, check=False).stdout == "HTTP/1.0 200")
    eventually(lambda: works(lab, "dog-two"))
    before = notes(lab, "dog-two")
    lab.host(signal(GUARD, "STOP"))
    try:
        eventually(lambda: status(lab)["state"] == "cut")
        assert status(lab)["cause"] == "Guard does not answer"
        assert lab.guest("dog-one", "curl -sS --max-time 20 https://28.161.0.1/", check=False).status == 7
        assert lab.host(published, check=False).status == 1
        assert works(lab, "dog-two")
    finally:
        lab.host(signal(GUARD, "CONT"))
    assert notes(lab, "dog-two") == before


def test_a_restart_of_the_watchdog_drops_no_stream(lab):
    eventually(lambda: works(lab))
    stream = "curl -sSN 'https://files.lab.test/stream?every=0.1&count=60'"
    with lab.background("host", "airlock", "exec", "dog-one", "--", "sh", "-c", stream) as client:
        client.stdout.readline()
        lab.host(f"systemctl restart {WATCHDOG}")
        assert len(client.stdout.readlines()) == 59
        assert client.wait() == 0


def test_a_lease_file_that_shows_the_time_of_day_counts_as_a_lease_that_ran_out(lab):
    eventually(lambda: works(lab))
    before = len(notes(lab))
    lab.host(f"systemctl stop {WATCHDOG}; touch /run/airlock/dog-one/lease.json; systemctl start {WATCHDOG}")
    eventually(lambda: notes(lab)[before:][:2] == ["lease_cut", "lease_opened"])
    assert eventually(lambda: works(lab))


def test_a_killed_guard_comes_back_with_the_same_addresses(lab):
    eventually(lambda: works(lab))
    address = lab.guest("dog-one", "dig +short files.lab.test").stdout.strip()
    lab.host(signal(GUARD, "KILL"))
    eventually(lambda: works(lab))
    assert lab.guest("dog-one", f"curl -sSf --resolve files.lab.test:443:{address} https://files.lab.test/1k").ok


@pytest.mark.parametrize(
    "edit",
    [
        "nft flush ruleset",
        "nft flush table inet airlock",
        "nft insert rule inet airlock arrive accept",
        "ip link set gate down",
    ],
)
def test_tampering_in_the_airlock_opens_nothing_and_is_repaired(lab, edit):
    eventually(lambda: works(lab))
    before = len(notes(lab))
    decoy = "airlock exec --root dog-one -- curl -sSf --max-time 1 http://203.0.113.66/"
    with lab.watch() as seen:
        # With the watchdog held still, so that the guest really meets the tampered airlock.
        script = (
            f"{signal(WATCHDOG, 'STOP')}; {AIRLOCK} {edit} && ! {decoy}; ok=$?; {signal(WATCHDOG, 'CONT')}; exit $ok"
        )
        lab.host(script)
    assert seen.decoy == []
    eventually(lambda: works(lab))
    assert {"repaired", "lease_opened"} & set(notes(lab)[before:])
    assert "arrive {\n\t\ttype filter hook prerouting priority mangle; policy drop;\n\t\tiif" in (
        lab.host(f"{AIRLOCK} nft list ruleset").stdout
    )


def test_the_hosts_own_firewall_neither_blocks_nor_is_relied_on(lab):
    assert lab.host("nft list ruleset").stdout == ""
    lab.host("apt-get install -qy --no-install-recommends ufw && ufw logging off && ufw --force enable")
    try:
        assert "policy drop" in lab.host("nft list chain ip filter FORWARD").stdout
        assert "policy drop" in lab.host("nft list chain ip filter INPUT").stdout
        assert eventually(lambda: works(lab))
    finally:
        lab.host("ufw disable; nft flush ruleset")
    with lab.watch() as seen:
        assert works(lab)
        assert not lab.guest("dog-one", "curl -sSf http://203.0.113.66/", root=True, check=False).ok
    assert seen.decoy == []


def test_guard_and_dnsmasq_hold_no_rights_and_guards_share_no_user(lab):
    def process(unit):
        lines = lab.host(f"cat /proc/$(systemctl show -P MainPID {unit})/status").stdout.splitlines()
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    one, two = process(GUARD), process("airlock-guard@dog-two")
    assert (int(one["CapBnd"], 16), one["NoNewPrivs"], one["Seccomp"]) == (0, "1", "2")
    assert len({"0", one["Uid"].split()[0], two["Uid"].split()[0]}) == 3
    seen = lab.host(f"ls -A /proc/{one['Pid']}/root/var/lib/airlock /proc/{one['Pid']}/root/var/log/airlock").stdout
    assert "dog-one" not in seen and "sandboxes" not in seen
    dnsmasq = process("airlock-dhcp@dog-one")["Pid"]
    assert len(set(lab.host(f"readlink /proc/1/ns/user /proc/{dnsmasq}/ns/user").stdout.split())) == 2


def test_a_guest_that_deletes_its_link_is_cut_until_it_is_started_on_a_new_one(lab):
    lab.guest("dog-two", "ip link delete eth0", root=True)
    eventually(lambda: status(lab, "dog-two")["state"] == "cut")
    assert "airlock start dog-two" in status(lab, "dog-two")["cause"]
    lab.host("airlock start dog-two")
    assert works(lab, "dog-two")


def test_damage_shuts_one_sandbox_a_run_repairs_it_and_its_neighbour_notices_nothing(lab):
    state, guards = "/var/lib/airlock/sandboxes/dog-one", "/var/lib/private/airlock-guard/dog-one"
    folders = f"{state} {guards} /run/airlock/dog-one /var/log/airlock/dog-one"
    assert unknown(lab.host(f"find {folders} -type f -printf '%f\\n'").stdout.split(), "dog-one") == []
    lab.guest("dog-one", "echo mine > ~/kept && curl -sSf -o /dev/null https://files.lab.test/1k")
    spent, neighbours_notes = eventually(lambda: status(lab)["usage"]["bytes_in"]), notes(lab, "dog-two")

    lab.host(f": > {guards}/spent")
    eventually(lambda: "spent is damaged" in lab.host("airlock logs dog-one | tail -3").stdout)
    lab.host(f"echo null > {state}/secrets.json; : > {state}/sandbox.json; truncate -s 0 {state}/revision.json*")
    listed = {each["name"]: each for each in lab.host("airlock list --json").json()}
    assert (listed["dog-one"]["state"], listed["dog-two"]["state"]) == ("damaged", "open")
    for name in ("spent", "secrets.json", "sandbox.json", "revision.json"):
        assert f"/{name} is damaged" in listed["dog-one"]["cause"]
    fetch = "curl -sSf --max-time 1 -o /dev/null https://files.lab.test/1k"
    assert is_refused(lab.guest("dog-one", fetch, check=False), *CUT)
    assert works(lab, "dog-two") and notes(lab, "dog-two") == neighbours_notes

    declared = [sandbox("dog-one", ports=["18022:8022"]), sandbox("dog-two", allow=["other.lab.test:443"])]
    played = lab.play({"sandbox_instances": [{"image": "lab/debian", **each} for each in declared]}, "--diff")
    assert "its grants and any open window are lost" in played.stdout
    assert is_refused(lab.guest("dog-two", fetch, check=False), *NO_LONGER_ALLOWED)
    assert status(lab)["usage"]["bytes_in"] >= spent
    assert lab.guest("dog-one", "cat ~/kept").stdout == "mine\n" and works(lab)

    lab.host(f"truncate -s 0 {state}/sandbox.json*")
    lab.host("airlock quarantine dog-one && airlock release dog-one && airlock stop dog-one && airlock rm dog-one")
