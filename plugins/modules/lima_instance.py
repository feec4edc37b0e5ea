#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: lima_instance
short_description: Bring Lima sandboxes, or one ordinary Lima VM, to the declared state
version_added: 0.1.0
description:
  - With O(sandboxes), does for those with the backend C(lima) what M(airlock.sandbox.incus_instance) does for the rest.
    Run M(airlock.sandbox.guard_config) first with the same sandboxes.
  - With O(name), manages one B(unguarded) VM of the connecting user's, such as the Linux host for sandboxes on a Mac.
    That needs C(limactl) and Python 3.11, and no Airlock. A VM that this module did not create is never changed.
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.sandboxes]
options:
  sandboxes:
    required: false
  name:
    description:
      - The name of an ordinary VM. Required unless O(sandboxes) is given.
      - Mutually exclusive with O(sandboxes), O(profile_path), O(required_profiles) and O(owner).
    type: str
  state:
    description: That VM's state. Mutually exclusive with O(sandboxes).
    type: str
    choices: [started, stopped, absent]
    default: started
  config:
    description:
      - That VM's C(lima.yaml). Required unless O(state=absent). Mutually exclusive with O(sandboxes).
      - A change restarts a running VM. A change of C(arch), C(base), C(images) or C(vmType) is refused.
    type: dict
"""

EXAMPLES = r"""
- name: Run the inventory's Lima sandboxes, after guard_config has stored them
  airlock.sandbox.lima_instance:
    sandboxes: "{{ sandbox_instances }}"

- name: Remove a sandbox
  airlock.sandbox.lima_instance:
    sandboxes:
      - name: reviewer
        state: absent

- name: Start an ordinary VM, as a user other than root
  airlock.sandbox.lima_instance:
    name: airlock
    config:
      base: ["template:_images/debian-13"]
      memory: 8GiB
"""

RETURN = r"""
sandboxes:
  description: For each sandbox, C(changed), its policy's C(hash), the steps as C(lines), and any C(error).
  type: dict
  returned: with O(sandboxes), when the documents are valid
steps:
  description: The verbs of C(limactl) that were needed.
  type: list
  elements: str
  returned: with O(name)
ssh_config:
  description: The file for C(ssh -F), in which the VM is called C(lima-NAME). Lima writes it at each start.
  type: str
  returned: with O(name), when the VM exists
"""

import os
import shutil
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend import lima_vm
from ..module_utils._backend.command import BATCH, run_batch
from ..module_utils._backend.process import Failure

OPTIONS = {
    "request": BATCH["request"] | {"required": False},
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "stopped", "absent"], "default": "started"},
    "config": {"type": "dict"},
}


def converge_vm(name: str, state: str, config: dict[str, Any], check: bool) -> dict[str, Any]:
    if not config and state != "absent":
        raise Failure("config is required unless state is absent")
    if os.geteuid() == 0 or not shutil.which("limactl"):
        raise Failure("this needs limactl on the PATH, and a user other than root; install Lima, and set become: false")
    old = lima_vm.find(name)
    steps = lima_vm.steps(old, state, config)
    for step in () if check else steps:
        lima_vm.take(step, name, config)
    before = {"state": "started" if old.running else "stopped", "config": old.config} if old else {}
    after = {} if state == "absent" else {"state": state, "config": config}
    result = {"changed": bool(steps), "steps": steps, "diff": {"before": before, "after": after}}
    return result | ({"ssh_config": str(vm.folder / "ssh.config")} if (vm := lima_vm.find(name)) else {})


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    given = module.params
    if given["request"]:
        module.exit_json(**run_batch(module, "converge"))
    try:
        module.exit_json(**converge_vm(given["name"], given["state"], given["config"] or {}, module.check_mode))
    except Failure as failure:
        module.fail_json(msg=str(failure))


if __name__ == "__main__":
    main()
