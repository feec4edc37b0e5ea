"""One entry of `sandbox_instances`, read and merged: what the controller sends to a host. It holds no secret."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._profile.mounts import Mount
from ..._profile.node import quoted
from ..._profile.spec import ProfileSpec
from .config import GuardConfig

BACKENDS = ("incus", "lima")
TYPES = ("container", "virtual-machine")
AGENT_AUTHS = ("api_key", "token", "login")
STATES = ("started", "stopped", "absent")
MAX_NAME = 40


@dataclass(frozen=True)
class Sandbox:
    name: str
    backend: str = "incus"
    type: str = "container"
    image: str = ""
    profile: ProfileSpec = field(default_factory=ProfileSpec)  # all layers and a live `workspace`, merged
    guard: GuardConfig = field(default_factory=GuardConfig)
    agent: str = ""
    agent_auth: str = "api_key"
    env: Mapping[str, str] = field(default_factory=dict)
    owner: str = ""  # the connecting user, if empty
    nesting: bool = False
    ttl_seconds: int | None = None
    state: str = "started"
    workspace: Mount | None = None  # the folder of which the guest gets a private copy; it is never mounted
    force: bool = False  # its guest may be deleted even if the work in that copy cannot be kept
    agent_version: str = ""  # the latest when its image is prepared, if empty
    setup: str = ""  # the text of a script, run once as root before any user code
    home_files: tuple[str, ...] = ()  # paths in the owner's home, of which the guest's home gets a copy
    agent_provider: str = ""  # the cloud that has the agent's model; `guard` already holds what follows from it


def parse_name(text: str) -> str:
    if len(text) > MAX_NAME or not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*(?<!-)", text):
        raise ValueError(
            f"{quoted(text)} is not a sandbox's name; use at most {MAX_NAME} ASCII letters, digits and -,"
            " start with a letter and do not end with -"
        )
    return text
