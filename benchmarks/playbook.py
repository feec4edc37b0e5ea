"""What a run of site.yml costs: with nothing to change, with a sandbox to add, and with many."""

import operator
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.lab.driver import Lab
from tests.lab.temporary import installed_host

from .measure import Report

_PING = Path(__file__).with_name("ping.yml")
_ROUNDS = 11


def measure(report: Report) -> None:
    with installed_host("host8") as small:
        site(small, 1)
        _converge(small, report)
        _create(small, report)
        with installed_host("host9") as large:
            site(large, 20)
            jobs = {
                "site.yml with no change, 20 sandboxes, s": partial(_no_change, large, 20),
                "site.yml with no change, 1 sandbox, s": partial(_no_change, small, 1),
            }
            report.compare("converge_20", *report.take_turns(jobs))


def _converge(lab: Lab, report: Report) -> None:
    """The `lab` command starts both plays. Its own time is taken off, since it would flatter the ratio."""

    def ping() -> None:
        assert lab.play(playbook=_PING).recap["ok"] == 1

    whole, least, wrapper = report.take_turns(
        {
            "site.yml with no change, s": partial(_no_change, lab, 1),
            "a play of one ping, s": partial(_seconds, ping),
            "the lab command alone, s": partial(_seconds, partial(lab.command, "run", "true")),
        },
        _ROUNDS,
    )
    report.compare("converge", map(operator.sub, whole, wrapper), map(operator.sub, least, wrapper))


def _create(small: Lab, report: Report) -> None:
    def add_one() -> float:
        return _seconds(partial(site, small, 2), then=partial(small.host, "airlock rm box1"))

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
        _ROUNDS,
    )
    report.compare("create", added, map(operator.add, same, bare))


def site(lab: Lab, count: int) -> int:
    """Run the whole playbook, with the roles that install. Returns how many tasks changed something."""
    network = {"allow": ["files.lab.test:443", "*.cdn.lab.test:443"]}
    sandboxes = [{"name": f"box{n}", "image": "lab/debian", "overrides": {"network": network}} for n in range(count)]
    return lab.play({"sandbox_instances": sandboxes}, install=True).recap["changed"]


def _no_change(lab: Lab, count: int) -> float:
    start = time.monotonic()
    assert site(lab, count) == 0
    return time.monotonic() - start


def _seconds(job: Callable[[], object], then: Callable[[], object] = lambda: None) -> float:
    start = time.monotonic()
    job()
    taken = time.monotonic() - start
    then()
    return taken
