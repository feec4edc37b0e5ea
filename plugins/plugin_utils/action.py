"""The base of every action plugin: it checks the task's options, and turns invalid input into a failed task."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._profile.codec import encode
from ..module_utils._profile.problems import Invalid
from .options import validate
from .plain import plain


class Action(ActionBase):
    documentation: str  # the module's DOCUMENTATION

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return self.execute(validate(self.documentation, plain(self._task.args)), task_vars or {})
        except Invalid as invalid:
            return self.failure(invalid, errors=encode(invalid.problems))

    @abstractmethod
    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """The task's result. `options` is plain data, with a key for every documented option."""

    def failure(self, error: Exception, **details: object) -> dict[str, Any]:
        return {"changed": False, "failed": True, "msg": str(error), **details}
