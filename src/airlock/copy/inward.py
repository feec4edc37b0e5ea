"""Copies into a guest.

The host sends a tar archive that holds the source under the name `new`, and last a script named `finish`. The guest's
receive.sh touches the target only if that has arrived, so a copy that fails or is killed on the way changes nothing.

Folders travel open to their owner, since BusyBox tar cannot fill a read-only one. `finish` gives them their true modes.
"""

import io
import os
import shlex
import stat
import tarfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from airlock.copy import guest
from airlock.copy.names import MAX_DEPTH, Source, anchored, draft_name
from airlock.host.handles import opened, path_of, walked
from airlock.library.backend import Failure

_ROOT = "new"


def copy_in(path: str, sandbox: str, target: str, report: Callable[[str, str], None]) -> None:
    """`report` gets the path and the reason for each thing that is left out of a copy that goes on."""
    source, stage = Source.parse(path), draft_name()
    with ExitStack() as stack:
        folder = stack.enter_context(walked(source.folder))
        handle = stack.enter_context(walked(source.member, folder))
        script = stack.enter_context(guest.Script(sandbox, guest.RECEIVE, anchored(target), source.label, stage))
        script.output.close()
        with (
            suppress(BrokenPipeError),  # the guest's status tells why
            tarfile.open(fileobj=script.input, mode="w|", format=tarfile.GNU_FORMAT) as archive,
        ):
            packer = _Packer(archive, stage, _umask(), report)
            packer.add(handle, _ROOT, path.rstrip("/"))
            packer.finish()
    if script.status:
        raise Failure(f"the guest did not take all of it (status {script.status}){script.quoted_errors}")


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


@dataclass(frozen=True)
class _Packer:
    archive: tarfile.TarFile
    stage: str  # the guest's folder for this copy, which a shared mount can put inside the source
    umask: int
    report: Callable[[str, str], None]
    commands: list[str] = field(default_factory=list)

    def add(self, handle: int, name: str, path: str) -> None:
        """Send what `handle` refers to under this name. `path` is for messages only."""
        status, header = os.fstat(handle), tarfile.TarInfo(name)
        header.mode = status.st_mode & 0o777 & ~self.umask
        if stat.S_ISDIR(status.st_mode):
            self._folder(handle, header, path)
        elif stat.S_ISLNK(status.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, os.readlink("", dir_fd=handle)
            self.archive.addfile(header)
        elif not stat.S_ISREG(status.st_mode):
            self.report(path, "it is a FIFO, a device or a socket, which cannot be copied")
        elif self._readable(handle, os.R_OK, path):
            header.size = status.st_size
            self._file(handle, header, path)

    def finish(self) -> None:
        text, header = os.fsencode(" &&\n".join(self.commands)), tarfile.TarInfo("finish")
        header.size = len(text)
        self.archive.addfile(header, io.BytesIO(text))

    def _file(self, handle: int, header: tarfile.TarInfo, path: str) -> None:
        with path_of(handle).open("rb") as file:
            try:
                self.archive.addfile(header, file)
            except BrokenPipeError:
                raise
            except OSError as error:
                raise Failure(f"nothing was changed, since {path!r} shrank or failed while read ({error})") from None

    def _folder(self, handle: int, header: tarfile.TarInfo, path: str) -> None:
        mode = header.mode
        header.type, header.mode = tarfile.DIRTYPE, mode | stat.S_IRWXU
        self.archive.addfile(header)
        if self._readable(handle, os.R_OK | os.X_OK, path):
            for name in sorted({child.name for child in path_of(handle).iterdir()} - {self.stage}):
                self._child(handle, name, f"{header.name}/{name}", f"{path}/{name}")
        if mode != header.mode:
            self.commands.append(shlex.join(["chmod", f"{mode:o}", header.name]))

    def _child(self, folder: int, leaf: str, name: str, path: str) -> None:
        if name.count("/") >= MAX_DEPTH:
            raise Failure(f"nothing was changed, since it has folders more than {MAX_DEPTH} deep")
        try:
            with opened(leaf, folder) as handle:
                self.add(handle, name, path)
        except FileNotFoundError:
            self.report(path, "it was removed during the copy")

    def _readable(self, handle: int, access: int, path: str) -> bool:
        if not (allowed := os.access(path_of(handle), access)):
            self.report(path, "you may not read it")
        return allowed
