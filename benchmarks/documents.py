"""How reading, verifying and deciding grow with the number of rules, in processor time. It needs no lab."""

import itertools
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import artifacts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory
from tests.unit.policy.helpers import revision

from .measure import Report

_HEAD = "apiVersion: agentctl.dev/v1\nkind: Profile\nmetadata: {name: big}\nspec:\n  network:\n"
_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
_REQUESTS = 5000


def measure(report: Report) -> None:
    for key, shape in (("allow_file", _in_allow_file), ("profile", _in_profile)):
        few, many = report.take_turns({f"read {key}, {n:,} rules, s": partial(_read, shape(n)) for n in (2000, 20_000)})
        report.compare(f"{key}_10x_rules", many, few)
    too_much = {
        "20,001 rules in a profile": _in_profile(20_001),
        "200,000 rules in an allow file": _in_allow_file(200_000),
        "a profile over 1 MiB": _in_profile(100_000),
        "an allow file over 4 MiB": _in_allow_file(500_000),
        "an alias bomb": {"p.yml": _BOMB},
    }
    refusals = {f"refuse {name}, s": partial(_read, files, refused=True) for name, files in too_much.items()}
    report.compare("slowest_refusal_vs_profile", max(report.take_turns(refusals), key=sum), many)

    few, many = report.take_turns({f"verify, {n:,} rules, s": _timed(partial(_compiled, n)) for n in (1000, 10_000)})
    report.compare("verify_10x_rules", many, few)
    few, many = report.take_turns(
        {f"{_REQUESTS:,} decisions, {n:,} hosts, s": _timed(_deciding(_compiled(n))) for n in (100, 10_000)}
    )
    report.compare("decide_100x_hosts", many, few)


def _timed(job: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    return seconds


def _in_profile(count: int) -> dict[str, str]:
    rules = "".join(f"    - {{domain: h{n}.test, ports: [443]}}\n" for n in range(count))
    return {"p.yml": f"{_HEAD}    allow:\n{rules}"}


def _in_allow_file(count: int) -> dict[str, str]:
    return {"p.yml": _HEAD + "    allowFile: a.txt\n", "a.txt": "".join(f"h{n}.test:443\n" for n in range(count))}


def _read(files: Mapping[str, str], refused: bool = False) -> float:
    def read() -> None:
        try:
            sandbox = {"name": "box", "image": "image", "profiles": ["p.yml"]}
            read_inventory(as_variables({"sandboxes": [sandbox]}), [Path(folder)])
        except Invalid:
            assert refused
        else:
            assert not refused

    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        return _timed(read)()


def _compiled(rules: int) -> Revision:
    """A quarter each: names, wildcards, names with methods and paths, and names under an l7 rule."""
    egress: list[dict[str, object]] = []
    for number in range(rules // 4):
        egress += [
            {"host": f"name{number}.example", "port": 443},
            {"host": f"*.zone{number}.example", "port": 443},
            {"host": f"api{number}.example", "port": 443, "allowed_methods": ["GET"], "allowed_paths": ["/v1/*/items"]},
            {"host": f"web{number}.example", "port": 443},
        ]
    http = [{"host": f"web{number}.example", "paths": ["/docs"]} for number in range(rules // 4)]
    l7 = {"mode": "intercept", "intercept_ack": True, "http": http}
    built: Revision = revision({"policy": {"version": 1, "network": {"egress": egress}}, "l7": l7})
    artifacts(built)
    return built


def _deciding(built: Revision) -> Callable[[], None]:
    """No host repeats, so no answer comes from the Decider's cache."""
    decider, numbers = Decider(built, HostNetwork()), itertools.count()

    def decide() -> None:
        for number in itertools.islice(numbers, _REQUESTS):
            assert decider.request(f"host{number}.zone7.example", 443, "https", "GET", "/").allowed

    return decide
