#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: guard_proposal
short_description: List, approve, deny or revoke what sandboxes have asked for
version_added: 0.1.0
description:
  - With O(id) and O(state), does what C(airlock approve), C(airlock deny) or C(airlock revoke) does.
  - Without them, returns what C(airlock proposals) shows, and changes nothing.
  - An approval runs the verifier first. A refused one fails the task, and leaves the old policy in force.
author: The Airlock maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Runs the verifier, and changes and journals nothing.
    support: full
  diff_mode:
    description: Shows the proposal's state before and after, with its entries.
    support: full
options:
  name:
    description: Consider only this sandbox's proposals. By default, those of every sandbox on the host.
    type: str
  id:
    description: The proposal to decide on.
    type: str
  state:
    description:
      - V(approved) allows its destinations, V(denied) turns it down, and V(revoked) takes an approval back.
      - A grant that has expired or was revoked cannot be approved again, so a repeated run never renews one.
    type: str
    choices: [approved, denied, revoked]
  duration:
    description: How long an approval lasts, such as V(8h). By default, until it is revoked.
    type: str
  by:
    description: The person to name in the journal. By default, the user who connected.
    type: str
notes:
  - A proposal's C(reason) is a guest's own text. Escape it before you put it in a page or a command.
"""

EXAMPLES = r"""
- name: See what is waiting
  airlock.sandbox.guard_proposal:
    name: reviewer
  register: asked

- name: Approve one that a person has read, for a working day
  airlock.sandbox.guard_proposal:
    id: "{{ sandbox_proposal }}"  # such as p-3f9a1c07be42
    state: approved
    duration: 8h

- name: Take the approval back early
  airlock.sandbox.guard_proposal:
    id: "{{ sandbox_proposal }}"
    state: revoked
"""

RETURN = r"""
proposals:
  description:
    - Those that are pending or approved.
    - Each has its C(id), C(sandbox), C(state), C(entries), C(reason), C(count), C(decided_by) and C(expires). One that
      waits also has what it C(gains), any C(warnings), and the verifier's C(objections).
  returned: when O(id) is not given
  type: list
  elements: dict
proposal:
  description: The one that was decided on, in the same shape.
  returned: when O(id) is given
  type: dict
hash:
  description: The hash of the sandbox's policy in force.
  returned: when O(id) is given
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import airlock, flags

VERBS = {"approved": "approve", "denied": "deny", "revoked": "revoke"}


def main() -> None:
    module = AnsibleModule(
        argument_spec={"name": {}, "id": {}, "state": {"choices": list(VERBS)}, "duration": {}, "by": {}},
        required_together=[("id", "state")],
        required_by={"duration": "id", "by": "id"},
        supports_check_mode=True,
    )
    given = module.params
    scope = [] if given["name"] is None else ["--", given["name"]]
    if given["id"] is None:
        module.exit_json(changed=False, proposals=airlock(module, "proposals", "--json", *scope))
    if given["duration"] is not None and given["state"] != "approved":
        module.fail_json(msg="duration goes only with state: approved")
    known = {each["id"]: each for each in airlock(module, "proposals", "--all", "--json", *scope)}
    if not (before := known.get(given["id"])):
        module.fail_json(msg=f"{given['name'] or 'this host'} has no proposal {given['id']!r}")
        return
    options = flags(**{"for": given["duration"]}, by=given["by"], check=module.check_mode)
    result = airlock(module, VERBS[given["state"]], "--json", *options, "--", given["id"])
    if result["changed"]:
        entries = " ".join(before["entries"])
        result["diff"] = {"before": f"{before['state']}: {entries}\n", "after": f"{given['state']}: {entries}\n"}
    module.exit_json(**result)


if __name__ == "__main__":
    main()
