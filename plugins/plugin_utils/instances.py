"""What incus_instance and lima_instance do on the controller: read the sandboxes, then hand the host one batch."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._policy.plan.deployment import Outcome
from ..module_utils._profile.codec import encode
from .inventory import as_variables, read_inventory
from .outcomes import on_host
from .plain import base_folders


def converge(action: ActionBase, backend: str, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    """A removal needs only a name, so either module does it."""
    declared, templates = read_inventory(as_variables(options), base_folders(task_vars))
    sandboxes = tuple(each for each in declared if each.backend == backend or each.state == "absent")
    new = [Outcome(s.name, True, (f"create a {s.type} from {s.image}",)) for s in sandboxes if s.state != "absent"]
    templates = tuple(each for each in templates if each.sandbox.backend == backend)
    batch = {"sandboxes": encode(sandboxes), "templates": encode(templates), "owner": options["owner"]}
    return on_host(action, batch, task_vars, lambda: new)
