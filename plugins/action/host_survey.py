"""Tells the host what the roles that install would give it, and gives the play what it has instead."""

from __future__ import annotations

from typing import Any

from ..modules.host_survey import DOCUMENTATION
from ..plugin_utils import archive, direct
from ..plugin_utils.action import Action
from ..plugin_utils.deployment import proxy_request
from ..plugin_utils.plain import base_folders

_FACTS = ("distribution", "distribution_release", "architecture", "apparmor")


class ActionModule(Action):
    documentation = DOCUMENTATION

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        wanted = {name: options[name] for name in ("requirements", "files", "units", "user", "incus")}
        wanted |= proxy_request(options, base_folders(task_vars)) | {"digest": archive.digest(archive.build())}
        found = direct.send(self, "survey", wanted, task_vars)
        facts = found.get("facts", {})
        return {
            "changed": False,
            # Even a module that cannot run is for the roles to explain, as on a system that is not supported.
            "differences": found.get("differences", [found.get("msg", "the host gave no answer")]),
            "packages": found.get("packages", []),
            "ansible_facts": {name: facts[name] for name in _FACTS if name in facts},
        }
