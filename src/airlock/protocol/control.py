"""What the host says to Guard on its root-only socket, and what Guard answers: one JSON line each way.

Every command is answered with a `Status`, in order. Guard starts knowing nothing and refusing everything.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from airlock.library import codec
from airlock.library.policy import HostNetwork, Revision
from airlock.protocol import to_line

MAX_COMMAND = 64 * 1024 * 1024
MAX_STATUS = 4096


@dataclass(frozen=True)
class Secret:
    """A credential's real value, and what the guest holds in its place."""

    placeholder: str = field(repr=False)
    value: str = field(repr=False)  # for AWS, the access key's id
    former: tuple[str, ...] = field(default=(), repr=False)  # replaced, and perhaps still valid: hidden, never sent
    signing_key: str = field(default="", repr=False)  # AWS's secret access key
    session_token: str = field(default="", repr=False)


@dataclass(frozen=True)
class Authority:
    """A sandbox's CA, as PEM. `airlock.certificates.new_authority` makes one."""

    certificate: str = field(repr=False)
    key: str = field(repr=False)


@dataclass(frozen=True)
class Configure:
    """Replace all that Guard knows, at once, and end the flows that are now forbidden."""

    revision: Revision
    host_network: HostNetwork
    stamp: str = ""  # opaque; comes back in each Status
    secrets: Mapping[str, Secret] = field(default_factory=dict)  # by credential name
    authority: Authority | None = None
    canaries: Mapping[str, str] = field(default_factory=dict, repr=False)  # a credential's or file's name: its value
    proxy_credential: str = field(default="", repr=False)  # user:password for the boundary's upstream_proxy


@dataclass(frozen=True)
class Beat:
    """Carry traffic until the revision's watchdog_timeout_ms from now."""


@dataclass(frozen=True)
class Cut:
    """End every flow, and carry nothing until the next beat."""


Command = Configure | Beat | Cut
_COMMANDS: dict[str, type[Command]] = {"configure": Configure, "beat": Beat, "cut": Cut}


@dataclass(frozen=True)
class Usage:
    """Lifetime totals; `tokens` is for the budget's current day or month, and `flows` is what is open now."""

    bytes_in: int = 0
    bytes_out: int = 0
    model_requests: int = 0
    tokens: int = 0
    flows: int = 0


@dataclass(frozen=True)
class Status:
    digest: str = ""  # of the revision in force; empty before the first Configure
    stamp: str = ""
    usage: Usage = Usage()
    error: str = ""  # why the command was refused, or why Guard carries nothing in spite of beats


def command_line(command: Command) -> bytes:
    return to_line({type(command).__name__.lower(): command})


def parse_command(line: bytes) -> Command:
    """ValueError if it is none. The error quotes nothing, since the line holds secrets."""
    try:
        ((name, data),) = codec.decode(dict, json.loads(line)).items()
        return codec.decode(_COMMANDS[name], data)
    except (ValueError, KeyError) as error:
        raise ValueError(f"not a command of this version ({type(error).__name__}); restart Guard") from None


def parse_status(line: bytes) -> Status:
    """ValueError unless every field has its type and range: the reader does not trust Guard."""
    try:
        status = codec.decode(Status, data := json.loads(line[:MAX_STATUS]))
        is_sound = "usage" in data and all(0 <= number < 2**63 for number in vars(status.usage).values())
    except (ValueError, RecursionError):
        is_sound = False
    if not is_sound:
        raise ValueError("Guard's answer is not a status, or has a field of the wrong type")
    return status
