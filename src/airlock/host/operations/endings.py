"""Why a command in a guest ended, when Airlock ended it.

Whatever stops a guest first leaves a note that says who did and why. A command that started before the note was
written was ended by that stop. The journal cannot serve: it learns of a stop, and of a removal, only afterwards.
"""

import os
import sys
import time
from contextlib import suppress

from airlock.host import backends, files
from airlock.host.backends.interface import Power
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure
from airlock.protocol.quarantine import QuarantineRecord
from airlock.terminal.client import Leaving, Left
from airlock.text import printable

# By the first words of the `airlock` command that stops the guest.
_CAUSES = {
    "rm": "is being removed by {who}",
    "restart": "was restarted by {who}",
    "start": "was restarted by {who}",
    "snapshot": "is being restored to a snapshot by {who}",
    "quarantine": "was quarantined by {who}",
    "host contain": "was quarantined",
    "host expire": "reached the end of its ttl",
    "host halt": "was stopped because this host is shutting down",
}
BY_WANTED_STATE = {"started": _CAUSES["restart"], "absent": _CAUSES["rm"]}
# What a backend's command gives when it could not start the guest's, or lost it.
_UNCLEAR = (129, 137, 143, 255)


def announce(paths: SandboxPaths, cause: str = "") -> None:
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    verb = " ".join(words[: 2 if words[:1] == ["host"] else 1])
    who = "the playbook" if verb.startswith("host ") else os.environ.get("SUDO_USER") or "root"
    cause = (cause or _CAUSES.get(verb, "was stopped by {who}")).format(who=who)
    with suppress(OSError):  # a full disk must not keep a guest running
        files.write(paths.stop_note, f"{time.monotonic()} {cause}")


def _stopped_since(paths: SandboxPaths, since: float) -> str:
    """`since` is by `time.monotonic`. Empty if it was not."""
    when, _, cause = (files.read(paths.stop_note) or b"").decode(errors="replace").partition(" ")
    with suppress(ValueError):
        if float(when) >= since:
            return f"{paths.name} {cause}"
    return ""


def say(line: str) -> None:
    """To the user, whose terminal may be raw or gone."""
    with suppress(OSError):
        os.write(2, f"airlock: {printable(line)}".encode() + (b"\r\n" if os.isatty(2) else b"\n"))


class Freeze:
    """Tells a waiting caller whether to give up, since a frozen guest would keep it waiting in silence."""

    def __init__(self, paths: SandboxPaths, outwaits_a_pause: bool) -> None:
        self._paths, self._outwaits_a_pause = paths, outwaits_a_pause
        self.cause = ""

    def __call__(self) -> bool:
        if not (record := self._record()):
            self.cause = ""
            return False
        name, what = self._paths.name, "paused" if record.pause else "quarantined"
        cause = f"{name} was {what} by {record.actor} ({record.cause}), and is frozen until `airlock release {name}`"
        waits = record.pause and self._outwaits_a_pause
        if waits and cause != self.cause:
            say(f"{cause}; waiting")
        self.cause = cause
        return not waits

    def _record(self) -> QuarantineRecord | None:
        """Only once it is frozen: until then the command may yet end by itself."""
        paths = self._paths
        with suppress(Failure):
            if files.exists(paths.quarantine) and backends.of(paths).power(paths.name) is Power.FROZEN:
                record = files.unless_damaged(lambda: files.load(paths.quarantine, QuarantineRecord))
                return record or QuarantineRecord("", "its record is damaged", "the watchdog", 0)
        return None


def explain(paths: SandboxPaths, leaving: Leaving, since: float, freeze: Freeze) -> str:
    """Why it ended, unless that was the command's own doing or the user's."""
    if leaving.how is Left.GAVE_UP:
        return freeze.cause
    if leaving.how not in (Left.EXITED, Left.LOST):
        return ""
    if stopped := _stopped_since(paths, since):
        return f"the command ended because {stopped}"
    if leaving.how is Left.LOST:
        return "the process that held the command's terminal was killed, and the command with it"
    if leaving.errors and backends.of(paths).has_failed(leaving.status, leaving.errors):
        return _obstacle(paths) or f"the backend lost the command: {leaving.errors}"
    return _obstacle(paths) if leaving.status in _UNCLEAR else ""


def _obstacle(paths: SandboxPaths) -> str:
    """What keeps any command from running, if something does."""
    backend, name = backends.of(paths), paths.name
    with suppress(Failure):
        if backend.power(name) is not Power.RUNNING:
            return f"the command ended because {name} is no longer running; see `airlock status {name}`"
        if backend.run(name, ["/bin/sh", "-c", "(:)"], timeout=10).status:
            return (
                f"no process can start in {name}, which is shutting down or at its limit of processes or memory;"
                f" `airlock stop {name}` ends them all, and the profile's `resources` set the limits"
            )
    return ""
