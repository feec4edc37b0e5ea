from __future__ import annotations

DOCUMENTATION = r"""
name: policy_hash
short_description: Hash a Guard policy
version_added: 0.1.0
author: The Airlock maintainers (!UNKNOWN)
description:
  - Gives the hash that Guard and the watchdog know the policy by, before any approved grant.
  - Two documents that mean the same have the same hash.
options:
  _input:
    description: A Guard policy.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Hash a policy file
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', 'policy.yml') | from_yaml | airlock.sandbox.policy_hash }}"
"""

RETURN = r"""
_value:
  description: The SHA-256 of the policy's canonical form, in hexadecimal.
  type: str
"""

from ..module_utils._policy.schema import canonical
from ..module_utils._policy.schema.policy import read_policy
from ..plugin_utils.filters import read_argument


def policy_hash(policy: object) -> str:
    return canonical.policy_hash(read_argument("policy", policy, read_policy))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"policy_hash": policy_hash}
