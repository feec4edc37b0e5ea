from __future__ import annotations

DOCUMENTATION = r"""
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
"""

EXAMPLES = r"""
- name: Gives both rules and 8GiB
  ansible.builtin.debug:
    msg: "{{ [team, mine] | airlock.sandbox.merge_policy }}"
  vars:
    team: {network: {allow: [github.com]}, resources: {memory: 4GiB}}
    mine: {network: {allow: [example.com]}, resources: {memory: 8GiB}}
"""

RETURN = r"""
_value:
  description: The merged spec.
  type: dict
"""

from typing import Any

from jinja2 import pass_context

from ..module_utils._profile.allow_file import AllowFiles
from ..module_utils._profile.merge import merge
from ..module_utils._profile.node import Node
from ..module_utils._profile.render import render_spec
from ..module_utils._profile.spec import ProfileSpec, read_spec
from ..plugin_utils.filters import read_argument
from ..plugin_utils.plain import base_folders


@pass_context
def merge_policy(context: Any, layers: object) -> dict[str, Any]:
    allow_files = AllowFiles(base_folders(context))

    def read(node: Node) -> ProfileSpec:
        return merge(node.read(lambda _: [read_spec(layer, allow_files) for layer in node.items()]))

    return render_spec(read_argument("layers", layers, read))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"merge_policy": merge_policy}
