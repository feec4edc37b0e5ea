"""Calls the functions in scripts/ as a guest's root, and distrusts what comes back."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from airlock.host.backends.interface import GUEST_USER, Backend
from airlock.library.backend import Failure

HOME = f"/home/{GUEST_USER}"
INSTALL_SECONDS = 3600
_STEP_SECONDS = 600  # under emulation, merely updating the trust store takes minutes

_MAX_OUTPUT = 64 * 1024
_MAX_QUOTED = 600
_UNREACHABLE = re.compile(
    r"t resolve|resolving|\b(E?403|ENOTFOUND|EAI_AGAIN|ECONN\w+)\b|DNS[ :]|refused|t connect|temporary error",
    re.IGNORECASE,
)
_COMPLAINT = re.compile(r"(?<!\S)(E:|ERR!|error[: ]|fatal[: ])", re.IGNORECASE)

Call = Sequence[str]  # a shell function and its arguments


class GuestError(Failure):
    """A step failed in a guest. The message is safe to print."""


@dataclass(frozen=True)
class Shell:
    backend: Backend
    name: str

    def run(self, purpose: str, script: str, *calls: Call, timeout: float = _STEP_SECONDS, preset: str = "") -> str:
        """What the calls print. `preset` is the cure to offer if they fail for want of a network."""
        try:
            result = self.backend.run(self.name, ["/bin/sh"], stdin=program(script, *calls), timeout=timeout)
        except Failure as failure:
            raise GuestError(f"could not {purpose}: {quoted(str(failure))}") from failure
        if result.status == 0:
            return result.stdout[-_MAX_OUTPUT:]
        output = result.stderr or result.stdout
        cure = ""
        if preset and _UNREACHABLE.search(output):
            cure = f" Its source could not be reached: the policy needs the preset {preset} (network.allowPresets)."
        raise GuestError(f"could not {purpose}.{cure} The guest said: {quoted(output)}")


def script_text(name: str) -> str:
    return (files(__package__) / "scripts" / name).read_text()


def program(script: str, *calls: Call) -> str:
    """It travels on standard input, so that no value shows in a process list."""
    parts = [script_text(f"{name}.sh") for name in ("common", script)]
    return "\n".join(["{", *parts, *map(shlex.join, calls), "} </dev/null\n"])


def quoted(output: str) -> str:
    """What stands round its first complaint, and its end: the complaints between them follow from the first.

    It is one line, with no control character and no brace for a template engine to find.
    """
    line = " ".join(output.split())
    complaint, third = _COMPLAINT.search(line), _MAX_QUOTED // 3
    if complaint and (start := max(0, complaint.start() - third)) < len(line) - _MAX_QUOTED:
        line = f"{line[start : start + 2 * third]} ... {line[-third + len(' ... ') :]}"
    return re.sub(r"[^ -z|~]", "?", line[-_MAX_QUOTED:])
