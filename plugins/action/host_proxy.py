"""Reads the boundary on the controller, and sends the host its proxy with that one secret."""

from __future__ import annotations

import json
from typing import Any

from ..modules.host_proxy import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.deployment import proxy_request
from ..plugin_utils.plain import base_folders


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        request = json.dumps(proxy_request(options, base_folders(task_vars)))
        result: dict[str, Any] = self._execute_module(module_args={"request": request}, task_vars=task_vars)
        return result
