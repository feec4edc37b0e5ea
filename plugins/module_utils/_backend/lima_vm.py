"""An ordinary, unguarded Lima VM of the calling user's, through limactl. It needs no Airlock on the machine."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import Failure, call

# Beside lima.yaml, which Lima rewrites: the configuration as it was given. It also marks the VM as ours.
_GIVEN = "airlock-config.json"
_FIXED = ("arch", "base", "images", "vmType")


@dataclass(frozen=True)
class Vm:
    folder: Path
    running: bool
    config: Mapping[str, Any]


def find(name: str) -> Vm | None:
    if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", name):
        raise Failure(f"{name!r} is not a Lima instance's name; use letters and digits, with single ._- between")
    for listed in map(json.loads, call("limactl", "list", "--json").splitlines()):
        if listed["name"] == name:
            folder = Path(listed["dir"])
            if not (folder / _GIVEN).exists():
                raise Failure(f"this module did not create the VM {name} and will not change it; choose another name")
            return Vm(folder, listed["status"] == "Running", json.loads((folder / _GIVEN).read_text()))
    return None


def steps(vm: Vm | None, state: str, config: Mapping[str, Any]) -> list[str]:
    """What takes `vm` to this state, each as a verb of limactl's."""
    if state == "absent":
        return ["delete"] if vm else []
    start = ["start"] if state == "started" else []
    if vm is None:
        return ["create", *start]
    if fixed := [key for key in _FIXED if vm.config.get(key) != config.get(key)]:
        raise Failure(f"Lima cannot change the {' or '.join(fixed)} of a VM; remove it first with state: absent")
    stop = ["stop"] if vm.running else []
    if vm.config != config:
        return [*stop, "edit", *start]
    return [] if vm.running == bool(start) else stop + start


def take(step: str, name: str, config: Mapping[str, Any]) -> None:
    command = ("limactl", "--tty=false", step)
    if step == "create":
        _create(name, config)
    elif step == "edit":
        vm = find(name)
        assert vm
        changed = [key for key in sorted({*vm.config, *config}) if vm.config.get(key) != config.get(key)]
        edits = (f".[{json.dumps(key)}] = {json.dumps(config.get(key), ensure_ascii=False)}" for key in changed)
        call(*command, f"--set={' | '.join(edits) or '.'}", name)
        (vm.folder / _GIVEN).write_text(json.dumps(config))
    else:
        call(*command, *(["--force"] if step == "delete" else []), name, timeout=None)


def _create(name: str, config: Mapping[str, Any]) -> None:
    try:
        text = json.dumps(config, ensure_ascii=False)
        call("limactl", "--tty=false", "create", f"--name={name}", "-", stdin=text, timeout=None)
    except Failure:
        call("limactl", "delete", "--force", name)  # a failed create leaves its folder
        raise
    Path(call("limactl", "list", "--format={{.Dir}}", name).strip(), _GIVEN).write_text(json.dumps(config))
