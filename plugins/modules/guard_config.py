#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: guard_config
short_description: Verify and apply the Guard policies of a host's sandboxes
version_added: 0.1.0
description:
  - Merges each sandbox's profiles, makes its policy and verifies it against the host's boundary.
    A sandbox that is refused keeps only what both its old and its new policy allow, and holds up no other.
    If one is refused, each guest that loses a mount or nesting, or whose state is not started, is stopped.
  - A new policy applies atomically to a running sandbox. Flows that it allows go on, and the others end.
  - A sandbox that a user made from one of O(templates) gets its policy. If that one is refused, the task warns.
  - Any other sandbox on the host that O(sandboxes) does not list stays guarded, and is reported as an orphan.
  - M(airlock.sandbox.incus_instance) then creates, starts and removes the instances.
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.sandboxes]
options:
  boundary:
    description: What the host forbids, as in C(guard_boundary).
    type: dict
    default: {}
  registries:
    description: The URLs that the registry presets stand for, as in C(sandbox_registries).
    type: dict
    default: {}
  publish_address:
    description: The host's address on which ports are published.
    type: str
    default: 127.0.0.1
  image_max_age:
    description: How old a prepared image may get before it is prepared again.
    type: str
    default: 7d
  recreate:
    description: The sandboxes that may be rebuilt, if a change needs it.
    type: list
    elements: str
    default: []
  secrets:
    description: Values by variable name. A host gets only those that its policies bind.
    type: dict
    default: {}
  secret_env:
    description: The controller's environment variables that a credential's C(from_env) may read.
    type: list
    elements: str
    default: []
  validate_only:
    description: Read and verify on the controller, and do not connect to the host.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Let Claude Code reach its model, with a key from Vault that the guest never sees
  airlock.sandbox.guard_config:
    sandboxes:
      - name: reviewer
        image: images:debian/13
        agent: claude
    secrets:
      ANTHROPIC_API_KEY: "{{ vault_anthropic_key }}"

- name: Let one sandbox reach one host
  airlock.sandbox.guard_config:
    sandboxes:
      - name: reviewer
        image: images:debian/13
        overrides:
          network:
            allow: [github.com:443]

- name: Check the inventory against the boundary, without connecting to the host
  airlock.sandbox.guard_config:
    sandboxes: "{{ sandbox_instances }}"
    boundary: "{{ guard_boundary }}"
    validate_only: true
"""

RETURN = r"""
sandboxes:
  description: For each sandbox, C(changed), its policy's C(hash), and the plan as C(lines).
  type: dict
  returned: unless O(validate_only)
templates:
  description: The same for each template.
  type: dict
  returned: unless O(validate_only)
orphans:
  description: The sandboxes on the host that were not listed, and that no listed template gives their owner.
  type: list
  elements: str
  returned: unless O(validate_only)
missing_secrets:
  description: A message for each sandbox or template that needs a secret that was not given. A host may have kept it.
  type: list
  elements: str
  returned: with O(validate_only)
errors:
  description: Every mistake, with its C(file), C(line), C(field) and C(message).
  type: list
  elements: dict
  returned: when the documents are refused
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import BATCH, run_batch


def main() -> None:
    module = AnsibleModule(BATCH, supports_check_mode=True)
    module.exit_json(**run_batch(module, "declare"))


if __name__ == "__main__":
    main()
