"""The module `profile`, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils._profile.node import Node
from ..module_utils._profile.render import render_spec
from ..modules.profile import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.library import Library
from ..plugin_utils.plain import base_folders


class ActionModule(Action):
    documentation = DOCUMENTATION
    _requires_connection = False

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        root = Node.root(options)
        fields = root.entries()
        image, spec = root.read(lambda _: Library(base_folders(task_vars), fields["profile_path"]).resolve(fields))
        policy = render_spec(spec)
        policy["network"]["denyLAN"] = spec.network.deny_lan
        return {"changed": False, "policy": policy} | ({"image": image} if image else {})
