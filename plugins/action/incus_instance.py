"""Reads the sandboxes on the controller, then hands the host one batch."""

from __future__ import annotations

from typing import Any

from ..modules.incus_instance import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.instances import converge


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        return converge(self, "incus", options, task_vars)
