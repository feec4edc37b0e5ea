"""Reading the host, once for each snapshot.

While nothing happens, a reading is one question to the watchdog and a few `stat` calls for each sandbox. A journal is
followed from near its end. The stored files and the backend are read again only if something shows that they changed,
or after REFRESH_SECONDS. Whose sandbox it is, is checked each time.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path

from airlock.cli._access import visible
from airlock.cli._output import local_time
from airlock.cli._watch.denials import Denials
from airlock.cli._watch.snapshot import Denial, Proposal, Row, Sandbox, Snapshot
from airlock.host.files import Damaged
from airlock.host.journal import Reader, Record, chain
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status
from airlock.host.network.addresses import host_network
from airlock.host.operations import grants
from airlock.host.operations.status import statuses
from airlock.host.state import proposals
from airlock.host.state.proposals import ProposalState
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.policy import Decider
from airlock.protocol.control import Usage
from airlock.protocol.events import Kind
from airlock.protocol.lease import LeaseStatus

REFRESH_SECONDS = 30
BACKLOG = 512 * 1024  # bytes of a journal from before the view began
MAX_TRAFFIC = 100

_NO_TRAFFIC = (Kind.DNS, Kind.PROPOSAL)  # and "allow" beside a proposal would read as its approval


class Feed:
    def __init__(self, name: str = "") -> None:
        self._name = name
        self._followers: dict[str, _Follower] = {}

    def read(self) -> Snapshot:
        found = [paths for paths in visible() if self._name in ("", paths.name)]
        self._followers = {paths.name: self._followers.get(paths.name) or _Follower(paths) for paths in found}
        leases, followers = lease_status.lease_statuses(list(self._followers)), self._followers.values()
        sandboxes = [each.read(leases[name]) for name, each in self._followers.items()]
        traffic = [(name, record) for name, each in self._followers.items() for record in reversed(each.traffic)]
        return Snapshot(
            tuple(sorted(sandboxes, key=lambda each: each.state == "stopped")),
            (*_in_turns(each.proposals for each in followers), *_in_turns(each.denials for each in followers)),
            tuple(sorted(traffic, key=lambda each: each[1]["time"], reverse=True)[:MAX_TRAFFIC]),
        )


def _in_turns(lists: Iterable[Iterable[Row]]) -> Iterator[Row]:
    """Each sandbox's first, then each one's second, so that one guest's flood does not bury another's row."""
    for turn in zip_longest(*lists):
        yield from sorted(filter(None, turn), key=lambda row: -row.time)


class _Follower:
    """Of one sandbox."""

    def __init__(self, paths: SandboxPaths) -> None:
        self._paths = paths
        self._shown = Sandbox(paths.name, "")
        self._stamp: object = None
        self._due = 0.0
        self._samples: deque[tuple[float, Usage]] = deque(maxlen=3)
        self._decider: Decider | None = None
        self._reviews: dict[str, grants.Review] = {}
        self.proposals: list[Proposal] = []
        self._begin(0)

    def _begin(self, created: float) -> None:
        """A journal outlasts its sandbox, and what an earlier one of this name was denied is no matter for this one."""
        self._created = created
        self._reader: Reader | None = None
        self._denials = Denials(self._paths.name, created)
        self.denials: list[Denial] = []
        self.traffic: deque[Record] = deque(maxlen=MAX_TRAFFIC)

    def read(self, lease: LeaseStatus) -> Sandbox:
        stamp = (replace(lease, usage=None), *map(_changed, (self._paths.state, self._paths.run)))
        is_due = stamp != self._stamp or time.monotonic() >= self._due
        try:
            if is_due:
                self._stamp, self._due = stamp, time.monotonic() + REFRESH_SECONDS
                self._read_state()
            if self._read_journal() or is_due:
                self.denials = list(self._denials.rows(self._decider))
        except (Failure, OSError) as error:
            self._shown, self._stamp = replace(self._shown, state="unknown", note=str(error)), None
        rate_in, rate_out = self._rates(lease.usage)
        return replace(self._shown, usage=lease.usage, rate_in=rate_in, rate_out=rate_out)

    def _read_state(self) -> None:
        self.proposals = []
        (status,) = statuses([self._paths])
        window = f"open to all public hosts until {local_time(status.open_until)}" if status.open_until else ""
        self._shown = Sandbox(status.name, status.state, status.cause or window, status.owner)
        if status.created != self._created:
            self._begin(status.created)
        try:
            self.proposals = list(self._read_proposals())
        except Damaged:  # which the note tells
            self._decider = None

    def _read_proposals(self) -> Iterator[Proposal]:
        store, network = Store(self._paths), host_network()
        revision = store.revision()
        lasting = replace(revision, opened=None)
        if not self._decider or self._decider.revision != lasting:
            self._decider, self._reviews = Decider(lasting, network), {}
        for each in proposals.read(store, revision):
            if each.state is not ProposalState.PENDING:
                continue
            if each.id not in self._reviews:  # a guest that nags must not keep the verifier busy
                self._reviews[each.id] = grants.review(each, revision, network)
            yield Proposal(
                sandbox=store.name,
                created=self._created,
                id=each.id,
                time=each.time,
                count=each.count,
                entries=each.entries,
                reason=each.reason,
                review=self._reviews[each.id],
            )

    def _read_journal(self) -> bool:
        """Whether it had a new denial."""
        if not self._reader:
            self._reader = Reader(self._paths.journal)
            self._reader.skip_to_last(BACKLOG)
        since, has_denial = chain.timestamp(datetime.fromtimestamp(self._created, UTC)), False
        for record in self._reader.read():
            if record["time"] < since:
                continue
            if record.get("verdict") == "deny":
                self._denials.add(record)
                has_denial = True
            elif record["kind"] not in _NO_TRAFFIC or record["verdict"] != "allow":
                self.traffic.append(record)
        return has_denial

    def _rates(self, usage: Usage | None) -> tuple[int, int]:
        """Over the last few readings, since Guard reports at its own pace."""
        if not usage:
            self._samples.clear()
            return 0, 0
        self._samples.append((now := time.monotonic(), usage))
        then, earlier = self._samples[0]
        moved = (usage.bytes_in - earlier.bytes_in, usage.bytes_out - earlier.bytes_out)
        rate_in, rate_out = (round(amount / (now - then)) if amount > 0 else 0 for amount in moved)
        return rate_in, rate_out


def _changed(folder: Path) -> int:
    """Files are replaced by a rename, which their folder's time shows."""
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime_ns
    return 0
