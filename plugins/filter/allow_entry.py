from __future__ import annotations

DOCUMENTATION = r"""
name: allow_entry
short_description: Parse an allow entry
version_added: 0.1.0
author: The Airlock maintainers (!UNKNOWN)
description:
  - Turns one line of an allow file into a rule for a profile's C(network.allow).
  - Fails, with the cause, for an entry that a profile would refuse.
options:
  _input:
    description: C(host), C(host:80,443), C(*.host), an IP address, C([v6]:ports) or C(http(s)://host[:port]).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Gives example.com with ports 80 and 443
  ansible.builtin.debug:
    msg: "{{ 'Example.com:443,80' | airlock.sandbox.allow_entry }}"
"""

RETURN = r"""
_value:
  description: C(domain) in its canonical spelling, and the sorted C(ports). No ports means any.
  type: dict
"""

from typing import Any

from ..module_utils._profile.allow import AllowRule, parse_allow_entry
from ..module_utils._profile.render import render_rule
from ..plugin_utils.filters import read_argument


def allow_entry(entry: object) -> dict[str, Any]:
    return render_rule(read_argument("entry", entry, lambda node: node.parsed(parse_allow_entry, AllowRule(""))))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"allow_entry": allow_entry}
