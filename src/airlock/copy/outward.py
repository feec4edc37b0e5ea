"""Copies out of a guest.

tar pads a file that shrinks or fails while it is read, and says so only in its exit status. So no file is known to be
whole until the guest has finished. Until then everything waits in a spool file that has no name, on the target's disk,
and a copy that fails or is killed leaves nothing behind.
"""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO

from airlock.copy import archive, guest
from airlock.copy.names import Source, anchored
from airlock.copy.writer import Writer
from airlock.host import room
from airlock.host.handles import is_folder, path_of, status_of, walked
from airlock.library.backend import Failure

_LEFT_OUT = 3  # from send.sh: what it sent is whole, but tar passed something over


def copy_out(sandbox: str, path: str, target: str, report: Callable[[str, str], None]) -> None:
    """`report` gets the path and the reason for each thing that is left out of a copy that goes on."""
    source = Source.parse(path)
    with ExitStack() as stack:
        folder, name, inside = _destination(stack, target, source.label)
        spool = _spool(stack, folder, name)
        script = guest.Script(sandbox, guest.SEND, source.folder, source.member)
        tree = _fetch(script, spool, source.member)
        if target.endswith("/") and not inside and not isinstance(tree, archive.Folder):
            raise Failure(f"there is no folder {target}; make it first")
        if tree:
            Writer(spool, report).write(tree, folder, name, str(PurePath(target, name) if inside else target))
        if script.status == _LEFT_OUT or not tree:
            raise Failure(f"the guest left something out; a socket cannot be copied{script.quoted_errors}")


def _destination(stack: ExitStack, target: str, label: str) -> tuple[int, str, bool]:
    """The folder and the name that the copy gets, and whether that folder is the target."""
    parent, _, name = anchored(target).rstrip("/").rpartition("/")
    folder, name = stack.enter_context(walked(f"{parent}/")), name or "."
    if status_of(folder, name):
        existing = stack.enter_context(walked(name, folder))
        if is_folder(existing):
            return existing, label, True
    return folder, name, False


def _spool(stack: ExitStack, folder: int, name: str) -> IO[bytes]:
    """In the first folder that the copy writes in."""
    status = status_of(folder, name)
    if status and stat.S_ISDIR(status.st_mode):
        folder = stack.enter_context(walked(name, folder))
    if not os.access(path_of(folder), os.W_OK):
        raise Failure("you cannot write in the target's folder; change its mode, or copy to another")
    return stack.enter_context(tempfile.TemporaryFile(dir=f"{path_of(folder)}/."))


def _fetch(script: guest.Script, spool: IO[bytes], member: str) -> archive.Node | None:
    """Returns only if every file in the tree is whole."""
    try:
        with script:
            tree = archive.read(script.output, spool, member, room.for_transfer(path_of(spool.fileno())))
    except archive.BadArchive as error:
        raise Failure(f"nothing was changed, since the guest sent {error}{script.quoted_errors}") from None
    if script.status not in (0, _LEFT_OUT):
        raise Failure(
            f"nothing was changed, since the guest could not read all of it (status {script.status}); "
            f"it must exist, be readable and not change meanwhile{script.quoted_errors}"
        )
    return tree
