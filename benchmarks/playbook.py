"""What more sandboxes cost: in runs of site.yml, and in the watchdog's processor time."""

import operator
import os
import time
from collections.abc import Callable
from functools import partial

from tests.lab.driver import Lab

from .measure import Report

_WATCHED = 50
_WATCH_SECONDS = 10


def measure(report: Report) -> None:
    small, large = Lab.pristine("host8"), Lab.pristine("host9")
    _site(small, 1)

    def add_one() -> float:
        return _seconds(partial(_site, small, 2), then=partial(small.host, "airlock rm box1"))

    def launch() -> float:
        command = "incus --project airlock launch --no-profiles --storage airlock lab/debian bare"
        return _seconds(
            partial(small.host, command), then=partial(small.host, "incus --project airlock delete -f bare")
        )

    added, same, bare = report.take_turns(
        {
            "site.yml adding a sandbox, s": add_one,
            "site.yml before adding it, s": partial(_no_change, small, 1),
            "incus launch, s": launch,
        },
    )
    report.compare("create", added, map(operator.add, same, bare))

    _site(large, 20)
    many, one = report.take_turns(
        {
            "site.yml with no change, 20 sandboxes, s": partial(_no_change, large, 20),
            "site.yml with no change, 1 sandbox, s": partial(_no_change, small, 1),
        },
    )
    report.compare("converge_20", many, one)
    small.command("rm")

    _site(large, _WATCHED)
    report.take_turns({f"watchdog with {_WATCHED} sandboxes, % of a core": partial(_watchdog_share, large)})
    assert [status["state"] for status in large.host("airlock list --json").json()] == ["open"] * _WATCHED
    large.command("rm")


def _site(lab: Lab, count: int) -> int:
    """Run the whole playbook, with the roles that install. Returns how many tasks changed something."""
    network = {"allow": ["files.lab.test:443", "*.cdn.lab.test:443"]}
    sandboxes = [{"name": f"box{n}", "image": "lab/debian", "overrides": {"network": network}} for n in range(count)]
    return lab.play({"sandbox_instances": sandboxes}, install=True).recap["changed"]


def _no_change(lab: Lab, count: int) -> float:
    start = time.monotonic()
    assert _site(lab, count) == 0
    return time.monotonic() - start


def _seconds(job: Callable[[], object], then: Callable[[], object]) -> float:
    start = time.monotonic()
    job()
    taken = time.monotonic() - start
    then()
    return taken


def _watchdog_share(lab: Lab) -> float:
    ticks = "awk '{print $14 + $15}' /proc/$pid/stat"
    script = f"pid=$(systemctl show -P MainPID airlock-watchdog); {ticks}; sleep {_WATCH_SECONDS}; {ticks}"
    before, after = map(int, lab.host(script).stdout.split())
    return 100 * (after - before) / os.sysconf("SC_CLK_TCK") / _WATCH_SECONDS
