"""The module `profile`, which runs on the controller."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._profile.codec import encode
from ..module_utils._profile.node import Node
from ..module_utils._profile.problems import Invalid
from ..module_utils._profile.render import render_spec
from ..plugin_utils.library import Library
from ..plugin_utils.plain import base_folders, plain


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        bases = base_folders(task_vars or {})
        try:
            return Node.root(plain(self._task.args)).read(lambda node: _resolve(node, bases))
        except Invalid as invalid:
            return {"changed": False, "failed": True, "msg": str(invalid), "errors": encode(invalid.problems)}


def _resolve(node: Node, bases: Iterable[Path]) -> dict[str, Any]:
    options = node.fields("profiles", "spec", "overrides", "profile_path")
    image, spec = Library(bases, options["profile_path"]).resolve(options)
    policy = render_spec(spec)
    policy["network"]["denyLAN"] = spec.network.deny_lan
    return {"changed": False, "policy": policy} | ({"image": image} if image else {})
