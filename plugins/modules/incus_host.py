#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: incus_host
short_description: Give Incus the project, pool and local images that sandboxes need
version_added: 0.1.0
description:
  - Creates the project and the storage pool C(airlock). An existing pool is used as it is, and never changed.
  - Creates no network and touches no other project.
  - On a cluster, each member says where its own part of the pool goes, and the last to do so creates it.
    Members take turns, so they can all run this at once.
author: The Airlock maintainers (!UNKNOWN)
options:
  pool_driver:
    description: The pool's storage driver. With V(dir), disk sizes cannot be enforced.
    type: str
    default: btrfs
  pool_source:
    description: A block device, folder or dataset for the pool. Without one, the pool lives in a sparse file.
    type: str
  pool_size:
    description: The size of that file. Unset or empty, four fifths of the disk's free space, and at most 100GiB.
    type: str
  images:
    description: Unified image tarballs on the host, to import under an alias. A changed file moves its alias.
    type: list
    elements: dict
    default: []
    suboptions:
      alias:
        description: The name for a sandbox's C(image).
        type: str
        required: true
      file:
        description: The tarball's path on the host.
        type: path
        required: true
attributes:
  check_mode:
    description: Reports what it would create, also where Incus is not installed yet.
    support: full
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: Prepare Incus, with a pool on a disk of its own
  airlock.sandbox.incus_host:
    pool_source: /dev/vdb

- name: Import an image, for a host that reaches no image server
  airlock.sandbox.incus_host:
    images:
      - alias: site/debian
        file: /srv/images/debian.tar
"""

RETURN = r"""
created:
  description: What was missing.
  type: list
  elements: str
  returned: always
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend import incus_cluster
from ..module_utils._backend.incus_api import POOL, PROJECT, incus_folder, query
from ..module_utils._backend.installing import installing
from ..module_utils._backend.process import Failure, call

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


def missing_images(params: dict[str, Any]) -> Steps:
    aliases = {alias["name"]: alias["target"] for alias in query("/images/aliases?recursion=1") or []}
    for image in params["images"]:
        with Path(image["file"]).open("rb") as tarball:
            digest = hashlib.file_digest(tarball, "sha256").hexdigest()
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
        created = apply(missing_project())
        # Looked for again once it is this member's turn: another may have made them meanwhile.
        if any(chain(missing_pool(params, member), missing_images(params))):
            with incus_cluster.turn(member) if member and not check else nullcontext():
                created += apply(missing_pool(params, member), missing_images(params))
        return created


def main() -> None:
    image = {"alias": {"required": True}, "file": {"type": "path", "required": True}}
    module = AnsibleModule(
        {
            "pool_driver": {"default": "btrfs"},
            "pool_source": {},
            "pool_size": {},
            "images": {"type": "list", "elements": "dict", "default": [], "options": image},
        },
        supports_check_mode=True,
    )
    if module.check_mode and not shutil.which("incus"):
        module.exit_json(changed=True, created=[f"pool {POOL}", f"project {PROJECT}"])
    try:
        created = prepare(module.params, module.check_mode)
    except (Failure, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(created), created=created)


if __name__ == "__main__":
    main()
