"""Reads sandboxes on the controller. The options of an ordinary VM go straight to the module."""

from __future__ import annotations

from typing import Any

from ..modules.lima_instance import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.instances import converge


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        if options["name"] is None:
            return converge(self, "lima", options, task_vars)
        vm = {key: options[key] for key in ("name", "state", "config")}
        return dict(self._execute_module(module_args=vm, task_vars=task_vars))
