"""Putting the guest's changes in the owner's folder: all of them, or none.

Nothing is touched until every new file is whole on the same disk. Then each step is one rename, and an error undoes
those before it. Signals wait meanwhile. After SIGKILL or a power cut each file is whole, old or new, and the next apply
finishes the job, since a change that the owner has already is no step.
"""

import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from airlock.host import files
from airlock.host.workspace.changes import Change, changes
from airlock.host.workspace.folder import Folder, is_folder, parents
from airlock.host.workspace.merge import STAGING, Merge, Step
from airlock.host.workspace.mirror import Comparison, Mirror
from airlock.library.backend import Failure
from airlock.text import printable

_MOST_NAMED = 20


def apply(mirror: Mirror, into: Path, comparison: Comparison) -> list[Change]:
    """Gives the changes that the owner did not have yet. Only the folder that was copied uses them up."""
    state, folder, found = mirror.state(), Folder(into), changes(mirror, comparison.base, comparison.files)
    with _staging(into / f"{STAGING}-{state.id}") as staging:
        merge = Merge(mirror, folder, found, staging)
        merge.stage()
        if merge.conflicts:
            raise _refusal(merge.conflicts, mirror.name)
        for step in merge.steps:
            if step.change.new and not step.new.is_symlink():
                files.flush(step.new)
        with _without_signals(), ExitStack() as undo:
            _take(merge.steps, folder, undo)
            if into == Path(state.folder):
                mirror.amend(applied=comparison.files, shared=comparison.shared, reviewed=None)
            undo.pop_all()
    _prune(merge.steps, folder)
    return [step.change for step in merge.steps]


def _take(steps: Sequence[Step], folder: Folder, undo: ExitStack) -> None:
    for step in sorted(steps, key=lambda step: bool(step.change.new)):  # deletions make way for the rest
        try:
            _take_one(step, folder, undo)
        except OSError as error:
            raise Failure(f"nothing was changed: {printable(step.path)}: {error.strerror}") from error
    for path in {"", *(parent for step in steps for parent in parents(step.path))}:
        with suppress(FileNotFoundError, NotADirectoryError), folder.opened(path) as handle:
            os.fsync(handle)


def _take_one(step: Step, folder: Folder, undo: ExitStack) -> None:
    for parent in parents(step.path):
        if not folder.status(parent):
            _make_folder(folder, parent)
            undo.callback(_remove_folder, folder, parent)
    if not step.found and is_folder(folder.status(step.path)):
        _clear(folder, step.path, undo)
    if _identity(folder.status(step.path)) != _identity(step.found):
        raise Failure(f"nothing was changed: {printable(step.path)} was edited just now; apply again")
    if step.change.new:
        _move_in(step.new, folder, step.path)
    else:
        _move_out(folder, step.path, step.old)
    if step.found:
        undo.callback(_move_in, step.old, folder, step.path)
    else:
        undo.callback(_move_out, folder, step.path, step.new)


def _clear(folder: Folder, path: str, undo: ExitStack) -> None:
    """A folder that holds only empty folders makes way for a file."""
    for name in folder.names(path):
        _clear(folder, f"{path}/{name}", undo)
    with folder.opened(path) as handle:
        mode = os.fstat(handle).st_mode
    _remove_folder(folder, path)
    undo.callback(_make_folder, folder, path, mode)


def _prune(steps: Sequence[Step], folder: Folder) -> None:
    """Remove the folders that deletions left empty, as git does."""
    for path in sorted({each for step in steps if not step.change.new for each in parents(step.path)}, reverse=True):
        with suppress(OSError):
            _remove_folder(folder, path)


def _identity(status: os.stat_result | None) -> object:
    return status and (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns)


def _move_in(staged: Path, folder: Folder, path: str) -> None:
    with folder.beside(path) as (parent, name):
        os.rename(staged, name, dst_dir_fd=parent)


def _move_out(folder: Folder, path: str, staged: Path) -> None:
    with folder.beside(path) as (parent, name):
        os.rename(name, staged, src_dir_fd=parent)


def _make_folder(folder: Folder, path: str, mode: int = 0o777) -> None:
    with folder.beside(path) as (parent, name):
        os.mkdir(name, mode & 0o7777, dir_fd=parent)


def _remove_folder(folder: Folder, path: str) -> None:
    with folder.beside(path) as (parent, name):
        os.rmdir(name, dir_fd=parent)


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    shutil.rmtree(path, ignore_errors=True)  # of an apply that was killed
    path.mkdir(mode=0o700)
    try:
        (path / ".gitignore").write_text("*\n")
        yield path
    finally:
        shutil.rmtree(path)


@contextmanager
def _without_signals() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _refusal(conflicts: dict[str, str], name: str) -> Failure:
    named = [f"  {printable(path)}: {printable(cause)}" for path, cause in sorted(conflicts.items())[:_MOST_NAMED]]
    more = [f"  and {len(conflicts) - _MOST_NAMED:,} more"] if len(conflicts) > _MOST_NAMED else []
    cure = f"settle these on either side and apply again, or `airlock fetch {name}` and merge with git"
    return Failure("\n".join(["nothing was changed, because of:", *named, *more, cure]))
