#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: sandbox_info
short_description: Read the state of a host's sandboxes
version_added: 0.1.0
description: Gives what C(airlock list --json) and C(airlock status --json) give.
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.read_only]
options:
  name:
    description: One sandbox, which must exist. By default, all.
    type: str
"""

EXAMPLES = r"""
- name: Read one sandbox's state
  airlock.sandbox.sandbox_info:
    name: reviewer
  register: reviewer
  failed_when: reviewer.sandboxes[0].state != 'open'

- name: Fail if any sandbox on the host is quarantined
  airlock.sandbox.sandbox_info:
  register: host
  failed_when: "'quarantined' in host.sandboxes | map(attribute='state')"
"""

RETURN = r"""
sandboxes:
  description:
    - For each, its C(name), C(state), C(cause) if it is cut, damaged or quarantined, C(owner), policy C(hash),
      C(revision), resources, C(workspace), C(mounts), C(ports), C(grants) and C(usage).
    - C(proposals) has the C(id) and C(entries) of each proposal that waits.
    - C(credentials) has a line for each credential whose C(from_command) fails or is late, with the cause and the cure.
    - C(usage) is null while Guard does not run. Its C(tokens) are those of the current UTC day, with or without a
      budget, or of the month if the budget is monthly.
  type: list
  elements: dict
  returned: always
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import airlock


def main() -> None:
    module = AnsibleModule({"name": {}}, supports_check_mode=True)
    name = module.params["name"]
    found = [airlock(module, "status", "--json", "--", name)] if name else airlock(module, "list", "--json")
    module.exit_json(changed=False, sandboxes=found)


if __name__ == "__main__":
    main()
