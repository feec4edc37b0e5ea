"""Sandboxes' outcomes as a task's result."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._policy.deployment import Outcome
from ..module_utils._profile.codec import decode, encode
from ..module_utils._profile.problems import Invalid


def refusal(invalid: Invalid) -> dict[str, Any]:
    return {"changed": False, "failed": True, "msg": str(invalid), "errors": encode(invalid.problems)}


def on_host(
    action: ActionBase, arguments: Mapping[str, Any], task_vars: object, first_run: Callable[[], Sequence[Outcome]]
) -> dict[str, Any]:
    """Run the task's module. `first_run` says what would happen on a host where there is no Airlock to ask yet."""
    answer: dict[str, Any] = action._execute_module(module_args={"request": json.dumps(arguments)}, task_vars=task_vars)
    answer.pop("invocation", None)
    if answer.get("failed"):
        return answer
    found = answer.pop("outcomes")
    outcomes = first_run() if found is None else [decode(Outcome, each) for each in found]
    shown = [each for each in outcomes if each.lines and each.changed]
    answer |= {"changed": any(each.changed for each in outcomes), "sandboxes": {o.name: encode(o) for o in outcomes}}
    if shown:
        answer["diff"] = {"prepared": "".join(f"{each.name}\n" + _indented(each.lines) for each in shown)}
    if errors := [f"{each.name}: {line}" for each in outcomes for line in each.error.splitlines()]:
        answer |= {"failed": True, "msg": "\n".join(errors)}
    return answer


def _indented(lines: Sequence[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)
