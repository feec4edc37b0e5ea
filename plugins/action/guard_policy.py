"""The module `guard_policy`, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._policy.compile.artifacts import artifacts
from ..module_utils._policy.schema.agents import AGENTS
from ..module_utils._policy.schema.boundary import read_boundary
from ..module_utils._policy.schema.config import read_guard
from ..module_utils._policy.schema.sandbox import AGENT_AUTHS
from ..module_utils._policy.verify.build import build_revision
from ..module_utils._policy.verify.contradictions import Contradictory
from ..module_utils._profile.allow_file import AllowFiles
from ..module_utils._profile.codec import encode
from ..module_utils._profile.network import read_network
from ..module_utils._profile.node import Node
from ..module_utils._profile.problems import Invalid
from ..module_utils._profile.registries import read_registries
from ..plugin_utils.library import Library
from ..plugin_utils.plain import base_folders, plain


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        bases = base_folders(task_vars or {})

        def read(node: Node) -> dict[str, Any]:
            options = node.fields("guard", "network", "boundary", "registries", "agent", "agent_auth")
            return {
                "guard": read_guard(options["guard"], Library(bases, Node(None)).document),
                "network": read_network(options["network"], AllowFiles(tuple(bases))),
                "boundary": read_boundary(options["boundary"], bases),
                "registries": read_registries(options["registries"]),
                "agent": options["agent"].choice(AGENTS),
                "agent_auth": options["agent_auth"].choice(AGENT_AUTHS, "api_key"),
            }

        try:
            return {"changed": False, **artifacts(build_revision(**Node.root(plain(self._task.args)).read(read)))}
        except Invalid as invalid:
            return _failure(invalid, errors=encode(invalid.problems))
        except Contradictory as refusal:
            return _failure(refusal, contradictions=[each.data() for each in refusal.contradictions])


def _failure(error: Exception, **details: object) -> dict[str, Any]:
    return {"changed": False, "failed": True, "msg": str(error), "errors": [], "contradictions": [], **details}
