"""Builds the archive on the controller, and sends it only to a host that lacks it."""

from __future__ import annotations

from typing import Any

from ..modules.guard_release import DOCUMENTATION
from ..plugin_utils import archive
from ..plugin_utils.action import Action


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        content = archive.build()
        options |= {"digest": archive.digest(content), "archive": None}
        result: dict[str, Any] = self._execute_module(module_args=options, task_vars=task_vars)
        if result.get("changed") and not self._task.check_mode:
            options["archive"] = archive.as_text(content)
            result = self._execute_module(module_args=options, task_vars=task_vars)
        return result
