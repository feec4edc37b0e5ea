"""Reads and verifies everything on the controller, then hands the host one batch."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._policy.plan.deployment import first_plans
from ..module_utils._profile.codec import encode
from ..module_utils._profile.problems import Invalid
from ..plugin_utils.deployment import OPTIONS, check
from ..plugin_utils.outcomes import on_host, refusal
from ..plugin_utils.plain import base_folders, plain


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset((*OPTIONS, "owner", "validate_only"))
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = plain(self._task.args)
        try:
            checked = check(arguments, base_folders(task_vars or {}))
        except Invalid as invalid:
            return refusal(invalid)
        if arguments.get("validate_only"):
            return {"changed": False}
        deployment = checked.deployment
        batch = {"deployment": encode(deployment), "secrets": checked.secrets, "owner": arguments.get("owner")}
        result = on_host(self, batch, task_vars, lambda: first_plans(deployment))
        declared = {sandbox.name for sandbox in deployment.sandboxes}
        result["orphans"] = sorted(result.get("sandboxes", {}).keys() - declared)
        for name in result["orphans"]:
            Display().warning(f"{name} is an orphan: not in the inventory, but guarded. `state: absent` removes it.")
        return result
