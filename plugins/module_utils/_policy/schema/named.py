"""Credentials that Airlock knows by name. The name is shorthand for an entry in full, and for the hosts that it needs.

An entry that says where its secret is or goes is never shorthand, whatever its name.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..._profile.allow import AllowRule
from ..._profile.node import Node, suggestion
from ..._profile.presets import PRESETS
from . import github

_OWN_BINDING = frozenset({"from_env", "hosts", "port", "header", "type"})


@dataclass(frozen=True)
class Named:
    variable: str
    hosts: tuple[str, ...]  # where it is bound
    api: str  # if this one is download-only, so are the hosts that its preset lacks


NAMED = {"github": Named("GITHUB_TOKEN", github.HOSTS, github.API)}  # each is also the name of a preset


def in_full(entry: Node) -> Node:
    """An entry of `credentials`, as if it had been written out."""
    if name := _name(entry):
        given = entry.value if isinstance(entry.value, Mapping) else {"name": name}
        return replace(entry, value={**given, "from_env": NAMED[name].variable, "hosts": NAMED[name].hosts})
    if isinstance(entry.value, str):  # not quoted back, since it may be a key
        entry.refuse(f"is not a credential that Airlock knows by name; {suggestion(entry.value, NAMED)}")
        return replace(entry, value={"name": "unknown", "from_env": "UNKNOWN"})
    return entry


def allowed_by(credentials: Node) -> list[AllowRule]:
    """Where each named credential is bound, and the rest of its preset."""
    return [
        replace(rule, origin=entry.origin)
        for name, entry in _entries(credentials)
        for rule in (*PRESETS[name].rules, *(AllowRule(host, (443,)) for host in NAMED[name].hosts))
    ]


def download_only_with(credentials: Node, listed: Iterable[str]) -> list[str]:
    """A name must not open a way to publish beside a service that is download-only."""
    return [
        host
        for name, _ in _entries(credentials)
        if not {name, NAMED[name].api}.isdisjoint(listed)
        for host in sorted({*NAMED[name].hosts} - {rule.domain for rule in PRESETS[name].rules})
    ]


def _entries(credentials: Node) -> list[tuple[str, Node]]:
    entries = replace(credentials, problems=[]).items()  # `read_credentials` reports those
    return [(name, entry) for entry in entries if (name := _name(entry))]


def _name(entry: Node) -> str:
    name = entry.value
    if isinstance(name, Mapping) and _OWN_BINDING.isdisjoint(name) and "name" in name:
        name = entry.entries()["name"].value
    return name if isinstance(name, str) and name in NAMED else ""
