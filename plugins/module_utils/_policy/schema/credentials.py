"""A credential: a secret that stays on the host, and where Guard puts it in place of the guest's placeholder."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._agents.clouds import AWS_KEYS
from ..._profile.allow import parse_host
from ..._profile.durations import read_duration
from ..._profile.environment import env_name_parser
from ..._profile.node import Node, quoted
from .named import in_full

SIGV4 = "aws_sigv4"  # Guard signs each request
LOGIN = "login"  # the tokens of an agent's own login; only `agent_auth: login` makes one
AWS_KEY_ID, AWS_SECRET, AWS_SESSION = AWS_KEYS

_FRAMING_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "trailer"}

parse_variable = env_name_parser("must be the name of an environment variable, such as API_KEY, and never its value")


@dataclass(frozen=True)
class Credential:
    """Bound to `hosts` on `port`, and to the model if the model names it."""

    name: str
    from_env: str
    hosts: tuple[str, ...] = ()
    port: int = 443
    header: str = ""  # in lower case; besides the usual ones
    origin: str = field(default="", compare=False)
    type: str = ""  # SIGV4, LOGIN, or nothing for a key that is sent as it is
    from_command: tuple[str, ...] = ()  # prints the value, on the host
    renew: int = 0  # seconds after which the command is run again; 0 is the default

    @property
    def variables(self) -> tuple[str, ...]:
        """Those in which the guest finds its placeholder."""
        return {LOGIN: (), SIGV4: (AWS_KEY_ID, AWS_SECRET)}.get(self.type, (self.from_env,))

    @property
    def secret_names(self) -> tuple[str, ...]:
        """The secrets that must be given."""
        return () if self.from_command else self.variables


def ordered_credentials(credentials: Iterable[Credential]) -> tuple[Credential, ...]:
    return tuple(sorted(dict.fromkeys(credentials), key=dataclasses.astuple))


def read_credential(node: Node) -> Credential:
    node = in_full(node)
    entry = node.fields(
        "name", "from_env", "hosts", "port", "header", "type", "from_command", "renew", required=["name"]
    )
    kind = entry["type"].choice((SIGV4,))
    credential = Credential(
        entry["name"].parsed(parse_credential_name, ""),
        entry["from_env"].parsed(parse_variable, AWS_KEY_ID if kind else ""),
        tuple(sorted(set(entry["hosts"].each(parse_host)))),
        entry["port"].integer(1, 65535, 443),
        entry["header"].parsed(_parse_header, ""),
        node.origin,
        kind,
        _read_command(entry["from_command"]),
        read_duration(entry["renew"]) or 0,
    )
    if isinstance(node.value, dict) and not entry["from_env"].given and not entry["type"].given:
        entry["from_env"].refuse("is required")
    for name in ("from_env", "header") if kind else ():
        if entry[name].given and entry[name].text() != AWS_KEY_ID:
            entry[name].refuse(f"has no use with type {SIGV4}, whose variables and header are AWS's own; remove it")
    if credential.port != 443 and not entry["hosts"].given:
        entry["port"].refuse("is the port of `hosts`; add hosts, or remove it to use the model's")
    if entry["renew"].given and not entry["from_command"].given:
        entry["renew"].refuse("says how often from_command is run; add that, or remove it")
    return credential


def _read_command(node: Node) -> tuple[str, ...]:
    example = "such as [gcloud, auth, print-access-token]"
    if isinstance(node.value, str) or node.value in ([], ()):
        node.refuse(f"must list the program and then each argument, {example}; no shell reads it")
        return ()
    argv = node.each(_parse_argument)
    if argv and not re.fullmatch(r"[^/\s]+|~?/.+", argv[0]):
        node.refuse(f"must start with the program alone, {example}: its name, or its path from / or ~/")
    return argv


def _parse_argument(text: str) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ValueError("holds a NUL or half a character, which no program can be given")
    return text


def parse_credential_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", text):
        raise ValueError("a credential's name has up to 63 letters, digits, dots, hyphens and underscores")
    return text.lower()


def _parse_header(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text) or text.lower() in _FRAMING_HEADERS:
        raise ValueError(f"{quoted(text)} is not a header that can carry a credential; name one such as Private-Token")
    return text.lower()
