---
DOCUMENTATION:
  name: merge_policy
  short_description: Merge the specs of several profiles
  version_added: 0.1.0
  author: The Airlock maintainers (!UNKNOWN)
  description:
    - Checks each layer and merges them in order, by the rules in C(docs/profiles.md).
    - So that the result can be a layer in turn, it has C(denyLAN) and C(allowHome) only if a layer set them.
  options:
    _input:
      description: The layers, each in the shape of a Profile's C(spec).
      type: list
      elements: dict
      required: true

EXAMPLES: |
  - name: Gives both rules and 8GiB
    ansible.builtin.debug:
      msg: "{{ [team, mine] | airlock.sandbox.merge_policy }}"
    vars:
      team: {network: {allow: [github.com]}, resources: {memory: 4GiB}}
      mine: {network: {allow: [example.com]}, resources: {memory: 8GiB}}

RETURN:
  _value:
    description: The merged spec.
    type: dict
