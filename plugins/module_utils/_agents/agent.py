"""What an agent's file says. Every host is reached on port 443, and `~` is a user's home."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

# Where a session starts. What their settings run, runs in the sandbox, so there is no call to ask about trust.
TRUSTED = ("/workspace", "/home/agent")


@dataclass(frozen=True)
class Npm:
    package: str
    oldest_node: str = "0.0"  # left out for a native program, which needs Node only to be unpacked


@dataclass(frozen=True)
class Script:
    """The vendor's installer, which offers only its latest version."""

    url: str
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class Api:
    host: str
    calls: tuple[str, ...]  # path rules, for POST
    # Whole targets, for GET: the account's settings, which cost no tokens. A version may follow a final `=`.
    settings: tuple[str, ...] = ()


ANTHROPIC = Api("api.anthropic.com", ("/v1/messages",))


@dataclass(frozen=True)
class Login:
    """A subscription's login, whose tokens stay on the host. No path here may be one that makes an API key.

    An answer is the token endpoint's JSON, with placeholders. One of another shape raises ValueError.
    """

    api: Api  # once logged in
    token_host: str
    token_paths: tuple[str, ...]  # path rules, for POST
    command: tuple[str, ...]  # it must need no browser in the guest
    # By path under the home: what that command would leave, given an answer and the time at which it came.
    files: Callable[[Mapping[str, Any], float], Mapping[str, str]]
    token_file: str  # the one of those that holds the tokens. The rest are JSON merge patches for the guest's own
    account: Callable[[Mapping[str, Any]], str]  # who logged in, in the provider's words


def text_at(document: object, *keys: str) -> str:
    """The text under those keys of nested JSON objects."""
    for key in keys:
        document = document.get(key) if isinstance(document, Mapping) else None
    if not isinstance(document, str) or not document:
        raise ValueError(f"the provider's answer has no {'.'.join(keys)}")
    return document


@dataclass(frozen=True)
class Context:
    """What an agent's system files follow from, so that it does not try what Guard would refuse."""

    model_host: str  # empty if it logs in through a tunnel
    model_tools: Collection[str]
    reaches: Callable[[str], bool]  # whether the policy allows that host
    npm_host: str  # empty if there is no registry
    instructions: str  # Markdown: what it is told of its sandbox


@dataclass(frozen=True)
class Agent:
    name: str  # also its preset's
    title: str
    command: str
    source: Npm | Script
    api: Api | None  # None: its key cannot be brokered
    api_key: str  # the variable that it reads
    preset_hosts: tuple[str, ...]
    model_hosts: tuple[str, ...]  # those of the preset where, once logged in, it finds its model and renews its token
    # Never mounted: beside the login lie settings and hooks, which the agent runs on the host.
    login_folders: tuple[str, ...]
    # Never copied either. The rest of those folders may be, since nothing of a copy returns to the host.
    login_files: tuple[str, ...]
    project_files: tuple[str, ...]  # names in a project that it obeys or runs unasked, in lower case

    token: str = ""  # the variable for a subscription's long-lived token, if it takes one
    login: Login | None = None  # None: it logs in through a tunnel, and the guest holds the token
    preset_includes: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()  # packages that its own tools run, and that it would otherwise download

    variables: Mapping[str, str] = field(default_factory=dict)
    # By path, absolute or under ~/. They are kept current, in old sandboxes too. A path with "airlock" in it is ours
    # to write. Any other becomes a link, unless the image or the user has a file there.
    system_files: Callable[[Context], Mapping[str, str]] = lambda context: {}
    # By path under the home, given the placeholders by variable. They are written once, and are then the user's.
    home_files: Callable[[Mapping[str, str]], Mapping[str, str]] = lambda placeholders: {}

    # By path under the home: settings that choose another way to log in, which a copy of the owner's file loses.
    login_settings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Under the home: the ids of one installation, which no image keeps. It makes them again when it finds none.
    id_files: tuple[str, ...] = ()  # patterns
    id_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by JSON file

    def variable(self, auth: str) -> str:
        """The variable whose value Guard brokers; nothing if the agent's preset is tunnelled instead."""
        return {"api_key": self.api_key, "token": self.token}.get(auth, "") if self.api else ""
