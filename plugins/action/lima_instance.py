"""Sandboxes are read on the controller. An ordinary VM is the module's own business."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.deployment import SANDBOX_OPTIONS
from ..plugin_utils.instances import converge

_FOR_SANDBOXES = frozenset((*SANDBOX_OPTIONS, "owner"))
_FOR_A_VM = frozenset(("name", "state", "config"))


class ActionModule(ActionBase):
    _VALID_ARGS = _FOR_SANDBOXES | _FOR_A_VM

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = set(self._task.args)
        if "sandboxes" in given and given <= _FOR_SANDBOXES:
            return converge(self, "lima", task_vars)
        if "name" in given and given <= _FOR_A_VM:
            return dict(self._execute_module(task_vars=task_vars))
        return {"failed": True, "msg": "give either sandboxes, or the name of an ordinary VM with its state and config"}
