"""Ansible's own output, with each of Airlock's failures said once."""

from __future__ import annotations

from textwrap import indent
from typing import Any

from ansible.plugins.callback.default import CallbackModule as Default

DOCUMENTATION = r"""
name: brief
type: stdout
short_description: The default output, with each of Airlock's failures said once
description:
  - When a task of this collection fails, Ansible prints its message, a line of the role that ran it, and then the
    whole result with the message again. This prints the message alone, and once for hosts that share it.
  - With C(-v), and for every other task, it is P(ansible.builtin.default#callback).
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [ansible.builtin.default_callback, ansible.builtin.result_format_callback]
requirements:
  - C(stdout_callback = airlock.sandbox.brief) in C(ansible.cfg), as a clone has it
"""

_EXPLAINED = ("airlock.sandbox.", "ansible.builtin.fail")  # the actions whose message is all that there is to say
_KEPT = ("msg", "warnings", "deprecations")
_BRIEF = "_ansible_airlock_brief"


class CallbackModule(Default):
    CALLBACK_NAME = "airlock.sandbox.brief"

    def __init__(self) -> None:
        super().__init__()
        self._first_to_say: dict[tuple[str, str], str] = {}  # a host, by task and message

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        # ansible-core 2.18 has only the private names.
        task, data = (result.task, result.result) if hasattr(result, "task") else (result._task, result._result)
        if task.action.startswith(_EXPLAINED) and _is_plain(data) and not (task.loop or self._display.verbosity):
            for key in [key for key in data if key not in _KEPT and not key.startswith("_ansible")]:
                del data[key]
            host = self.host_label(result)
            if (first := self._first_to_say.setdefault((task._uuid, str(data["msg"])), host)) != host:
                data["msg"] = f"the same as {first}"
            data[_BRIEF] = True
        super().v2_runner_on_failed(result, ignore_errors)

    def _dump_results(self, result: Any, *arguments: Any, **options: Any) -> str:
        """As lines of text, since YAML would quote a message and fold it in mid-sentence."""
        if result.get(_BRIEF):
            return "\n" + indent(result["msg"], "    ")
        return str(super()._dump_results(result, *arguments, **options))


def _is_plain(data: dict[str, Any]) -> bool:
    """A guest's output and control characters are left to YAML, which escapes them."""
    message = data.get("msg")
    has_output = data.get("stdout") or data.get("stderr")
    return isinstance(message, str) and message.replace("\n", "").isprintable() and not has_output
