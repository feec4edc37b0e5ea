"""Reads the boundary on the controller, and sends the host its proxy with that one secret."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from ..modules.host_proxy import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.deployment import check, shared_secret
from ..plugin_utils.plain import base_folders


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        proxy = check(options, base_folders(task_vars)).deployment.site.boundary.upstream_proxy
        login = shared_secret(options, proxy.credential) if proxy else ""
        request = json.dumps({"proxy": proxy and asdict(proxy), "login": login})
        result: dict[str, Any] = self._execute_module(module_args={"request": request}, task_vars=task_vars)
        return result
