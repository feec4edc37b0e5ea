#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: guard_events
short_description: Read a sandbox's audit journal
version_added: 0.1.0
description:
  - Returns the records that C(airlock logs) shows, oldest first, and a cursor to go on from. It changes nothing.
  - A journal outlives its sandbox, so a removed sandbox can be named too.
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.read_only]
options:
  name:
    description: The sandbox.
    type: str
    required: true
  denied:
    description: Return only what Guard refused.
    type: bool
    default: false
  query:
    description: A JMESPath expression. Only the records for which it is true are returned.
    type: str
  after:
    description: Return the records after this sequence number, such as the RV(cursor) of an earlier call.
    type: int
    default: 0
  limit:
    description: The most records to return.
    type: int
    default: 1000
notes:
  - Host names, paths, models and details can be a guest's own text.
    Escape them before you put them in a page or a command.
"""

EXAMPLES = r"""
- name: See what was refused
  airlock.sandbox.guard_events:
    name: reviewer
    denied: true
  register: refused

- name: See what has gone to GitHub since then
  airlock.sandbox.guard_events:
    name: reviewer
    query: ends_with(host, 'github.com')
    after: "{{ refused.cursor }}"

- name: See the calls of a model that wrote more than 10,000 tokens
  airlock.sandbox.guard_events:
    name: reviewer
    query: starts_with(model, 'claude-') && tokens_out > `10000`
"""

RETURN = r"""
events:
  description: The records, in the format of C(docs/journal.md).
  returned: success
  type: list
  elements: dict
cursor:
  description: The sequence number of the last record that was read, whether or not it matched.
  returned: success
  type: int
more:
  description: Whether O(limit) was reached, so that there may be more records after RV(cursor).
  returned: success
  type: bool
missed:
  description: How many records between O(after) and RV(cursor) are no longer in the journal.
  returned: success
  type: int
damaged:
  description: How many lines were skipped because they fail their hash. C(airlock audit) says more.
  returned: success
  type: int
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import airlock, flags


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True},
            "denied": {"type": "bool", "default": False},
            "query": {"type": "str"},
            "after": {"type": "int", "default": 0},
            "limit": {"type": "int", "default": 1000},
        },
        supports_check_mode=True,
    )
    given = module.params
    if given["limit"] < 1:
        module.fail_json(msg="limit must be at least 1")
    options = flags(after=given["after"], page=given["limit"], denied=given["denied"], query=given["query"])
    module.exit_json(changed=False, **airlock(module, "logs", *options, "--", given["name"]))


if __name__ == "__main__":
    main()
