"""Root's part in a transfer: it starts a script in the guest, and hands the pipes to a process of the owner's."""

import importlib.resources
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO

from airlock.host import guest_process, layout
from airlock.host.backends.interface import GUEST_ID
from airlock.host.guest.shell import quoted
from airlock.host.owner import Owner
from airlock.host.unprivileged import run_as
from airlock.host.workspace import receive, send
from airlock.host.workspace.mirror import Mirror, sweep
from airlock.host.workspace.progress import Progress
from airlock.host.workspace.source import PermittedFolder, Source
from airlock.library.backend import Failure, capture
from airlock.library.profile import WORKSPACE

COPY_SECONDS = 3600
OWNER_SECONDS = 120  # for a job that waits for no guest, and during which the sandbox's lock may be held
_STEP_SECONDS = 600


@dataclass(frozen=True)
class Transfer:
    name: str
    owner: Owner
    limit: int  # the size of the sandbox's disk
    # Gives the host's command that runs a command in the guest, as root or not.
    command: Callable[[Sequence[str], bool], list[str]]
    workspace: str = WORKSPACE
    store: str = "/var/lib/airlock-workspace"
    user: str = f"{GUEST_ID}:{GUEST_ID}"

    def has_copy(self) -> bool:
        """Whether the guest has the copy that the mirror is of."""
        mirrored = self._with_mirror(lambda mirror: mirror.state().id if mirror.exists() else "")
        return bool(mirrored) and mirrored == self._ask("held_copy").strip()

    def copy_in(self, permitted: PermittedFolder) -> None:
        """There must be no mirror."""
        free = self._ask("prepare", self.user).strip()
        room = min(int(free) << 10, self.limit) if free.isdecimal() and len(free) < 20 else self.limit
        progress = Progress(f"Copying {permitted.folder.name}")

        def job(mirror: Mirror, to_guest: IO[bytes], _: IO[bytes]) -> None:
            progress.show("listing the files")
            with suppress(BrokenPipeError), to_guest:  # the guest's status tells of that
                send.send(Source(permitted), mirror, room, to_guest, progress)

        with closing(progress):
            try:
                self._stream(self._script("unpack", False, "unpack"), job, COPY_SECONDS)
            except Failure:
                self._with_mirror(Mirror.delete)
                raise
            self._ask("move_in")

    def export(self, with_history: bool, seconds: float, ignored: Sequence[str] = ()) -> None:
        """Bring the mirror up to date. `ignored` are files that Airlock itself put in the workspace."""

        def job(mirror: Mirror, to_guest: IO[bytes], from_guest: IO[bytes]) -> None:
            with suppress(BrokenPipeError), to_guest:
                to_guest.write(receive.request(mirror, ignored))
            try:
                receive.receive(mirror, from_guest, self.limit, with_history)
            except Failure as failure:
                raise Failure(quoted(str(failure))) from None  # it may quote the guest

        self._stream(self._script("export", True, "export_work", "all" if with_history else "files"), job, seconds)

    def retire(self) -> str:
        self._with_mirror(lambda _: sweep())
        return self._with_mirror(Mirror.retire)

    def branch_off(self) -> str:
        return self._with_mirror(Mirror.branch_off)

    def _with_mirror(
        self, job: Callable[[Mirror], str | None], seconds: float = OWNER_SECONDS, pipes: Sequence[IO[bytes]] = ()
    ) -> str:
        def locked() -> str:
            with (mirror := Mirror.named(self.name)).locked():
                return job(mirror) or ""

        layout.make_workspaces(*self.owner.own_ids)
        return run_as(self.owner, locked, seconds, pipes)

    def _script(self, name: str, as_root: bool, *call: str) -> list[str]:
        scripts = importlib.resources.files(__package__) / "scripts"
        text = "".join((scripts / f"{part}.sh").read_text() for part in ("common", name))
        return self.command(["/bin/sh", "-c", f'{text}"$@"', "airlock", self.workspace, self.store, *call], as_root)

    def _ask(self, *call: str) -> str:
        result = capture(self._script("unpack", True, *call), "", _STEP_SECONDS)
        if result.status:
            raise Failure(f"could not copy the workspace. The guest said: {quoted(result.stderr)}")
        return result.stdout

    def _stream(self, command: list[str], job: Callable[[Mirror, IO[bytes], IO[bytes]], None], seconds: float) -> None:
        guest, deadline, cause = guest_process.GuestProcess(command), time.monotonic() + seconds, ""
        pipes = (guest.input, guest.output)
        try:
            self._with_mirror(lambda mirror: job(mirror, *pipes), seconds, pipes)
        except Failure as failure:
            cause, deadline = str(failure), time.monotonic() + guest_process.GRACE_SECONDS
        except BaseException:
            deadline = 0
            raise
        finally:
            guest.end(deadline - time.monotonic())
        said = quoted(guest.errors) if guest.status else ""
        if cause or guest.status:
            raise Failure((cause or "the guest's part failed") + (f". The guest said: {said}" if said else ""))
