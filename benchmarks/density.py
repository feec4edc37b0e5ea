"""What idle sandboxes cost their host: memory apart from the guests, and the watchdog's processor time."""

import os
from functools import partial

from tests.lab.driver import Lab
from tests.lab.temporary import installed_host

from .measure import ON_HOST, Report
from .playbook import site

_COUNTS = (50, 200)
_BATCH = 25
_WATCH_SECONDS = 10
# All guests share the machine's inotify instances, whose limit the lab cannot raise. Without these each takes three.
_TRIM = "systemctl stop '*.path' console-getty systemd-logind 'systemd-udevd*' systemd-resolved 'dbus*'"


def measure(report: Report) -> None:
    with installed_host("host9") as lab:
        empty = _memory(lab)
        for count in range(_BATCH, max(_COUNTS) + 1, _BATCH):
            site(lab, count)
            for number in range(count - _BATCH, count):
                lab.guest(f"box{number}", _TRIM, root=True)
            if count in _COUNTS:
                report.take_turns({f"watchdog with {count} sandboxes, % of a core": partial(_watchdog_share, lab)})
                assert [status["state"] for status in lab.host("airlock list --json").json()] == ["open"] * count
        full = _memory(lab)
    each = {part: (full[part] - empty.get(part, 0)) / count / 2**20 for part in full}
    for part, size in sorted(each.items()):
        report.note(f"an idle sandbox, {part}, MiB", size)
    report.note("idle sandboxes in 1 GiB", 1024 // sum(each.values()))


def _memory(lab: Lab) -> dict[str, int]:
    return lab.host("python3 -", stdin=(ON_HOST / "host_memory.py").read_text()).json()


def _watchdog_share(lab: Lab) -> float:
    """With the commands that it runs."""
    ticks = "awk '{print $14 + $15 + $16 + $17}' /proc/$pid/stat"
    script = f"pid=$(systemctl show -P MainPID airlock-watchdog); {ticks}; sleep {_WATCH_SECONDS}; {ticks}"
    before, after = map(int, lab.host(script).stdout.split())
    return 100 * (after - before) / os.sysconf("SC_CLK_TCK") / _WATCH_SECONDS
