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


def template(name: str) -> Path:
    return STATE / "templates" / f"{name}.json"


def templates() -> list[str]:
    return sorted({path.name.partition(".")[0] for path in STATE.glob("templates/[!.]*")})


def images() -> Path:
    return STATE / "images"


def unfinished() -> Path:
    """A mark for each Incus instance that is being created, renamed or deleted."""
    return STATE / "unfinished"


def logins() -> Path:
    """Root's alone, with a folder for each login."""
    return STATE / "logins"


def spare(document: Path) -> Path:
    return document.with_name(f"{document.name}.spare")


def sandbox_names() -> list[str]:
    """Of every folder, whether or not its sandbox exists."""
    return sorted(folder.name for folder in STATE.glob("sandboxes/*"))


def sandboxes() -> list[SandboxPaths]:
    return [paths for paths in map(SandboxPaths, sandbox_names()) if paths.exists()]


@dataclass
class SandboxPaths:
    name: str

    def __post_init__(self) -> None:
        name = self.name

        self.state = STATE / "sandboxes" / name  # root's alone, and removed with the sandbox
        self.record = self.state / "sandbox.json"
        self.revision = self.state / "revision.json"
        self.secrets = self.state / "secrets.json"
        self.proposals = self.state / "proposals.json"
        self.quarantine = self.state / "quarantine.json"
        self.entry = self.state / "entry.json"
        self.renewals = self.state / "renewals.json"
        self.watcher_progress = self.state / "watcher.json"
        self.guard_state = STATE.parent / "private/airlock-guard" / name  # Guard's StateDirectory
        self.spent = self.guard_state / "spent"
        self.names = self.guard_state / "names"
        self.lima = STATE / "lima" / name  # exists for a Lima instance, and holds its disk and snapshots

        self.journal = LOGS / name
        self.journal_anchor = STATE / "anchors" / name
        self.claim = STATE / "claims" / name  # holds the id of the user whose `airlock run` began its journal
        self.incidents = STATE / "incidents" / name

        self.run = RUN / name
        self.control_socket = self.run / "control.sock"
        self.broker_socket = self.run / "broker.sock"
        self.events = self.run / "events"
        self.watched = self.run / "watched"  # exists while the airlock is built and wants a lease
        self.published = self.run / "published"  # exists once `airlock port` has been used in this airlock
        self.booting = self.run / "booting"  # from a start until the guest's network is seen to be up
        self.lease = self.run / "lease.json"
        self.reported = self.run / "reported.json"
        self.ready = self.run / "ready"  # exists once `airlock run` has brought it up, and so need only enter it
        self.login = self.run / "login"  # where its Guard, and nobody else, sees the folder of its login
        self.sessions = self.run / "sessions"
        self.stop_note = RUN / f".{name}.stopped"  # outlasts the sandbox, for the commands that the stop ended
        self.lock = RUN / f".{name}.lock"
        # That lock is let go while a guest works, and a second play or `airlock run` must not step in then.
        self.converge_lock = RUN / f".{name}.converge.lock"
        self.run_lock = RUN / f".{name}.run.lock"  # held by the `airlock run --rm` that made it
        self.login_lock = RUN / f".{name}.login.lock"  # held by `airlock login`
        # Holds the user's own folders as bind mounts, so it lies apart from all that is ever deleted.
        self.staging = RUN.with_name("airlock-mounts") / name

        self.namespace = Path(f"/run/netns/airlock-{name}")
        # Where a Lima sandbox's QEMU runs. No sandbox has a dot in its name.
        self.vm_namespace = Path(f"{self.namespace}.vm")

    def exists(self) -> bool:
        """The record is written first and removed last, so either of the others shows that it was lost."""
        return self.record.exists() or spare(self.record).exists() or self.secrets.exists()

    def spooled(self, incident: str, pause: bool) -> Path:
        """A quarantine record that the watchdog has yet to store."""
        return RUN / f".{self.name}.{incident}.{'pause' if pause else 'quarantine'}"

    def all_spooled(self) -> list[Path]:
        return sorted(RUN.glob(f".{self.name}.incident-*"))
