"""Fits the owner's settings for an agent to the guest, so that the agent still starts without a question.

What `first_run` seeds is laid over them. Settings that choose another way to log in are dropped: on the host they
lead to a keyring, a helper or a browser, and the guest has only its placeholder.
"""

import json
import re
import tomllib
from collections.abc import Collection
from typing import Any

from airlock.library.agents import AGENTS

_LOGIN_SETTINGS = {path: names for agent in AGENTS.values() for path, names in agent.login_settings.items()}
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def fitted(path: str, content: bytes, seeded: str) -> bytes:
    """`seeded` is what Airlock itself writes at that path, if anything. ValueError if the file cannot be read."""
    dropped = _LOGIN_SETTINGS.get(path, ())
    if not seeded and not dropped:
        return content
    fit = _fit_toml if path.endswith(".toml") else _fit_json
    return fit(content.decode().removeprefix("\ufeff"), seeded, dropped).encode()


def _fit_json(text: str, seeded: str, dropped: Collection[str]) -> str:
    own = json.loads(_STRING_OR_COMMENT.sub(lambda match: match[1] or "", text).strip() or "{}")
    if not isinstance(own, dict):
        raise ValueError("it is not a JSON object")
    wanted = _overlaid({name: own[name] for name in own if name not in dropped}, json.loads(seeded or "{}"))
    return text if wanted == own else json.dumps(wanted, indent=2) + "\n"


def _overlaid(under: Any, over: Any) -> Any:
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {name: _overlaid(under.get(name), value) for name, value in over.items()}


def _fit_toml(text: str, seeded: str, dropped: Collection[str]) -> str:
    """The standard library writes no TOML. So lines are taken out, and the result is read again as a check."""
    own, ours = tomllib.loads(text), tomllib.loads(seeded)
    for name in own.keys() & {*ours, *dropped}:
        text = re.sub(rf"""(?m)^[ \t]*["']?{re.escape(name)}["']?[ \t]*=.*\n?""", "", text, count=1)
    if tomllib.loads(seeded + text) != {name: own[name] for name in own if name not in dropped} | ours:
        raise ValueError(f"each of {', '.join([*ours, *dropped])} must be on a line of its own")
    return seeded + text
