"""How verifying, compiling and deciding grow with the number of rules. Only the ratios within one run mean anything."""

import itertools
import sys
import time
from collections.abc import Callable

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.boundary import Boundary, HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.build import build_revision
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile import artifacts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.revision import Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.network import Network
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node

ROUNDS = 5
REQUESTS = 5000
MOST = {"verify and compile": 15, "decide": 1.5}


def guard(rules: int) -> dict[str, object]:
    """A quarter each: names, wildcards, names with methods and paths, and names under an l7 rule."""
    egress: list[dict[str, object]] = []
    http = []
    for number in range(rules // 4):
        egress += [
            {"host": f"name{number}.example", "port": 443},
            {"host": f"*.zone{number}.example", "port": 443},
            {"host": f"api{number}.example", "port": 443, "allowed_methods": ["GET"], "allowed_paths": ["/v1/*/items"]},
            {"host": f"web{number}.example", "port": 443},
        ]
        http.append({"host": f"web{number}.example", "paths": ["/docs"]})
    l7 = {"mode": "intercept", "intercept_ack": True, "http": http}
    return {"policy": {"version": 1, "network": {"egress": egress}}, "l7": l7}


def compiled(document: dict[str, object]) -> Revision:
    revision = build_revision(Node.root(document).read(read_guard), Network(), Boundary(), {})
    artifacts(revision)
    return revision


def deciding(revision: Revision) -> Callable[[], None]:
    """No host repeats, so no answer comes from the Decider's cache."""
    decider, numbers = Decider(revision, HostNetwork()), itertools.count()

    def decide() -> None:
        for number in itertools.islice(numbers, REQUESTS):
            assert decider.request(f"host{number}.zone7.example", 443, "https", "GET", "/").allowed

    return decide


def least_times(*jobs: Callable[[], object]) -> list[float]:
    """Processor time, with the jobs taking turns so that a busy machine slows each alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, taken in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            taken.append(time.process_time() - start)
    return [min(taken) for taken in times]


def main() -> int:
    few, many = guard(1000), guard(10_000)
    small, large = least_times(lambda: compiled(few), lambda: compiled(many))
    print(f"verify and compile: 1,000 rules {small:.2f} s, 10,000 rules {large:.2f} s, ratio {large / small:.1f}")
    quick, slow = (
        taken / REQUESTS * 1e6 for taken in least_times(deciding(compiled(guard(100))), deciding(compiled(many)))
    )
    print(f"decide: 100 hosts {quick:.1f} us, 10,000 hosts {slow:.1f} us, ratio {slow / quick:.2f}")
    return int(large / small > MOST["verify and compile"] or slow / quick > MOST["decide"])


if __name__ == "__main__":
    sys.exit(main())
