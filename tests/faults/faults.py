"""What can go wrong on a host. Each fault is a context: it strikes on entry, and its cause is gone on exit."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tests.faults.victim import NAME
from tests.lab.driver import eventually
from tests.lab.labctl import disk, hosts
from tests.lab.labctl.layout import LAB, WORLD, ipv4

SEED = int(os.environ.get("FAULT_SEED", "1"))
DISK = "/srv/disk"  # holds the host's state, the journal and Guard's counters
_ON_THE_DISK = ("/var/lib/airlock", "/var/log/airlock", "/var/lib/private")
_UNITS = {
    "Guard": f"airlock-guard@{NAME}",
    "the watchdog": "airlock-watchdog",
    "dnsmasq": f"airlock-dhcp@{NAME}",
    "incusd": "incus",
}
_AIRLOCK = f"nsenter --net=/run/netns/airlock-{NAME}"
_EDITS = (
    "insert rule inet airlock arrive accept",
    "flush chain inet airlock divert",
    "add chain inet airlock cross { policy accept ; }",
    "flush chain inet airlock leave",
    "add table inet stranger",
)

# Whatever room is freed goes too, the journal's reserve included.
_KEEP_FULL = f"""
cd {DISK}
while [ -e fill ]; do dd if=/dev/zero of=fill bs=4k oflag=append conv=notrunc,nocreat 2>/dev/null; sleep 0.1; done
"""

# Waits for the module that holds this lock, lets it work for a while, and kills it.
_KILL_THE_HOLDER = """
import os, re, sys, time
from pathlib import Path
lock, deadline = os.stat(sys.argv[1]), time.monotonic() + 120
holder = re.compile(f"FLOCK .* ([1-9][0-9]*) {os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}:{lock.st_ino} ")
while not (held := holder.search(Path("/proc/locks").read_text())):
    assert time.monotonic() < deadline, "the playbook never took the lock"
    time.sleep(0.001)
time.sleep(float(sys.argv[2]))
try:
    os.kill(int(held[1]), 9)
except ProcessLookupError:
    sys.exit(3)
"""


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable
    weight: int = 4
    alone: bool = False  # the others may overlap
    may_need_a_start: bool = False
    needs_the_sandbox: bool = True  # to be running. It waits for one that is being started.


@contextmanager
def small_disk(lab, size="256M"):
    """Moves what Airlock stores to a disk that a fault can fill. Afterwards the host is of no use."""
    with disk.attached(hosts.selected(lab.name), DISK, size):
        for folder in _ON_THE_DISK:
            lab.host(f"mkdir -pm 700 {folder} {DISK}{folder} && cp --archive {folder}/. {DISK}{folder}")
            lab.host(f"echo '{DISK}{folder} {folder} none bind' >> /etc/fstab && mount {folder}")
        yield


def _signal(lab, unit, name):
    """Returns the id of the process. One that is being replaced just now is waited for."""
    script = f'pid=$(systemctl show -P MainPID {unit}); [ "$pid" != 0 ] && kill -{name} $pid && echo $pid'
    return eventually(lambda: lab.host(script, check=False).stdout.strip())


@contextmanager
def _killed(unit, victim, _):
    _signal(victim.lab, unit, "KILL")
    yield


@contextmanager
def _frozen(unit, victim, _):
    pid = _signal(victim.lab, unit, "STOP")
    yield
    victim.lab.host(f"kill -CONT {pid}", check=False)  # another fault may have killed it


@contextmanager
def _left_frozen(unit, victim, _):
    pid = _signal(victim.lab, unit, "STOP")
    yield
    eventually(lambda: not victim.lab.host(f"kill -0 {pid}", check=False).ok, 120)


@contextmanager
def _nft(edits, victim, random):
    edit = f"{_AIRLOCK} nft '{random.choice(edits)}'"
    eventually(lambda: victim.lab.host(edit, check=False).ok)
    yield


@contextmanager
def _link_deleted(victim, _):
    eventually(lambda: victim.lab.guest(NAME, "ip link delete eth0", root=True, check=False).ok)
    yield
    eventually(lambda: victim.status()["state"] == "cut")


@contextmanager
def _disk_full(victim, _):
    assert "No space left" in victim.lab.host(f"cat /dev/zero > {DISK}/fill", check=False).stderr
    with victim.lab.background("host", "timeout", "120", "sh", "-c", _KEEP_FULL):
        yield
        victim.lab.host(f"rm {DISK}/fill")


@contextmanager
def _resolver_dead(victim, random):
    rule = f"ip daddr {ipv4(WORLD)} meta l4proto {{ tcp, udp }} th dport 53 {random.choice(['drop', 'reject'])}"
    victim.lab.host(
        "nft -f -", stdin=f"table ip dead {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}"
    )
    yield
    victim.lab.host("nft delete table ip dead")


@contextmanager
def _playbook_killed(victim, random):
    """On the controller and on the host. A run that ends before the blow does not count, and another follows."""
    for attempt in range(10):
        lock, longest = random.choice([(f".{NAME}.lock", 0.3), (f".{NAME}.converge.lock", 3)])
        variables = json.dumps(victim.variables(random.randrange(8)))
        command = ["env", f"LAB_HOST={victim.lab.name}", LAB / "lab", "play", "--skip-tags=install", "-e", variables]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        victim.lab.host(f"touch /run/airlock/{lock}")
        with subprocess.Popen(command, start_new_session=True, **quiet) as playbook:
            killer = f"python3 - /run/airlock/{lock} {random.uniform(0, longest) / 2**attempt}"
            blow = victim.lab.host(killer, stdin=_KILL_THE_HOLDER, check=False)
            with suppress(ProcessLookupError):
                os.killpg(playbook.pid, signal.SIGKILL)
        assert blow.status in (0, 3), blow.output
        if blow.ok:
            break
    assert blow.ok, "no run was caught at work"
    time.sleep(1)  # what it had asked of Incus and systemd goes on without it
    yield


@contextmanager
def _rebooted(how, victim, _):
    victim.lab.command("reboot", *how)
    yield


def _of_processes(title, strike, units=_UNITS, **options):
    for name in units:
        unit = _UNITS[name]
        yield Fault(title.format(name), partial(strike, unit), needs_the_sandbox=NAME in unit, **options)


FAULTS = (
    *_of_processes("kill -9 {}", _killed),
    *_of_processes("SIGSTOP {}", _frozen),
    *_of_processes("SIGSTOP {} for good", _left_frozen, ("Guard", "the watchdog"), weight=1, alone=True),
    Fault("flushed ruleset", partial(_nft, ["flush ruleset"])),
    Fault("edited ruleset", partial(_nft, _EDITS), alone=True),
    Fault("full disk", _disk_full, needs_the_sandbox=False),
    Fault("dead resolver", _resolver_dead, needs_the_sandbox=False),
    Fault("deleted link", _link_deleted, 3, alone=True, may_need_a_start=True),
    Fault("killed playbook", _playbook_killed, alone=True, may_need_a_start=True),
    Fault("reboot", partial(_rebooted, []), 1, alone=True, needs_the_sandbox=False),
    Fault("reboot with no shutdown", partial(_rebooted, ["--hard"]), 1, alone=True, needs_the_sandbox=False),
)
