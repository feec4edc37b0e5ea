from __future__ import annotations

DOCUMENTATION = r"""
name: allow_presets
short_description: Expand presets into allow rules
version_added: 0.1.0
author: The Airlock maintainers (!UNKNOWN)
description:
  - Gives the rules that a profile's C(network.allowPresets) stands for, each once.
  - C(apt), C(dnf), C(npm) and C(pypi) stand for a site's own registries, and fail unless O(registries) has them.
options:
  _input:
    description: A preset's name, or a list of names.
    type: raw
    required: true
  registries:
    description: The site's registries. The default is the variable C(sandbox_registries).
    type: dict
"""

EXAMPLES = r"""
- name: List the hosts of two presets
  ansible.builtin.debug:
    msg: "{{ ['github', 'claude'] | airlock.sandbox.allow_presets | map(attribute='domain') }}"
"""

RETURN = r"""
_value:
  description: The rules, each with C(domain) and C(ports).
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleFilterError
from jinja2 import pass_context

from ..module_utils._profile.presets import PRESETS, preset_rules
from ..module_utils._profile.registries import read_registries
from ..module_utils._profile.render import render_rule
from ..plugin_utils.filters import read_argument


@pass_context
def allow_presets(context: Any, names: object, registries: object = None) -> list[dict[str, Any]]:
    listed = [names] if isinstance(names, str) else names
    presets = read_argument("presets", listed, lambda node: [item.choice(PRESETS) for item in node.items()])
    site = context.get("sandbox_registries") if registries is None else registries
    try:
        rules = preset_rules(presets, read_argument("sandbox_registries", site or {}, read_registries))
    except ValueError as error:
        raise AnsibleFilterError(str(error)) from None
    return [render_rule(rule) for rule in rules]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"allow_presets": allow_presets}
