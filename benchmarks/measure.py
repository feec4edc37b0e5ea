"""Taking turns, and what a part of the benchmark reports."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

ROUNDS = 7


@dataclass
class Report:
    samples: dict[str, list[float]] = field(default_factory=dict)  # each name ends in its unit
    ratios: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def take_turns(self, jobs: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> list[float]:
        """Each job's median. The order is reversed every round, so that a machine that drifts favours none."""
        for number in range(rounds):
            for name in reversed(list(jobs)) if number % 2 else jobs:
                self.samples.setdefault(name, []).append(jobs[name]())
        medians = [statistics.median(self.samples[name]) for name in jobs]
        for name, median in zip(jobs, medians, strict=True):
            spread = f"{min(self.samples[name]):,.6g} to {max(self.samples[name]):,.6g}"
            print(f"{name:52} {median:10,.6g}  ({spread})", flush=True)
        return medians
