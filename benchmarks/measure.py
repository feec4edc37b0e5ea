"""Taking turns, and what a part of the benchmark reports."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

ROUNDS = 5

Samples = list[float]


@dataclass
class Report:
    samples: dict[str, Samples] = field(default_factory=dict)  # each name ends in its unit
    ratios: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def take_turns(self, jobs: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> list[Samples]:
        """The order is reversed every round, so that a machine that drifts favours no job."""
        for number in range(rounds):
            for name in reversed(list(jobs)) if number % 2 else jobs:
                self.samples.setdefault(name, []).append(jobs[name]())
        for name in jobs:
            taken = self.samples[name]
            print(f"{name:52} {statistics.median(taken):9,.5g}  ({min(taken):,.5g} to {max(taken):,.5g})", flush=True)
        return [self.samples[name] for name in jobs]

    def compare(self, key: str, ours: Iterable[float], theirs: Iterable[float]) -> None:
        """The median of the rounds' own ratios, since a shared machine's speed changes from one round to the next."""
        self.ratios[key] = statistics.median(one / other for one, other in zip(ours, theirs, strict=True))
