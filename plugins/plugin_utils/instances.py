"""What incus_instance and lima_instance do on the controller: read the sandboxes, then hand the host one batch."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._policy.plan.deployment import Outcome
from ..module_utils._profile.codec import encode
from ..module_utils._profile.problems import Invalid
from .deployment import sandboxes_of
from .outcomes import on_host, refusal
from .plain import base_folders, plain


def converge(action: ActionBase, backend: str, task_vars: dict[str, Any] | None) -> dict[str, Any]:
    """A removal needs only a name, so either module does it."""
    arguments = plain(action._task.args)
    try:
        declared = sandboxes_of(arguments, base_folders(task_vars or {}))
    except Invalid as invalid:
        return refusal(invalid)
    sandboxes = tuple(each for each in declared if each.backend == backend or each.state == "absent")
    new = [Outcome(s.name, True, (f"create a {s.type} from {s.image}",)) for s in sandboxes if s.state != "absent"]
    return on_host(action, {"sandboxes": encode(sandboxes), "owner": arguments.get("owner")}, task_vars, lambda: new)
