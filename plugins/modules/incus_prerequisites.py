#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: incus_prerequisites
short_description: Refuse a host on which Incus could not run or confine sandboxes
version_added: 0.1.0
description:
  - Checks AppArmor, Ubuntu's restriction on user namespaces, KVM, and the room for a first install. It names every
    fault at once, each with its cure, and then has changed nothing.
  - On a host that passes, it notes O(require_apparmor) for C(airlock doctor).
author: The Airlock maintainers (!UNKNOWN)
options:
  require_apparmor:
    description: Whether a host without AppArmor is refused. If not, C(airlock doctor) only warns of it.
    type: bool
    default: true
  virtual_machines:
    description: Whether the host is to run virtual machines.
    type: bool
    default: false
attributes:
  check_mode:
    description: Makes the same checks.
    support: full
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: Check the host as the inventory says
  airlock.sandbox.incus_prerequisites:
    require_apparmor: "{{ incus_require_apparmor | default(true) }}"

- name: Check a host whose kernel cannot have AppArmor
  airlock.sandbox.incus_prerequisites:
    require_apparmor: false
"""

RETURN = r"""
needs_restart:
  description: Whether Incus runs without AppArmor's tools or QEMU, for which it looks only when it starts.
  type: bool
  returned: success
"""

import shutil
from collections.abc import Iterator
from contextlib import suppress

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend import kernel
from ..module_utils._backend.incus_api import query
from ..module_utils._backend.process import Failure

GIB = 2**30
ROOM = {"/usr": 1 * GIB, "/opt": GIB // 4, "/var/lib": 4 * GIB}  # the packages; Guard; an image and a first guest


def lack_of_room() -> Iterator[str]:
    """Only before the first install: a host that has filled up must still take a tighter policy."""
    for folder, needed in () if shutil.which("incus") else ROOM.items():
        if (free := shutil.disk_usage(folder).free) < needed:
            yield f"{folder} has {free >> 20:,} MiB free, and installing needs {needed >> 20:,}; free some"
            return


def needs_restart(virtual_machines: bool) -> bool:
    with suppress(Failure):  # one that does not answer has yet to start
        drivers = query("")["environment"]["driver"]
        lacks_parser = kernel.has_apparmor() and not kernel.has_apparmor_parser()
        return lacks_parser or (virtual_machines and "qemu" not in drivers)
    return False


def note(accepted: bool) -> None:
    if accepted:
        kernel.WITHOUT_APPARMOR.parent.mkdir(exist_ok=True)
        kernel.WITHOUT_APPARMOR.touch()
    else:
        kernel.WITHOUT_APPARMOR.unlink()


def main() -> None:
    module = AnsibleModule(
        {"require_apparmor": {"type": "bool", "default": True}, "virtual_machines": {"type": "bool", "default": False}},
        supports_check_mode=True,
    )
    faults = kernel.faults(module.params["require_apparmor"], module.params["virtual_machines"])
    if found := [*faults, *lack_of_room()]:
        module.fail_json(msg="\n".join(found))
    accepted = not module.params["require_apparmor"]
    changed = accepted != kernel.WITHOUT_APPARMOR.exists()
    if changed and not module.check_mode:
        note(accepted)
    module.exit_json(changed=changed, needs_restart=needs_restart(module.params["virtual_machines"]))


if __name__ == "__main__":
    main()
