#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: incus_host
short_description: Give Incus the project, pool and local images that sandboxes need
version_added: 0.1.0
description:
  - Creates the project and the storage pool C(airlock). An existing pool is used as it is, and never changed.
  - Creates no network and touches no other project.
  - Raises the kernel's limits on inotify instances and watches, which all containers share, now and at boot.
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

import shutil

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.incus_api import POOL, PROJECT
from ..module_utils._backend.incus_setup import prepare
from ..module_utils._backend.process import Failure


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
