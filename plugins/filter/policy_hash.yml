---
DOCUMENTATION:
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

EXAMPLES: |
  - name: Hash a policy file
    ansible.builtin.debug:
      msg: "{{ lookup('ansible.builtin.file', 'policy.yml') | from_yaml | airlock.sandbox.policy_hash }}"

RETURN:
  _value:
    description: The SHA-256 of the policy's canonical form, in hexadecimal.
    type: str
