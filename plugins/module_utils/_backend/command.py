"""How a module reaches host state: through the installed `airlock`, so that two versions never write it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Protocol

AIRLOCK = Path("/usr/local/bin/airlock")
# What an action plugin read on the controller. As one JSON text under no_log, none of it reaches a log or a result.
BATCH = {"request": {"type": "str", "required": True, "no_log": True}}


class Module(Protocol):
    """The part of AnsibleModule that is used here."""

    params: dict[str, Any]
    check_mode: bool

    def run_command(self, args: list[str], **options: Any) -> tuple[int, str, str]: ...

    def fail_json(self, msg: str, **result: Any) -> None: ...


def installed(module: Module) -> str:
    if not AIRLOCK.exists():
        module.fail_json(msg=f"{AIRLOCK} is not installed on this host; run the airlock.sandbox.site playbook first")
    return str(AIRLOCK)


def run_airlock(module: Module, *arguments: str, stdin: str = "") -> tuple[int, str, str]:
    return module.run_command(
        [installed(module), *arguments], data=stdin, binary_data=True, expand_user_and_vars=False, errors="replace"
    )


def airlock(module: Module, *arguments: str, request: object = None) -> Any:
    """The JSON that `airlock ARGUMENTS` prints. `request` goes to its standard input, where a secret is safe."""
    status, stdout, stderr = run_airlock(module, *arguments, stdin="" if request is None else json.dumps(request))
    if status:
        module.fail_json(msg=stderr.strip() or stdout.strip())
    return json.loads(stdout)


def run_batch(module: Module, verb: str) -> Any:
    """Each sandbox's outcome. None in check mode on a host that has no Airlock yet."""
    if module.check_mode and not AIRLOCK.exists():
        return None
    request = json.loads(module.params["request"])
    user = request.pop("owner") or os.environ.get("SUDO_USER") or "root"
    return airlock(module, "host", verb, request=request | {"user": user, "check": module.check_mode})
