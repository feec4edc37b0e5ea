"""What Airlock asks of a backend. Code outside this package uses nothing else, and never asks which backend it has."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from airlock.library.backend import Result, capture

GUEST_USER = "agent"
GUEST_ID = 1000
_SYNC_SECONDS = 600


class Degraded(Exception):
    """From a health check: it works, with less protection than it could have."""


# By subject. Each check says what it found, or raises Degraded or Failure.
HealthChecks = Mapping[str, Callable[[], str]]


class Power(StrEnum):
    STOPPED = "stopped"
    RUNNING = "running"
    FROZEN = "frozen"


@dataclass(frozen=True)
class Disk:
    """A staged host folder that the guest sees."""

    source: str
    guest_path: str
    read_only: bool = False
    recursive: bool = False


@dataclass(frozen=True)
class Machine:
    """An instance as it should be."""

    name: str
    image: str
    virtual: bool
    cpus: int
    memory: int
    disk: int | None  # None where the pool cannot enforce a size
    processes: int
    wire: str  # the guest's end of the link, as the host names it
    policy_hash: str
    nesting: bool = False
    uid: int | None = None  # the host's ids that the guest's user stands for
    gid: int | None = None
    disks: tuple[Disk, ...] | None = ()  # None while it is down: each start attaches them anew
    link: str = ""  # its network, for a backend that does not leave the guest's address to DHCP
    disk_is_set: bool = False  # by a person, so it comes before defaults when space is short


@dataclass(frozen=True)
class Drift:
    """One setting in which an instance differs from its Machine."""

    setting: str
    actual: str | None
    wanted: str | None
    needs_restart: bool

    def __str__(self) -> str:
        return f"{self.setting}: {self.actual or 'unset'} -> {self.wanted or 'unset'}"


@dataclass(frozen=True)
class Snapshot:
    name: str
    created: str


class Images(Protocol):
    """Prepared images and their spares. Each is a stopped instance, which `Backend` can find and delete."""

    def instances(self) -> list[str]:
        """The names of all instances, of other hosts in a cluster too."""

    def local_digest(self, image: str) -> str:
        """What a base image's name stands for now, or nothing if only a server can tell."""

    def is_protected(self, name: str) -> bool:
        """Whether the operator has told the backend not to delete it."""

    def keep(self, builder: str, name: str) -> None:
        """Turn a stopped instance into an image of that name."""

    def copy(self, image: str, machine: Machine) -> None: ...

    def make_spare(self, image: str, draft: str, name: str) -> None:
        """A copy that is quick to start. It is called `draft` until it is whole."""

    def take(self, spare: str, machine: Machine) -> bool:
        """Give the spare the machine's name, for a start to `define`. False if it is gone."""


class Backend(Protocol):
    runs_as_owner: bool  # so it needs the owner's ids even for a guest with no mounts

    @property
    def images(self) -> Images | None:
        """None where each guest is provisioned in place."""
        return None

    def health_checks(self) -> HealthChecks:
        """What `airlock doctor` looks at."""

    def power(self, name: str) -> Power | None:
        """None when there is no such instance. Fails for one that Airlock did not create."""

    def image_digest(self, image: str, virtual: bool) -> tuple[str, str]:
        """The image's SHA-256, and a reference to exactly that image."""

    def enforces_disk_size(self) -> bool: ...

    def making_room(self, name: str) -> AbstractContextManager[object]:
        """Around Airlock's own writes in a guest, which may have filled its disk."""
        return nullcontext()

    def is_full(self, name: str) -> bool:
        """Whether the host knows that a running guest has next to no room."""
        return False

    def tend_disks(self) -> None:
        """Fit the limits of the guests that run to the free space. Called every few seconds."""
        return

    def require_free(self, name: str) -> None:
        """Fail if another host holds the name, where hosts share one set of names."""

    def create(self, machine: Machine) -> None: ...

    def drift(self, machine: Machine) -> list[Drift]: ...

    def undeclared_devices(self, name: str) -> list[str]: ...

    def define(self, machine: Machine) -> None:
        """Make the instance's whole configuration that of `machine`."""

    def label(self, name: str, policy_hash: str) -> None: ...

    def start(self, name: str) -> None:
        """Returns once commands can run in the guest."""

    def stop(self, name: str, force: bool = False) -> None: ...

    def freeze(self, name: str) -> None: ...

    def thaw(self, name: str) -> None: ...

    def settle(self, name: str) -> None:
        """Wait for any change to the instance that a killed command has left going."""
        return

    def flush(self, name: str) -> None:
        """Have the guest's files on the host's disk. A running VM has a cache of its own, which only it can write."""
        if self.power(name) is Power.RUNNING:
            self.run(name, ["sync"], timeout=_SYNC_SECONDS)

    def delete(self, name: str) -> None: ...

    def snapshots(self, name: str) -> list[Snapshot]: ...

    def take_snapshot(self, name: str, snapshot: str) -> None: ...

    def restore_snapshot(self, name: str, snapshot: str) -> None: ...

    def delete_snapshot(self, name: str, snapshot: str) -> None: ...

    def run(self, name: str, argv: Sequence[str], stdin: str = "", timeout: float = 60) -> Result:
        """Run as guest root. Only the end of a long output is kept, and a command that overruns is a Failure."""
        return capture(self.command(name, argv, {}, user=0, cwd="/", piped=True), stdin, timeout)

    def command(
        self, name: str, argv: Sequence[str], env: Mapping[str, str], user: int, cwd: str, piped: bool = False
    ) -> list[str]:
        """The host command that runs `argv` in the guest: for a terminal, unless it is `piped`."""

    def has_failed(self, status: int, errors: str) -> bool:
        """Whether a `command` for a terminal ended so by a failure of its own. `errors` are not the guest's."""
        return status in (1, 255)

    def console_command(self, name: str) -> list[str]: ...
