"""Handing a host its batch, and the sandboxes' outcomes as a task's result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._backend.releases import release_name
from ..module_utils._policy.plan.deployment import Outcome
from ..module_utils._profile.codec import decode, encode
from . import archive
from .direct import send

_CANNOT_APPLY = (
    "this host has another release of Airlock than the controller, and it failed ({cause});"
    " run site.yml without --skip-tags install"
)
_CANNOT_PLAN = (
    "the controller's release of Airlock could not plan on this host, which has another ({cause});"
    " install it with site.yml --tags install, and plan again"
)


def on_host(
    action: ActionBase,
    verb: str,
    arguments: Mapping[str, Any],
    task_vars: dict[str, Any],
    first_run: Callable[[], Sequence[Outcome]],
) -> dict[str, Any]:
    """Have the host run `airlock host VERB`. `first_run` says what would happen on one with no Airlock yet."""
    result = (_plan if action._task.check_mode else send)(action, verb, arguments, task_vars)
    if isinstance(result.get("outcomes"), Mapping):
        result = _follow(action, verb, result, task_vars)
    if result.get("failed"):
        return _with_release_hint(result, _CANNOT_PLAN if action._task.check_mode else _CANNOT_APPLY)
    found = result.pop("outcomes")
    outcomes = first_run() if found is None else [decode(Outcome, each) for each in found]
    shown = [each for each in outcomes if each.lines and each.changed]
    result |= {"changed": any(each.changed for each in outcomes), "sandboxes": {o.name: encode(o) for o in outcomes}}
    if shown:
        result["diff"] = {"prepared": "".join(f"{each.name}\n" + _indented(each.lines) for each in shown)}
    if errors := [f"{each.name}: {line}" for each in outcomes for line in each.error.splitlines()]:
        result |= {"failed": True, "msg": "\n".join(errors)}
    return result


def _follow(action: ActionBase, verb: str, result: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    """The host has answered with a job that goes on. Show its lines until it ends."""
    while not result.get("failed"):
        answer = result["outcomes"]
        for line in answer["lines"]:
            Display().display(f"  [{task_vars.get('inventory_hostname')}] {line}")
        if "result" in answer:
            return result | {"outcomes": answer["result"]}
        result = send(action, verb, {"job": answer["job"], "seen": answer["seen"], "owner": None}, task_vars)
    return result


def _plan(action: ActionBase, verb: str, arguments: Mapping[str, Any], task_vars: object) -> dict[str, Any]:
    """The archive goes only to a host that asks for it."""
    content = archive.build()
    result = send(action, verb, {**arguments, "digest": archive.digest(content)}, task_vars)
    if result.get("needs_archive"):
        return send(action, verb, {**arguments, "archive": archive.as_text(content)}, task_vars)
    return result


def _with_release_hint(failure: dict[str, Any], message: str) -> dict[str, Any]:
    """If the host has another release, say so, and keep only the last line of what may be a traceback."""
    installed = failure.pop("installed_release", None)
    if installed is None or installed == release_name(archive.digest(archive.build())):
        return failure
    return {"changed": False, "failed": True, "msg": message.format(cause=failure["msg"].rpartition("\n")[2])}


def _indented(lines: Sequence[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)
