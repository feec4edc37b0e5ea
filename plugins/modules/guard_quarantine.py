#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: guard_quarantine
short_description: Quarantine a sandbox, or release it
version_added: 0.1.0
description:
  - Does what C(airlock quarantine) or C(airlock release) does.
  - A quarantine cuts the network, freezes the instance, takes a snapshot and writes an incident report. It lasts
    through reboots and playbook runs.
author: The Airlock maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Says whether anything would change.
    support: full
  diff_mode:
    description: Shows the sandbox's state before and after.
    support: full
options:
  name:
    description: The sandbox.
    type: str
    required: true
  state:
    description: V(released) also lifts a pause. V(quarantined) turns a pause into a quarantine.
    type: str
    choices: [quarantined, released]
    default: quarantined
  reason:
    description: Why it is quarantined, for the journal and the report. A second quarantine keeps the first reason.
    type: str
  by:
    description: The person to name in the journal. By default, the user who connected.
    type: str
"""

EXAMPLES = r"""
- name: Stop an agent where it is
  airlock.sandbox.guard_quarantine:
    name: reviewer
    reason: It uploads more than its task needs

- name: Let it go on
  airlock.sandbox.guard_quarantine:
    name: reviewer
    state: released
"""

RETURN = r"""
sandbox:
  description: What C(airlock status --json) gives, with the C(state), C(cause), C(incident) and C(incident_report).
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import airlock, flags

VERBS = {"quarantined": "quarantine", "released": "release"}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"required": True},
            "state": {"choices": list(VERBS), "default": "quarantined"},
            "reason": {},
            "by": {},
        },
        supports_check_mode=True,
    )
    given = module.params
    if given["reason"] is not None and given["state"] == "released":
        module.fail_json(msg="reason goes only with state: quarantined")
    sandbox = airlock(module, "status", "--json", "--", given["name"])
    if given["state"] == "released":
        changed = sandbox["state"] == "quarantined"
    else:  # a pause has no report, and somebody may have thawed the instance
        changed = not sandbox["incident_report"] or sandbox["power"] == "running"
    if not changed:
        module.exit_json(changed=False, sandbox=sandbox)
    diff = {"before": f"{sandbox['state']}\n", "after": f"{given['state']}\n"}
    if not module.check_mode:
        options = flags(reason=given["reason"], by=given["by"])
        sandbox = airlock(module, VERBS[given["state"]], "--json", *options, "--", given["name"])
    module.exit_json(changed=True, sandbox=sandbox, diff=diff)


if __name__ == "__main__":
    main()
