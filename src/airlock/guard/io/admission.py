"""How many connections Guard takes, and which.

The last of them are kept for the model. When only those are left, a connection to any other host is refused. One that
has yet to say where it leads (to the explicit proxy, to the address that names share, or DNS over TCP) is taken on
trial: if it has not turned out to be the model's by the time that its place is needed, it is reset. So connections
to other hosts, however many and however idle, never keep one to the model out.
"""

import asyncio
import resource
from typing import Protocol

from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict

from ..counters import Share
from ..messages import Destination
from ..refusal import Refusal
from ..server import Guard

MIN_CONNECTIONS = 1024  # or twice max_concurrent_requests, if that is more


class Client(Protocol):
    @property
    def to(self) -> Destination: ...


class Admission:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._open: set[asyncio.Task[None]] = set()
        self._on_trial: dict[asyncio.Task[None], Client] = {}  # oldest first
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
        self._room = (descriptors - 128) // 2  # each has an origin, and the control socket must always get through

    @property
    def crowded(self) -> bool:
        """Until it is, `admit` need not be told where a connection leads."""
        most, share = self._most, Share.REST if self._guard.config.model_hosts else Share.ALL
        return len(self._open) >= share.of(most, min(most, MIN_CONNECTIONS))

    def admit(self, to: Destination, outside: bool) -> bool:
        """Refuses, or says whether the connection is on trial. `outside` is the host's own socket to the model."""
        self._guard.require_lease()
        if not self.crowded:
            return False
        for_model = outside or self._is_model(to)
        if not for_model and (to.host or not self._guard.config.model_hosts):
            raise self._refusal()
        if len(self._open) >= self._most:
            self._make_room()
        return not for_model

    def add(self, task: asyncio.Task[None], on_trial: Client | None) -> None:
        self._open.add(task)
        if on_trial:
            self._on_trial[task] = on_trial
        task.add_done_callback(self._remove)

    @property
    def _most(self) -> int:
        return min(max(MIN_CONNECTIONS, 2 * (self._guard.counters.limits.max_concurrent_requests or 0)), self._room)

    def _is_model(self, to: Destination) -> bool:
        config = self._guard.config
        return config.share(to.host) is Share.MODEL and config.guest.connect(to.host, to.port).allowed

    def _make_room(self) -> None:
        while self._on_trial:
            task = next(iter(self._on_trial))
            if not self._is_model(to := self._on_trial.pop(task).to):
                self._open.remove(task)
                task.cancel()
                self._guard.refused(Event(Kind.CONNECT, Verdict.DENY, host=to.host, port=to.port), self._refusal())
                return
        raise self._refusal()

    def _remove(self, task: asyncio.Task[None]) -> None:
        self._open.discard(task)
        self._on_trial.pop(task, None)

    def _refusal(self) -> Refusal:
        kept = ", of which the last are kept for the model" if self._guard.config.model_hosts else ""
        return Refusal(Reason.CONNECTION_LIMIT, f"{self._most} connections{kept}")
