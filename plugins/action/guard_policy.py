"""The module `guard_policy`, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils._policy.compile.artifacts import artifacts
from ..module_utils._policy.schema.boundary import read_boundary
from ..module_utils._policy.verify.build import build_revision
from ..module_utils._policy.verify.contradictions import Contradictory
from ..module_utils._profile.files import Files
from ..module_utils._profile.network import read_network
from ..module_utils._profile.node import Node
from ..module_utils._profile.registries import read_registries
from ..modules.guard_policy import DOCUMENTATION
from ..plugin_utils.action import Action
from ..plugin_utils.library import Library
from ..plugin_utils.plain import base_folders
from ..plugin_utils.provider import read_agents_guard


class ActionModule(Action):
    documentation = DOCUMENTATION
    _requires_connection = False

    def execute(self, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        bases = base_folders(task_vars)

        def read(node: Node) -> dict[str, Any]:
            fields, agent, auth = node.entries(), options["agent"] or "", options["agent_auth"]
            provider, library = options["agent_provider"] or "", Library(bases, Node(None))
            return {
                "guard": read_agents_guard(fields, agent, auth, provider, library.document),
                "network": read_network(fields["network"], Files(bases)),
                "boundary": read_boundary(fields["boundary"], bases),
                "registries": read_registries(fields["registries"]),
                "agent": agent,
                "agent_auth": auth,
            }

        try:
            return {"changed": False, **artifacts(build_revision(**Node.root(options).read(read)))}
        except Contradictory as error:
            return self.failure(error, contradictions=[each.data() for each in error.contradictions])

    def failure(self, error: Exception, **details: object) -> dict[str, Any]:
        return {"errors": [], "contradictions": []} | super().failure(error, **details)
