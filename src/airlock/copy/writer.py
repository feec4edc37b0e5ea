"""Writes a guest's tree on the host.

Folders merge. A file or link is made as a draft in its own folder and then renamed, so each name holds either the old
thing or the whole new one. No link is followed, only files and links are ever replaced, and no .git of the owner's is
merged into unless it is named. As with `cp -r`, what cannot be written is reported and the rest goes on.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from airlock.copy.archive import File, Folder, Link, Node, chunks
from airlock.copy.names import draft_name
from airlock.host.handles import opened, path_of, status_of
from airlock.library.backend import Failure

_ACL = "system.posix_acl_access"


@dataclass(frozen=True)
class Writer:
    spool: IO[bytes]
    report: Callable[[str, str], None]

    def write(self, node: Node, folder: int, name: str, path: str) -> None:
        """Give `node` this name in this folder. `path` is for messages only."""
        try:
            old = status_of(folder, name)
            if isinstance(node, Folder):
                self._folder(node, folder, name, old, path)
            elif isinstance(node, File):
                self._file(node, folder, name, old)
            elif isinstance(node, Link):
                with _replacing(folder, name, old) as draft:
                    os.symlink(node.target, draft, dir_fd=folder)
            else:
                raise Failure("in the guest it is a FIFO or a device, which cannot be copied")
        except Failure as failure:
            self.report(path, str(failure))
        except OSError as error:
            self.report(path, str(error.strerror))

    def _folder(self, node: Folder, folder: int, name: str, old: os.stat_result | None, path: str) -> None:
        if not old:
            os.mkdir(name, node.mode | stat.S_IRWXU, dir_fd=folder)
        elif not stat.S_ISDIR(old.st_mode):
            raise Failure("a folder cannot replace a file or a link; remove it first")
        with opened(name, folder, os.O_PATH | os.O_DIRECTORY) as handle:
            for child_name, child in node.children.items():
                if child_name.casefold() == ".git" and status_of(handle, child_name):
                    cause = "it is your git folder, and your git would run what the guest put there; use airlock fetch"
                    self.report(f"{path}/{child_name}", cause)
                else:
                    self.write(child, handle, child_name, f"{path}/{child_name}")
            if not old and (lent := stat.S_IRWXU & ~node.mode):
                path_of(handle).chmod(stat.S_IMODE(os.fstat(handle).st_mode) & ~lent)

    def _file(self, node: File, folder: int, name: str, old: os.stat_result | None) -> None:
        old_file = old if old and stat.S_ISREG(old.st_mode) else None
        if old_file and not os.access(name, os.W_OK, dir_fd=folder, follow_symlinks=False):
            raise Failure("it is read-only; change its mode, or remove it first")
        with _replacing(folder, name, old) as draft, _new_file(folder, draft, 0o600 if old_file else node.mode) as new:
            self.spool.seek(node.offset)
            with os.fdopen(new, "wb", closefd=False) as file:
                file.writelines(chunks(self.spool, node.size))
            if old_file:
                _inherit(new, old_file)
                _inherit_acl(new, f"{path_of(folder)}/{name}")
                os.fsync(new)


@contextmanager
def _replacing(folder: int, name: str, old: os.stat_result | None) -> Iterator[str]:
    """The name of a draft, which takes the place of `name` if the block ends well."""
    if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISLNK(old.st_mode)):
        raise Failure("a file cannot replace a folder, a FIFO, a device or a socket; remove it first")
    draft = draft_name()
    try:
        yield draft
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


@contextmanager
def _new_file(folder: int, name: str, mode: int) -> Iterator[int]:
    """It gets its name only once the block ends, so that not even SIGKILL leaves a part of it."""
    with ExitStack() as stack:
        try:
            handle = stack.enter_context(opened(".", folder, os.O_WRONLY | os.O_TMPFILE, mode))
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:  # NFS, for one, has no files without a name
                raise
            yield stack.enter_context(opened(name, folder, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        else:
            yield handle
            os.link(path_of(handle), name, dst_dir_fd=folder)


def _inherit(new: int, old: os.stat_result) -> None:
    """The same people may use it as before, but a guest's bytes never run with their rights."""
    try:
        os.fchown(new, old.st_uid, old.st_gid)
    except PermissionError:
        raise Failure("a new file could not keep its owner and group; remove it first") from None
    os.fchmod(new, old.st_mode & 0o777)


def _inherit_acl(new: int, old: str) -> None:
    """With an ACL, the mode's middle digit is a mask, and would otherwise pass to the file's group."""
    if _ACL in os.listxattr(old, follow_symlinks=False):
        os.setxattr(new, _ACL, os.getxattr(old, _ACL, follow_symlinks=False))
    elif _ACL in os.listxattr(new):  # from its folder's default
        os.removexattr(new, _ACL)
