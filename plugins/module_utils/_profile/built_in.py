"""The profiles that need no file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .node import Node
from .spec import ProfileSpec, read_spec

WORKSPACE = "/workspace"

_TOOLS = "git curl ca-certificates openssh-client ripgrep jq unzip tar less vim procps make gcc python3 shellcheck"
_DEV_TOOLS = (
    "ca-certificates curl fd g++ gcc git git-lfs jq less make nodejs npm p11-kit-trust procps"
    " python3 python3-dev python3-pip python3-venv ripgrep sudo tmux unzip"
)
_DEFAULT: Mapping[str, Any] = {
    "network": {"denyLAN": True, "allow": ["api.anthropic.com:443"], "allowPresets": ["pypi"]},
    "resources": {"cpuCores": 2, "memory": "4GiB", "diskSize": "20GiB"},
    "mounts": [{"hostPath": "~/agentctl/workspaces/{{.Name}}", "guestPath": WORKSPACE, "writable": True}],
    "mountPolicy": {"createMissing": True},
}

BUILT_IN: Mapping[str, Mapping[str, Any]] = {
    "default": _DEFAULT,
    "strict": {
        **_DEFAULT,
        "network": {"denyLAN": True},
        "resources": {"cpuCores": 1, "memory": "2GiB", "diskSize": "10GiB"},
        "mountPolicy": {"createMissing": True, "allowedRoots": ["~/agentctl/workspaces"]},
    },
    "terminal": {**_DEFAULT, "packages": _TOOLS.split()},
    "gui": {
        **_DEFAULT,
        "resources": {"cpuCores": 2, "memory": "4GiB", "diskSize": "30GiB"},
        "packages": [*_TOOLS.split(), "xorg", "xinit", "openbox", "xterm"],
    },
    # Only tools and the places to download from, so that it can be added to any other profile.
    "dev": {"network": {"allowPresets": ["apt", "pypi", "npm", "github"]}, "packages": _DEV_TOOLS.split()},
}

# These profiles were released without them, and allow no package manager: a guest in use could not install them.
_FIRST_BOOT_PACKAGES = dict.fromkeys(("terminal", "gui"), ("libc-dev", "python3-pip", "python3-venv"))


def built_in_profile(name: str) -> ProfileSpec:
    """Its entries are marked: a closed Guard policy drops them, and `workspace` replaces its mount."""
    spec = Node.root(BUILT_IN[name], f"built-in profile {name}").read(read_spec)
    network = replace(
        spec.network,
        allow=tuple(replace(rule, built_in=True) for rule in spec.network.allow),
        built_in_presets=spec.network.allow_presets,
    )
    return replace(
        spec,
        network=network,
        resources=replace(spec.resources, disk_built_in=True),
        mounts=tuple(replace(mount, built_in=True) for mount in spec.mounts),
        mount_policy=replace(spec.mount_policy, create_built_in=True),
        first_boot_packages=_FIRST_BOOT_PACKAGES.get(name, ()),
    )
