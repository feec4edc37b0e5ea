"""Host patterns: a name, an address, or `*.name`, which covers that name and all below it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from ipaddress import ip_address
from typing import Generic, TypeVar

from ..._profile.allow import parse_host

T = TypeVar("T")

INTERNAL = "guard.internal"

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")  # resolvers take a name that ends so for an address


def canonical_host(text: str) -> str | None:
    """A host from a guest, spelled as rules spell it; None if it is no name or address."""
    if not text.isascii():
        return None
    name = text.lower().removesuffix(".")
    if len(name) <= 253 and _NAME.fullmatch(name) and not _NUMBER.fullmatch(name.rpartition(".")[2]):
        return name
    try:
        ip_address(text)
        return parse_host(text)
    except ValueError:
        return None


def is_address(host: str) -> bool:
    """For a canonical host or pattern."""
    return ":" in host or host.rpartition(".")[2].isdigit()


def is_wildcard(pattern: str) -> bool:
    return pattern.startswith("*.")


def apex(pattern: str) -> str:
    return pattern.removeprefix("*.")


def example(pattern: str) -> str:
    """A host that `pattern` covers and no narrower pattern is likely to."""
    return pattern.replace("*", "any-name") if len(pattern) < 240 else apex(pattern)


def covering(pattern: str) -> Iterator[str]:
    """Every pattern that covers all of this host or pattern, narrowest first."""
    name = apex(pattern)
    if name == pattern:
        yield name
    if not is_address(name):
        while name:
            yield "*." + name
            name = name.partition(".")[2]


def covers(outer: str, inner: str) -> bool:
    return outer in covering(inner)


def destination(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class HostIndex(Generic[T]):
    """Values by pattern and port. A look-up costs as much as the name has labels, however many patterns there are."""

    def __init__(self, entries: Iterable[tuple[str, int | None, T]]) -> None:
        self._patterns: dict[str, dict[int | None, list[T]]] = {}
        for pattern, port, value in entries:
            self._patterns.setdefault(pattern, {}).setdefault(port, []).append(value)

    def find(self, host: str, port: int | None = None) -> list[T]:
        """What is filed for this port or for any port, narrowest first."""
        keys = (None,) if port is None else (port, None)
        return [value for ports in self._ports(host) for key in keys for value in ports.get(key, ())]

    def on_some_port(self, host: str) -> list[T]:
        return [value for ports in self._ports(host) for values in ports.values() for value in values]

    def _ports(self, host: str) -> list[dict[int | None, list[T]]]:
        return [self._patterns[pattern] for pattern in covering(host) if pattern in self._patterns]


def index_of(patterns: Iterable[str]) -> HostIndex[str]:
    return HostIndex((pattern, None, pattern) for pattern in dict.fromkeys(patterns))
