"""What Incus leaves when the host loses power in the middle of its work, and has no command to remove.

An instance is a row in the database, a row for its volume, and the volume itself. After a cut, any of the three may be
there without the others. Incus then refuses the name for ever, or gives a new instance the old one's files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from airlock.host import files, layout
from airlock.host.backends.incus import config, unfinished
from airlock.library.backend import POOL, PROJECT, Failure, call, incus_folder, pool_folder, query

_VOLUMES = f"/storage-pools/{POOL}/volumes"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Kind(NamedTuple):
    name: str
    instance_type: int  # these three as the database numbers them
    volume_type: int
    content_type: int


_KINDS = (_Kind("container", 0, 0, 0), _Kind("virtual-machine", 1, 3, 1))


def clear(name: str, member: str) -> None:
    """Of a marked name. An instance that somebody else has made under it since is left alone."""
    path = f"/instances/{name}?project={PROJECT}"
    with unfinished.changing(name):
        if (found := query(path)) is None or _is_ours(found, member):
            _make_deletable(name, member)
            if query(path):
                call("incus", "--project", PROJECT, "delete", "--force", f"local:{name}", timeout=3600)


def _is_ours(instance: config.Instance, member: str) -> bool:
    is_bare = not instance["config"] and not instance["devices"]  # as `_make_deletable` adds it
    return (is_bare or instance["config"].get(config.MANAGED) == "true") and member in ("", instance["location"])


def _make_deletable(name: str, member: str) -> None:
    """Give the database the rows that it lacks, so that Incus deletes the volume in its driver's way."""
    owner = f"nodes.name = {_text(member or 'none')} AND projects.name = {_text(PROJECT)}"
    for kind in _KINDS:
        is_on_disk = (pool_folder() / f"{kind.name}s" / f"{PROJECT}_{name}").exists()
        if is_on_disk or query(f"{_VOLUMES}/{kind.name}/{name}?project={PROJECT}&target={member}"):
            _execute(
                "INSERT OR IGNORE INTO instances (name, type, architecture, description, node_id, project_id)"
                f" SELECT {_text(name)}, {kind.instance_type}, nodes.arch, '', nodes.id, projects.id"
                f" FROM nodes, projects WHERE {owner};"
                " INSERT OR IGNORE INTO storage_volumes"
                " (name, type, content_type, description, storage_pool_id, node_id, project_id)"
                f" SELECT {_text(name)}, {kind.volume_type}, {kind.content_type}, '', pools.id, nodes.id, projects.id"
                f" FROM storage_pools AS pools, nodes, projects WHERE pools.name = {_text(POOL)} AND {owner}"
            )
            _delete_forgotten_snapshots(name, kind)


def _delete_forgotten_snapshots(name: str, kind: _Kind) -> None:
    """On btrfs a deletion can be undone by the cut, and Incus deletes no volume that has a snapshot."""
    known = query(f"/instances/{name}/snapshots?recursion=1&project={PROJECT}") or ()
    found = (pool_folder() / f"{kind.name}s-snapshots" / f"{PROJECT}_{name}").glob("*")
    forgotten = [str(path) for path in found if path.name not in (each["name"] for each in known)]
    if forgotten and query(f"/storage-pools/{POOL}")["driver"] == "btrfs":
        for path in forgotten:
            call("btrfs", "property", "set", "-ts", path, "ro", "false")
            call("btrfs", "subvolume", "delete", path)


@contextmanager
def unpacking(name: str, member: str) -> Iterator[None]:
    """Around a creation from a base image. Incus lists an image before it is on disk, and trusts it from then on."""
    boot = _BOOT_ID.read_bytes()
    for note in layout.unfinished().glob(".*.unpacking"):
        if files.read(note) not in (boot, None):
            _drop_caches(note.stat().st_mtime, member)
            note.unlink()
    files.write(note := layout.unfinished() / f".{name}.unpacking", boot)
    try:
        yield
    finally:
        for folder in (incus_folder(), pool_folder()):
            files.flush_file_system(folder)
        note.unlink()
        files.flush(note.parent)


def _drop_caches(since: float, member: str) -> None:
    """Incus unpacks and downloads these again when it needs them. An image that somebody imported is not `cached`."""
    for volume in query(f"{_VOLUMES}/image?recursion=1") or ():
        if not member or volume["location"] == member:
            query(f"{_VOLUMES}/image/{volume['name']}?target={member}", "DELETE")
    for image in query("/images?recursion=1") or ():
        if image["cached"] and datetime.fromisoformat(image["uploaded_at"]).timestamp() >= since - 1:
            query(f"/images/{image['fingerprint']}", "DELETE")


def _execute(statements: str) -> None:
    try:
        call("incus", "admin", "sql", "global", statements)
    except Failure as failure:
        raise Failure(f"cannot clear away an instance that a power cut left unfinished: {failure}") from None


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
