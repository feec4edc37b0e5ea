#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: incus_instance
short_description: Bring each sandbox's Incus instance to its declared state
version_added: 0.1.0
description:
  - Creates, provisions, starts, stops and removes instances, each behind its own airlock, and repairs drift.
  - Run M(airlock.sandbox.guard_config) first with the same sandboxes. No instance starts without its policy.
  - Prepares the images that sandboxes and templates need, with progress, and removes those that nothing uses.
  - One sandbox's failure stops no other. An instance that Airlock did not create is never changed.
  - Leaves those with the backend C(lima) to M(airlock.sandbox.lima_instance), but removes a sandbox of either backend.
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.sandboxes]
options:
  site:
    description:
      - The options C(boundary), C(registries) and C(image_max_age) that M(airlock.sandbox.guard_config) was given.
      - Only for check mode, in which that module stores nothing. Without it, images are planned by what the host has.
    type: dict
"""

EXAMPLES = r"""
- name: Store the sandbox and its policy first
  airlock.sandbox.guard_config: &reviewer
    sandboxes:
      - name: reviewer
        image: images:debian/13
        ttl: 8h

- name: Create and start it, from the same options
  airlock.sandbox.incus_instance: *reviewer

- name: Remove a sandbox
  airlock.sandbox.incus_instance:
    sandboxes:
      - name: reviewer
        state: absent
"""

RETURN = r"""
sandboxes:
  description: For each sandbox, C(changed), its policy's C(hash), the steps as C(lines), and any C(error).
  type: dict
  returned: when the documents are valid
templates:
  description: The same for each template's prepared image and spare.
  type: dict
  returned: when the documents are valid
removed_images:
  description: A line for each prepared image that was removed, since nothing uses it.
  type: list
  elements: str
  returned: when the documents are valid
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import BATCH, run_batch


def main() -> None:
    module = AnsibleModule(BATCH, supports_check_mode=True)
    module.exit_json(**run_batch(module, "converge"))


if __name__ == "__main__":
    main()
