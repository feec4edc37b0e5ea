"""A guest that does its worst harms only itself, and size alone costs Guard no memory."""

import json
import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from tests.lab.driver import eventually
from tests.lab.temporary import INSTALLED, temporary_host

MIB = 1024 * 1024
SCRIPT = Path(__file__).with_name("guest_load.py").read_text()
GUARD = "airlock-guard@loud"
NETWORK = {"allow": ["files.lab.test:443", "files.lab.test:80", "other.lab.test:443", "*.cdn.lab.test:443"]}
DECRYPTS = {
    "l7": {"mode": "intercept", "intercept_ack": True},
    "credentials": [{"name": "files", "from_env": "FILES_KEY", "hosts": ["other.lab.test"]}],
}
# Until its input ends. VmHWM also counts libraries' pages, of which the kernel drops and reloads a MiB as it likes.
OWN_PEAK = """
import re, select, sys
def own():
    with open(f"/proc/{sys.argv[1]}/status") as status:
        return 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\\s+(\\d+)", status.read())))
most = own()
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    most = max(most, own())
print(max(most, own()))
"""


@pytest.fixture(scope="module")
def lab():
    quiet = {"name": "quiet", "image": "lab/debian", "overrides": {"network": NETWORK}}
    loud = quiet | {"name": "loud", "guard": DECRYPTS, "secrets": {"FILES_KEY": "lab-files-key"}}
    with temporary_host(copy_of=INSTALLED) as lab:
        lab.play({"sandbox_instances": [quiet, loud]}, install=True)
        yield lab


def unit(lab, name):
    return int(lab.host(f"systemctl show -P {name} {GUARD}").stdout)


def peak(lab):
    return 1024 * int(lab.host(f"awk '/VmHWM/ {{print $2}}' /proc/{unit(lab, 'MainPID')}/status").stdout)


def in_sockets(lab):
    """What the kernel holds for Guard. Under cgroup v2 that counts towards its cap."""
    listing = lab.host("ss -Htnmp --oneline; nsenter --net=/run/netns/airlock-loud ss -Htnmp --oneline").stdout
    buffers = re.findall(rf"pid={unit(lab, 'MainPID')},.*skmem:\(r(\d+),.*?,w(\d+),", listing)
    return sum(int(received) + int(queued) for received, queued in buffers)


def reasons(lab, name):
    return {json.loads(line).get("reason") for line in lab.host(f"airlock logs {name} --json").stdout.splitlines()}


@pytest.mark.parametrize("host", ["files.lab.test", "other.lab.test"], ids=["tunnelled", "decrypted"])
def test_5_gib_takes_no_more_memory_than_500_mib(lab, host):
    def peak_during(size):
        options = f"-sSf --http1.1 --range 0-{size - 1} -o /dev/null -w '%{{size_download}}'"
        with lab.background("host", "python3", "-c", OWN_PEAK, str(unit(lab, "MainPID"))) as watcher:
            assert watcher.stdout.readline() == "ready\n"
            assert lab.guest("loud", f"curl {options} https://{host}/huge").stdout == str(size)
            return int(watcher.communicate(timeout=60)[0])

    small, large = peak_during(500 * MIB), peak_during(5120 * MIB)
    print(f"{host}: {small / MIB:.1f} MiB at the peak of 500 MiB, {large / MIB:.1f} MiB of 5 GiB")
    assert large <= small + MIB  # Python's allocator takes a MiB at a time


def test_a_siege_stays_under_the_cap_is_refused_clearly_and_costs_a_neighbour_nothing(lab):
    pid, buffered = unit(lab, "MainPID"), 0
    with lab.watch() as seen, ThreadPoolExecutor() as threads:
        neighbour = threads.submit(lab.guest, "quiet", "python3 - neighbour", stdin=SCRIPT)
        siege = threads.submit(lab.guest, "loud", "python3 - siege", root=True, stdin=SCRIPT)
        try:
            while not siege.done():
                buffered = max(buffered, in_sockets(lab))
                wait([siege], timeout=1)
        finally:
            lab.guest("quiet", "touch /tmp/stop")
    met, served = siege.result().json(), neighbour.result().json()
    print(f"{met}\nneighbour: {served}\nGuard: {peak(lab) / MIB:.0f} MiB resident, {buffered / MIB:.0f} MiB in sockets")

    assert sum(sum(met[kind].values()) for kind in ("slow", "trickled", "idle")) == 5000
    assert met["slow"]["200"] and met["slow"].keys() <= {"200", "429 concurrency_limit", "reset"}
    assert met["trickled"]["408"] and met["trickled"].keys() <= {"408", "reset"}
    assert met["idle"]["reset"] and met["idle"].keys() <= {"held", "reset"}
    assert met["dns"].keys() == {"answered", "refused"}
    assert not [name for name in seen.questions if name.endswith("cdn.lab.test")]
    assert {"connection_limit", "concurrency_limit", "dns_rate_limit"} <= reasons(lab, "loud")

    assert unit(lab, "MainPID") == pid
    assert buffered > 0 and peak(lab) + buffered < unit(lab, "MemoryMax")
    assert served.keys() == {"1024"}
    assert "lease_cut" not in reasons(lab, "quiet")
    lab.host("airlock audit loud && airlock audit quiet")
    eventually(lambda: lab.guest("loud", "curl -sSf https://files.lab.test/1k", check=False).ok, 120)
