#!/usr/bin/python

DOCUMENTATION = r"""
module: profile
short_description: Read, check and merge Profiles and Specs
version_added: 0.1.0
description:
  - Gives the settings that a sandbox would get from these documents, or every mistake in them. It changes nothing.
  - It runs on the controller. A relative path is looked for beside the playbook and beside the inventory.
  - Text in the files is never templated, so C({{.Name}}) comes back as written.
  - The fields and the merge rules are in C(docs/profiles.md).
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.read_only]
attributes:
  action:
    description: An action plugin does the work, so the task needs no connection to a host.
    support: full
options:
  profiles:
    description:
      - Profiles to merge, in order. One with a C(/) in it, or that ends in C(.yaml) or C(.yml), is a path.
      - Any other is a name, found in O(profile_path) or else among C(default), C(strict), C(terminal) and C(gui).
    type: list
    elements: str
  spec:
    description: The path of a Spec document. Mutually exclusive with O(profiles).
    type: str
  overrides:
    description: A Profile's C(spec), merged last.
    type: dict
  profile_path:
    description: Folders to search for C(NAME.yaml) and C(NAME.yml). A name that is found twice is an error.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Merge two profiles and an override
  airlock.sandbox.profile:
    profiles: [terminal, team]
    profile_path: [profiles]
    overrides:
      resources:
        memory: 8GiB
  register: merged

- name: Check a Spec
  airlock.sandbox.profile:
    spec: specs/reviewer.yaml
"""

RETURN = r"""
policy:
  description: The merge, in the shape of a Profile's C(spec). Allow files are read into C(network.allow).
  returned: success
  type: dict
image:
  description: The Spec's image.
  returned: success, when O(spec) is given
  type: str
errors:
  description: Every mistake that was found.
  returned: failure
  type: list
  elements: dict
  contains:
    file:
      description: The file. For a mistake in the task's own options, it is empty or names the option.
      type: str
    line:
      description: The line in that file, or null.
      type: int
    field:
      description: The field, such as C(spec.network.allow[2].domain).
      type: str
    message:
      description: The cause and the cure.
      type: str
"""
