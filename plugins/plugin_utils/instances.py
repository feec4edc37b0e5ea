"""What incus_instance and lima_instance do on the controller: read the sandboxes, then hand the host one batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._policy.plan.deployment import IMAGES_LABEL, Outcome, template_label
from ..module_utils._policy.schema.sandbox import Sandbox
from ..module_utils._policy.schema.sandbox_template import Template
from ..module_utils._profile.codec import encode
from .deployment import check
from .inventory import as_variables, read_inventory
from .outcomes import on_host
from .plain import base_folders


def converge(action: ActionBase, backend: str, options: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    """A removal needs only a name, so either module does it."""
    bases = base_folders(task_vars)
    declared, templates = read_inventory(as_variables(options), bases)
    sandboxes = tuple(each for each in declared if each.backend == backend or each.state == "absent")
    templates = tuple(each for each in templates if each.sandbox.backend == backend)
    batch = {"sandboxes": encode(sandboxes), "templates": encode(templates), "owner": options["owner"]}
    if not action._task.check_mode:
        batch["is_followed"] = True
    elif options.get("site") is not None:
        batch["site"] = encode(check(options["site"], bases).deployment.site)
    return _sorted_out(on_host(action, "converge", batch, task_vars, lambda: _first_run(sandboxes, templates)))


def _first_run(sandboxes: Sequence[Sandbox], templates: Sequence[Template]) -> list[Outcome]:
    new = [Outcome(s.name, True, (f"create a {s.type} from {s.image}",)) for s in sandboxes if s.state != "absent"]
    return new + [Outcome(template_label(t.name), True, (f"prepare an image of {t.sandbox.image}",)) for t in templates]


def _sorted_out(result: dict[str, Any]) -> dict[str, Any]:
    """Leaves only sandboxes under `sandboxes`."""
    outcomes, label = result.get("sandboxes", {}), template_label("")
    for name, outcome in outcomes.items():
        if outcome["warning"]:
            Display().warning(f"{name}: {outcome['warning']}")
    templates = {name.removeprefix(label): outcomes.pop(name) for name in list(outcomes) if name.startswith(label)}
    return result | {"templates": templates, "removed_images": outcomes.pop(IMAGES_LABEL, {}).get("lines", [])}
