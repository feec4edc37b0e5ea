"""Reads and verifies everything on the controller, then hands the host one batch."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._policy.plan.deployment import first_plans, template_label
from ..module_utils._profile.codec import encode
from ..modules.guard_config import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.deployment import check
from ..plugin_utils.outcomes import on_host
from ..plugin_utils.plain import base_folders


class ActionModule(Action):
    documentation = DOCUMENTATION
    _requires_connection = False

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        checked = check(options, base_folders(task_vars))
        if options["validate_only"]:
            return {"changed": False, "missing_secrets": list(checked.missing_secrets)}
        deployment = checked.deployment
        batch = {"deployment": encode(deployment), "secrets": checked.secrets, "owner": options["owner"]}
        result = on_host(self, "declare", batch, task_vars, lambda: first_plans(deployment))
        outcomes, label = result.get("sandboxes", {}), template_label("")
        result["orphans"] = sorted(name for name, outcome in outcomes.items() if outcome["orphan"])
        for name in result["orphans"]:
            Display().warning(f"{name} is an orphan: not in the inventory, but guarded. `state: absent` removes it.")
        for name, outcome in outcomes.items():
            if outcome["warning"]:
                Display().warning(f"{name}: {outcome['warning']}")
        labels = [name for name in outcomes if name.startswith(label)]
        result["templates"] = {name.removeprefix(label): outcomes.pop(name) for name in labels}
        return result
