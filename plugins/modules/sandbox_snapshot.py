#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: sandbox_snapshot
short_description: Take, restore or delete a snapshot of a sandbox
version_added: 0.1.0
description:
  - A snapshot holds the guest's own files, and no mounted folder.
  - Restoring brings back files, never devices, policy or budgets. A running sandbox restarts for it.
  - The work in a private copy is kept before a restore, which fails if it cannot be.
author: The Airlock maintainers (!UNKNOWN)
options:
  name:
    description: The sandbox.
    type: str
    required: true
  snapshot:
    description: The snapshot's name.
    type: str
    required: true
  state:
    description: V(restored) restores on every run. The other two are idempotent.
    type: str
    choices: [present, absent, restored]
    default: present
  force:
    description: Restore even if the work in the sandbox's private copy cannot be kept.
    type: bool
    default: false
attributes:
  check_mode:
    description: Reports whether it would act.
    support: full
  diff_mode:
    description: Shows the snapshots' names.
    support: full
"""

EXAMPLES = r"""
- name: Keep the state before a risky job
  airlock.sandbox.sandbox_snapshot:
    name: reviewer
    snapshot: clean

- name: Go back to it afterwards
  airlock.sandbox.sandbox_snapshot:
    name: reviewer
    snapshot: clean
    state: restored
"""

RETURN = r"""
snapshots:
  description: The names of the sandbox's snapshots afterwards.
  type: list
  elements: str
  returned: always
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import airlock, flags, run_airlock

VERBS = {"present": "create", "absent": "delete", "restored": "restore"}


def main() -> None:
    state = {"choices": list(VERBS), "default": "present"}
    options = {"name": {"required": True}, "snapshot": {"required": True}, "force": {"type": "bool", "default": False}}
    module = AnsibleModule(options | {"state": state}, supports_check_mode=True)
    name, snapshot, verb = module.params["name"], module.params["snapshot"], VERBS[module.params["state"]]
    before = {each["name"] for each in airlock(module, "snapshot", "list", "--json", "--", name)}
    after = before - {snapshot} if verb == "delete" else before | {snapshot}
    if verb == "restore" and snapshot not in before:
        module.fail_json(msg=f"{name} has no snapshot {snapshot}; it has: {', '.join(sorted(before)) or 'none'}")
    changed = verb == "restore" or after != before
    if changed and not module.check_mode:
        forced = flags(force=verb == "restore" and module.params["force"])
        run_airlock(module, "snapshot", verb, *forced, "--", name, snapshot)
    diff = {"before": {"snapshots": sorted(before)}, "after": {"snapshots": sorted(after)}}
    module.exit_json(changed=changed, snapshots=sorted(after), diff=diff)


if __name__ == "__main__":
    main()
