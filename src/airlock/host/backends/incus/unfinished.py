"""Makes the creation, renaming and deletion of an instance all or nothing, through a power cut too.

Incus writes its database and the pool one after the other, and does not wait for the pool's disk. So each name that it
is about to change gets a *mark* first, and loses it once the pool is flushed. An instance whose name is marked counts
as absent, whatever Incus says: it is never started, read or copied. `Incus.delete`, which comes before every creation,
clears away what is left of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airlock.host import files, layout
from airlock.library.backend import PROJECT, Failure, incus_folder, pool_folder


def is_marked(name: str) -> bool:
    return (layout.unfinished() / name).exists()


def former_name(name: str) -> str:
    """That under which Incus lists a rename to `name`, which goes on if its caller is killed. Or else the same."""
    return (files.read(layout.unfinished() / name) or b"").decode(errors="replace") or name


def names() -> list[str]:
    return [mark.name for mark in layout.unfinished().glob("[!.]*")]


@contextmanager
def changing(*changed: str) -> Iterator[None]:
    """Around one request. If Incus refuses it, Incus has also undone it, and the names are as they were."""
    new = [name for name in changed if not is_marked(name)]
    layout.unfinished().mkdir(parents=True, exist_ok=True)
    for name in new:
        (layout.unfinished() / name).write_text(changed[0])
    files.flush(layout.unfinished())
    try:
        yield
    except Failure:
        _unmark(*new)
        raise
    flush(changed[-1])
    _unmark(*changed)


def flush(name: str) -> None:
    """Have the pool on disk, and with it all that the host's kernel holds of this instance's files."""
    own = (incus_folder() / kind / f"{PROJECT}_{name}" for kind in ("containers", "virtual-machines"))
    # That is a link into the pool, where some drivers mount a file system for each instance.
    files.flush_file_system(next(filter(Path.exists, own), pool_folder()))


def _unmark(*finished: str) -> None:
    """On disk before the guest is used, since a mark that came back would have it deleted."""
    for name in finished:
        (layout.unfinished() / name).unlink(missing_ok=True)
    files.flush(layout.unfinished())
