"""How a module reaches host state: through the installed `airlock`, so that two versions never write it.

A plan writes nothing, and must say what the controller's release would do. So in check mode a batch comes with that
release's digest. A host that has another asks for the archive, and runs the batch from a temporary copy of it.
"""

from __future__ import annotations

import json
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

from .releases import PYTHON, installed_release, release_name, temporary_release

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


def task_command(verb: str) -> list[str]:
    return [str(PYTHON), "-I", "-m", "airlock.tasks", verb]


def flags(**options: object) -> list[str]:
    """Options for the command line. True is a bare flag, and None and False are left out."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def _run(module: Module, command: list[str], stdin: str) -> tuple[int, str, str]:
    return module.run_command(command, data=stdin, binary_data=True, expand_user_and_vars=False, errors="replace")


def run_airlock(module: Module, *arguments: str) -> str:
    """What `airlock ARGUMENTS` prints. If it fails, so does the task."""
    status, stdout, stderr = _run(module, [installed(module), *arguments], "")
    if status:
        module.fail_json(msg=stderr.strip() or stdout.strip())
    return stdout


def airlock(module: Module, *arguments: str) -> Any:
    return json.loads(run_airlock(module, *arguments))


def run_batch(module: Module, verb: str) -> dict[str, Any]:
    """The module's result: each sandbox's outcome, or None in check mode on a host that has no Airlock yet."""
    if module.check_mode and not AIRLOCK.exists():
        return {"outcomes": None}
    request = json.loads(module.params["request"])
    digest, archive = request.pop("digest", ""), request.pop("archive", "")
    if module.check_mode and not archive and installed_release() != release_name(digest):
        return {"needs_archive": True}
    user = request.pop("owner") or os.environ.get("SUDO_USER") or "root"
    stdin = json.dumps(request | {"user": user, "check": module.check_mode})
    with temporary_release(archive) if module.check_mode and archive else nullcontext([installed(module)]) as command:
        status, stdout, stderr = _run(module, [*command, "host", verb], stdin)
    if status:
        module.fail_json(msg=stderr.strip() or stdout.strip(), installed_release=installed_release())
    return {"outcomes": json.loads(stdout)}
