"""What sandboxes need in Incus: the project, the pool, local images and inotify. Each that is lacking gives a step."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from . import incus_cluster, inotify
from .incus_api import POOL, PROJECT, incus_folder, query
from .installing import installing
from .process import call

DIGESTS = Path("/run/airlock-image-digests")
_COARSEST_TICK = 2  # seconds, of a file system's clock

Steps = Iterator[tuple[str, Callable[[], object]]]


def import_image(alias: str, file: str, digest: str, moves: bool) -> None:
    if not query(f"/images/{digest}"):
        call("incus", "image", "import", "--quiet", "--", file, "local:", timeout=3600)
    if moves:
        call("incus", "image", "alias", "delete", "--", f"local:{alias}")
    query("/images/aliases", "POST", {"name": alias, "target": digest})


def default_pool_size() -> str:
    free = shutil.disk_usage(incus_folder()).free
    return f"{min(100 << 10, (free >> 20) * 4 // 5)}MiB"


def missing_pool(params: dict[str, Any], member: str) -> Steps:
    found = query(f"/storage-pools/{POOL}")
    if found and (not member or found["status"] == "Created"):
        return
    sized = {} if params["pool_driver"] == "dir" else {"size": params["pool_size"] or default_pool_size()}
    config = {"source": params["pool_source"]} if params["pool_source"] else sized
    pool = {"name": POOL, "driver": params["pool_driver"], "config": config}
    if not member:
        yield f"pool {POOL}", partial(query, "/storage-pools", "POST", pool)
        return
    # Never another member's part: the same source may name a disk there that is in use.
    without_pool = incus_cluster.members_without_pool()
    if member in without_pool:
        yield f"pool {POOL} on {member}", partial(query, f"/storage-pools?target={quote(member)}", "POST", pool)
    if set(without_pool) <= {member}:
        yield f"pool {POOL}", partial(query, "/storage-pools", "POST", pool | {"config": {}})


def missing_project() -> Steps:
    path = f"/projects/{PROJECT}"
    if not query(path):
        project = {"name": PROJECT, "config": {"features.images": "false", "features.profiles": "true"}}
        yield f"project {PROJECT}", partial(incus_cluster.create_once, "/projects", project, path)


def low_limits() -> Steps:
    if not inotify.are_raised():
        yield "inotify's limits", inotify.raise_limits


def digest_of(file: Path) -> str:
    """It is read again after a reboot, and after any change to it: no program can set a file's ctime back."""
    note = DIGESTS / hashlib.sha256(bytes(file)).hexdigest()
    with file.open("rb") as tarball:
        status = os.fstat(tarball.fileno())
        version = f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if known := note.exists() and re.fullmatch(f"{version} ([0-9a-f]{{64}})", note.read_text()):
            return known[1]
        is_settled = time.time() - status.st_ctime > _COARSEST_TICK  # or a second write could bear the same time
        digest = hashlib.file_digest(tarball, "sha256").hexdigest()
    if is_settled:
        DIGESTS.mkdir(mode=0o700, exist_ok=True)
        note.write_text(f"{version} {digest}")
    return digest


def missing_images(params: dict[str, Any]) -> Steps:
    aliases = {alias["name"]: alias["target"] for alias in query("/images/aliases?recursion=1") or []}
    for image in params["images"]:
        digest = digest_of(Path(image["file"]))
        if aliases.get(image["alias"]) != digest:
            moves = image["alias"] in aliases
            yield f"image {image['alias']}", partial(import_image, image["alias"], image["file"], digest, moves)


def prepare(params: dict[str, Any], check: bool) -> list[str]:
    def apply(*parts: Steps) -> list[str]:
        steps = dict(chain(*parts))
        for step in () if check else steps.values():
            step()
        return list(steps)

    with installing():
        member = incus_cluster.this_member()
        created = apply(missing_project(), low_limits())
        # Looked for again once it is this member's turn: another may have made them meanwhile.
        if any(chain(missing_pool(params, member), missing_images(params))):
            with incus_cluster.turn(member) if member and not check else nullcontext():
                created += apply(missing_pool(params, member), missing_images(params))
        return created
