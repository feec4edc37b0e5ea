"""Reads the sandboxes on the controller, then hands the host one batch."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.deployment import SANDBOX_OPTIONS
from ..plugin_utils.instances import converge


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset((*SANDBOX_OPTIONS, "owner"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return converge(self, "incus", task_vars)
