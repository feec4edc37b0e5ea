"""Sends a request to a host by the shorter of two ways.

Ansible packs a module for each task, and the host unpacks and compiles it. These modules only hand their request to the
installed release, so where Ansible may pipe a module in, the request alone is piped to that release. The module is sent
if that gives no answer: on a host with no release yet, an earlier one, or a damaged one.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._backend.command import task_command

# All that a host may say. Ansible's own keys, by which a result sets variables or adds hosts, are not among them.
_KEYS = ("failed", "msg", "installed_release", "needs_archive", "outcomes", "differences", "packages", "facts")


def send(action: ActionBase, verb: str, arguments: Mapping[str, Any], task_vars: object) -> dict[str, Any]:
    request = json.dumps(arguments)
    result = _ask_release(action, verb, request) if action._is_pipelining_enabled("new") else None
    if result is None:
        result = action._execute_module(module_args={"request": request}, task_vars=task_vars)
        result.pop("invocation", None)
    return result


def _ask_release(action: ActionBase, verb: str, request: str) -> dict[str, Any] | None:
    """The request holds secrets, so it goes by standard input. Input that nobody read would break the connection."""
    command = f"{action._compute_environment_string()} {shlex.join(task_command(verb))} || cat >/dev/null"
    task = json.dumps({"request": request, "check_mode": bool(action._task.check_mode)})
    lines = action._low_level_execute_command(command, in_data=task.encode())["stdout"].splitlines()
    for line in reversed(lines):  # a login script may print its own
        with suppress(ValueError):
            if isinstance(answer := json.loads(line), dict):
                return {key: answer[key] for key in _KEYS if key in answer} or None
    return None
