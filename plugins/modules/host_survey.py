#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: host_survey
short_description: Find out in one visit whether a host needs the roles that install
version_added: 0.1.0
description:
  - Compares the host with what the roles C(incus), C(guard) and C(watchdog) would make of it, and repairs nothing.
    C(site.yml) runs those roles only if there is a difference, or if a package of theirs is not among RV(packages).
  - The installed release makes the comparison. If it cannot, that is a difference.
  - Sets the facts C(distribution), C(distribution_release), C(architecture) and C(apparmor).
author: The Airlock maintainers (!UNKNOWN)
options:
  requirements:
    description: As for M(airlock.sandbox.guard_release).
    type: str
    required: true
  files:
    description: As for M(airlock.sandbox.guard_release).
    type: dict
    default: {}
  units:
    description: The text of the role C(watchdog)'s units, by path.
    type: dict
    default: {}
  user:
    description: The C(name), C(home) and C(shell) of the user who owns root's workspaces. If unset, not compared.
    type: dict
  incus:
    description:
      - All the options of M(airlock.sandbox.incus_prerequisites) and M(airlock.sandbox.incus_host).
      - If unset, Incus is not compared.
    type: dict
  boundary:
    description: As for M(airlock.sandbox.host_proxy).
    type: dict
    default: {}
  secrets:
    description: As for M(airlock.sandbox.host_proxy).
    type: dict
    default: {}
  secret_env:
    description: As for M(airlock.sandbox.host_proxy).
    type: list
    elements: str
    default: []
attributes:
  action:
    description: An action plugin adds the digest of this collection's release, and sends no secret but the proxy's.
    support: full
  check_mode:
    description: Makes the same comparison.
    support: full
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: Survey the host with the roles' own variables, into guard_survey
  ansible.builtin.import_role:
    name: airlock.sandbox.guard
    tasks_from: survey

- name: Leave out Incus and the user, with a copy of the guard role's files/requirements.txt
  airlock.sandbox.host_survey:
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
"""

RETURN = r"""
differences:
  description: What the roles would change or refuse, apart from packages.
  type: list
  elements: str
  returned: success
packages:
  description: The Debian packages that are installed. Empty if the comparison failed.
  type: list
  elements: str
  returned: success
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import BATCH, task_command
from ..module_utils._backend.process import Failure, call


def main() -> None:
    module = AnsibleModule(BATCH, supports_check_mode=True)
    try:
        found = json.loads(call(*task_command("survey"), stdin=json.dumps({"request": module.params["request"]})))
    except (Failure, OSError, ValueError):
        found = {"differences": ["no installed release can survey this host"]}
    module.exit_json(**found)


if __name__ == "__main__":
    main()
