"""Noticing that a read-only path was replaced, and whether its sandbox is to blame.

The kernel protects a mount point from rename only in a namespace that has the mount, and guest root can leave the one
it was given. That cannot be prevented, but it also takes the host's mount away, and so it shows. It does not show who
did it, so a path that another running sandbox was free to write is excused. The excuse is kept until the next start,
because the path stays replaced after that other sandbox has stopped. A record that cannot be read excuses nothing.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airlock.host import files, layout
from airlock.host.mounts.planning import Share
from airlock.library.backend import Failure
from airlock.text import printable

_RECORD = "protected.json"


@dataclass(frozen=True)
class _Protected:
    sources: Mapping[str, str]  # by mount point
    writable: tuple[str, ...] = ()  # the sources of whole mounts

    def leaves_free(self, path: Path) -> bool:
        """Whether its guest may rename that path."""
        protected = map(Path, self.sources.values())
        is_held = any(path.is_relative_to(other) or other.is_relative_to(path) for other in protected)
        return not is_held and any(Path(folder) in path.parents for folder in self.writable)


@dataclass(frozen=True)
class _Excused:
    sources: tuple[str, ...] = ()


def record_file(staging: Path) -> Path:
    return staging / _RECORD


def documents(staging: Path) -> dict[Path, type]:
    return {record_file(staging): _Protected, _excused_file(staging): _Excused}


def record(staging: Path, targets: Mapping[Path, Share]) -> None:
    sources = {
        str(target / path): str(share.source / path)
        for target, share in targets.items()
        for path in share.read_only_paths
    }
    writable = tuple(str(share.source) for share in targets.values() if share.mount.writable)
    _excused_file(staging).unlink(missing_ok=True)
    files.save(record_file(staging), _Protected(sources, writable))


def replaced_paths(staging: Path, mounted: Collection[Path]) -> list[str]:
    """The read-only paths that this sandbox may have replaced since staging, given the host's mount points."""
    protected = files.load(record_file(staging), _Protected) or _Protected({})
    replaced = {source for point, source in protected.sources.items() if Path(point) not in mounted}
    if replaced:
        replaced -= _excused(staging, replaced)
    return sorted(map(printable, replaced))  # a guest may have chosen the names


def _excused(staging: Path, replaced: set[str]) -> set[str]:
    excused: set[str] = set()
    with suppress(Failure, OSError):
        excused.update((files.load(_excused_file(staging), _Excused) or _Excused()).sources)
        if new := replaced - excused:
            excused.update(path for other in _running(staging) for path in new if other.leaves_free(Path(path)))
            files.save(_excused_file(staging), _Excused(tuple(sorted(excused))))
    return excused


def _running(staging: Path) -> Iterator[_Protected]:
    """The sandbox itself is among them, and leaves none of its own read-only paths free."""
    for path in staging.parent.glob(f"*/{_RECORD}"):
        with suppress(Failure, OSError):
            if protected := files.load(path, _Protected):
                yield protected


def _excused_file(staging: Path) -> Path:
    """The watchdog cannot write in the staging folder."""
    return layout.SandboxPaths(staging.name).run / "excused.json"
