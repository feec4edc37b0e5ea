"""How reading, verifying, deciding and planning grow with the number of rules, in processor time. It needs no lab."""

import itertools
import secrets
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import artifacts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.changes import State, plan
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory
from tests.unit.policy.helpers import INTERCEPT, policy, revision

from .measure import Report, ratio

_HEAD = "apiVersion: agentctl.dev/v1\nkind: Profile\nmetadata: {name: big}\nspec:\n  network:\n"
_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
_REQUESTS = 5000
_PATHS = (200, 2000)
_API = "api.example"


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
    _plans(report)


def _plans(report: Report) -> None:
    """Paths can be ruled in two places. The one that grows faster counts."""
    ratios = []
    for place, shape in (("l7.http", _in_l7), ("allowed_paths", _in_policy)):
        jobs = {f"plan, {n:,} paths in {place}, s": partial(_plan, shape, n) for n in _PATHS}
        ratios.append(ratio(*reversed(report.take_turns(jobs))))
    report.ratios["plan_10x_paths"] = max(ratios)


def _plan(shape: Callable[[list[str]], Revision], count: int) -> float:
    """A tenth of the rules give way to others. The paths are new each time, and one in four has a wildcard."""
    names, changed = [secrets.token_hex(6) for _ in range(count + count // 10)], count // 10
    paths = [f"/v1/{name}/{'items' if number % 4 else '*/items'}" for number, name in enumerate(names)]
    states: list[State] = [(Sandbox("box", image="image"), shape(each)) for each in (paths[:count], paths[changed:])]
    start = time.process_time()
    planned = plan(*states, HostNetwork(), {})
    taken = time.process_time() - start
    assert len(planned.gained) == len(planned.lost) == changed
    return taken


def _in_l7(paths: list[str]) -> Revision:
    http = [{"host": _API, "methods": ["GET" if "*" in path else "POST"], "paths": [path]} for path in paths]
    return revision({"l7": INTERCEPT | {"http": http}}, [f"{_API}:443"])


def _in_policy(paths: list[str]) -> Revision:
    rule = {"host": _API, "port": 443, "allowed_methods": ["GET"], "allowed_paths": paths}
    return revision(policy(rule) | {"l7": INTERCEPT})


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
