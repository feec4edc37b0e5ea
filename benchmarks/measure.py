"""Taking turns, and what a part of the benchmark reports."""

import json
import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.lab.driver import Lab

ROUNDS = 5
ON_HOST = Path(__file__).with_name("host")

Samples = list[float]


@dataclass
class Report:
    samples: dict[str, Samples] = field(default_factory=dict)  # each name ends in its unit
    ratios: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    rounds: int = 0  # if given, in place of each row's own number

    def take_turns(self, jobs: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> list[Samples]:
        """The order is reversed every round, so that a machine that drifts favours no job."""
        for number in range(self.rounds or rounds):
            for name in reversed(list(jobs)) if number % 2 else jobs:
                self.samples.setdefault(name, []).append(jobs[name]())
        for name in jobs:
            taken = self.samples[name]
            print(f"{name:52} {statistics.median(taken):9,.5g}  ({min(taken):,.5g} to {max(taken):,.5g})", flush=True)
        return [self.samples[name] for name in jobs]

    def note(self, name: str, figure: float) -> None:
        """One that is read once."""
        self.samples[name] = [figure]
        print(f"{name:52} {figure:9,.5g}", flush=True)

    def compare(self, key: str, ours: Iterable[float], theirs: Iterable[float]) -> None:
        self.ratios[key] = ratio(ours, theirs)


def ratio(ours: Iterable[float], theirs: Iterable[float]) -> float:
    """The median of the rounds' own ratios, since a shared machine's speed changes from one round to the next."""
    return statistics.median(one / other for one, other in zip(ours, theirs, strict=True))


def journal(lab: Lab, sandbox: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lab.host(f"airlock logs {sandbox} --json").stdout.splitlines()]
