"""Where everything lives on a host."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

STATE = Path("/var/lib/airlock")
LOGS = Path("/var/log/airlock")
RUN = Path("/run/airlock")
COMMAND = "/usr/local/bin/airlock"
OWNER_COMMAND = "/opt/airlock/as-owner"
GIT_HELPER = "/usr/local/bin/git-remote-airlock"


def settings() -> Path:
    return STATE / "host.json"


def watchdog_socket() -> Path:
    return RUN / ".watchdog.sock"


def workspaces(uid: int | str) -> Path:
    """That user's own folder, with the mirrors of their private copies. It outlasts their sandboxes."""
    return STATE / "workspaces" / str(uid)


def make_workspaces(uid: int, gid: int) -> None:
    workspaces(uid).mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chown(workspaces(uid), uid, gid)


def sandboxes() -> list[SandboxPaths]:
    return [SandboxPaths(record.parent.name) for record in sorted(STATE.glob("sandboxes/*/sandbox.json"))]


@dataclass(frozen=True)
class SandboxPaths:
    name: str

    @property
    def state(self) -> Path:
        """Root's alone, and removed with the sandbox."""
        return STATE / "sandboxes" / self.name

    @property
    def quarantine(self) -> Path:
        return self.state / "quarantine.json"

    def spooled(self, incident: str, pause: bool) -> Path:
        """A quarantine record that the watchdog has yet to store."""
        return RUN / f".{self.name}.{incident}.{'pause' if pause else 'quarantine'}"

    def all_spooled(self) -> list[Path]:
        return sorted(RUN.glob(f".{self.name}.incident-*"))

    @property
    def entry(self) -> Path:
        return self.state / "entry.json"

    @property
    def guard_state(self) -> Path:
        """Guard's StateDirectory."""
        return STATE.parent / "private/airlock-guard" / self.name

    @property
    def journal(self) -> Path:
        return LOGS / self.name

    @property
    def journal_anchor(self) -> Path:
        return STATE / "anchors" / self.name

    @property
    def incidents(self) -> Path:
        return STATE / "incidents" / self.name

    @property
    def staging(self) -> Path:
        """Holds the user's own folders as bind mounts, so it lies apart from all that is ever deleted."""
        return RUN.with_name("airlock-mounts") / self.name

    @property
    def run(self) -> Path:
        return RUN / self.name

    @property
    def control_socket(self) -> Path:
        return self.run / "control.sock"

    @property
    def broker_socket(self) -> Path:
        return self.run / "broker.sock"

    @property
    def events(self) -> Path:
        return self.run / "events"

    @property
    def watched(self) -> Path:
        """Exists while the airlock is built and wants a lease."""
        return self.run / "watched"

    @property
    def lock(self) -> Path:
        return RUN / f".{self.name}.lock"

    @property
    def namespace(self) -> Path:
        return Path("/run/netns") / f"airlock-{self.name}"

    @property
    def vm_namespace(self) -> Path:
        """Where a Lima sandbox's QEMU runs. No sandbox has a dot in its name."""
        return self.namespace.with_name(f"{self.namespace.name}.vm")

    @property
    def lima(self) -> Path:
        """Exists for a Lima instance, and holds its disk and snapshots."""
        return STATE / "lima" / self.name
