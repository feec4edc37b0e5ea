"""The operator's optional thresholds on denials and volume. No I/O."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from airlock.host.journal import EventType, HostEvent, Source
from airlock.library.policy import Reason, Thresholds
from airlock.protocol.events import Event, Verdict

MINUTE = 60.0


@dataclass(frozen=True)
class Alarm:
    """Journal the event, then take the action: warn (nothing more), pause or quarantine."""

    action: str
    source: Source
    event: HostEvent


@dataclass(frozen=True)
class _Totals:
    time: float
    denials: int
    bytes_out: int


class LastMinute:
    """What one sandbox did in the last minute, as running totals sampled at each heartbeat."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._denials = 0
        self._samples: deque[_Totals] = deque()
        self._warned = -MINUTE

    def count(self, events: Iterable[Event]) -> None:
        # What is refused only because the sandbox is cut says nothing about the guest.
        self._denials += sum(e.count for e in events if e.verdict is Verdict.DENY and e.reason != Reason.CUT)

    def check(self, thresholds: Thresholds | None, bytes_out: int, now: float) -> Alarm | None:
        """`bytes_out` is Guard's lifetime total, which shows an upload while it runs. `now` is monotonic."""
        latest = _Totals(now, self._denials, bytes_out)
        self._samples.append(latest)
        while self._samples[0].time < now - MINUTE:
            self._samples.popleft()
        excess = _excess(thresholds, self._samples[0], latest) if thresholds else ""
        if not thresholds or not excess:
            return None
        if thresholds.action == "warn":
            if now < self._warned + MINUTE:
                return None
            self._warned = now
        self._samples = deque([latest])  # one excess raises one alarm
        return Alarm(
            thresholds.action, "watchdog", HostEvent(EventType.THRESHOLD_EXCEEDED, excess, subject=thresholds.action)
        )


def _excess(thresholds: Thresholds, first: _Totals, last: _Totals) -> str:
    for amount, unit, most in (
        (last.denials - first.denials, "denials", thresholds.denials_per_minute),
        (last.bytes_out - first.bytes_out, "bytes out", thresholds.bytes_out_per_minute),
    ):
        if most is not None and amount > most:
            return f"{amount:,} {unit} within a minute; the threshold is {most:,}"
    return ""
