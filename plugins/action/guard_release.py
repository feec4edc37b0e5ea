"""Builds the archive on the controller, and sends it only to a host that lacks it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils import archive


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        content = archive.build()
        arguments = self._task.args | {"digest": archive.digest(content)}
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        if result.get("changed") and not self._task.check_mode:
            arguments["archive"] = archive.as_text(content)
            result = self._execute_module(module_args=arguments, task_vars=task_vars)
        return result
