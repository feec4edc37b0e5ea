"""Neutral tool names, and the package that each is on apt, dnf and apk."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .node import quoted

MANAGERS = ("apt", "dnf", "apk")

_SAME_EVERYWHERE = (
    "ca-certificates curl gcc git git-lfs jq less make nodejs npm openbox python3 ripgrep sudo tar tmux unzip vim xterm"
)
_DIFFERENT = {
    "fd": ("fd-find", "fd-find", "fd"),
    "g++": ("g++", "gcc-c++", "g++"),
    "libc-dev": ("libc6-dev", "glibc-devel", "musl-dev"),
    "openssh-client": ("openssh-client", "openssh-clients", "openssh-client"),
    "p11-kit-trust": ("p11-kit-modules", "p11-kit-trust", "p11-kit-trust"),
    "procps": ("procps", "procps-ng", "procps"),
    "python3-dev": ("python3-dev", "python3-devel", "python3-dev"),
    "python3-pip": ("python3-pip", "python3-pip", "py3-pip"),
    "python3-venv": ("python3-venv", "python3", "python3"),
    "shellcheck": ("shellcheck", "ShellCheck", "shellcheck"),
    "xinit": ("xinit", "xorg-x11-xinit", "xinit"),
    "xorg": ("xserver-xorg", "xorg-x11-server-Xorg", "xorg-server"),
}

PACKAGES: Mapping[str, Mapping[str, str]] = {
    name: dict(zip(MANAGERS, _DIFFERENT.get(name, (name,) * len(MANAGERS)), strict=True))
    for name in sorted([*_SAME_EVERYWHERE.split(), *_DIFFERENT])
}


def parse_package(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]*", text):
        raise ValueError(f"{quoted(text)} is not a package's name; start with a letter or digit, then those or ._+-")
    return text


def native_packages(names: Iterable[str], manager: str) -> tuple[str, ...]:
    """A name that is not in the table is passed on as written."""
    if manager not in MANAGERS:
        raise ValueError(f"the package manager {quoted(manager)} is not supported; use an image with apt, dnf or apk")
    return tuple(dict.fromkeys(PACKAGES[name][manager] if name in PACKAGES else name for name in names))
