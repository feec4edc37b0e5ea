"""GuardPolicy, the hashed half of a sandbox's configuration, and its strict reader.

Readers give each value its one spelling and sort each list, so equal meanings make equal objects.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..._profile.allow import MAX_RULES, SCHEME_PORTS, AllowRule, parse_host
from ..._profile.node import Node, quoted
from ..._profile.sizes import read_size
from . import hosts, path_rules
from .credentials import Credential, ordered_credentials, parse_credential_name, read_credential

MAX_NUMBER = 2**63 - 1
RECORD_TYPES = ("A", "AAAA")
DEFAULT_LIMITS = {"requests_per_minute": 6000, "dns_queries_per_minute": 6000, "max_concurrent_requests": 256}


@dataclass(frozen=True)
class Egress:
    """A port of None is any port; no methods or no paths is any."""

    host: str
    port: int | None = None
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    origin: str = field(default="", compare=False)

    @property
    def narrowed(self) -> bool:
        return bool(self.methods or self.paths)

    def __str__(self) -> str:
        return self._words

    @cached_property
    def _words(self) -> str:
        """Every decision quotes them, and they may name thousands of paths."""
        where = hosts.destination(self.host, self.port) + (" on any port" if self.port is None else "")
        return where + describe_requests(self.methods, self.paths)


@dataclass(frozen=True)
class Model:
    host: str
    port: int = 443
    scheme: str = "https"
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    credential: str = ""
    origin: str = field(default="", compare=False)

    def __str__(self) -> str:
        where = f"{self.scheme}://{hosts.destination(self.host, self.port)}"
        return f"the model at {where}{describe_requests(self.methods, self.paths)}"


@dataclass(frozen=True)
class Limits:
    """None is left out. `Revision.limits` has what is then enforced."""

    requests_per_minute: int | None = None
    dns_queries_per_minute: int | None = None
    bytes_in: int | None = None
    bytes_out: int | None = None
    max_request_bytes: int | None = None
    max_response_bytes: int | None = None
    max_concurrent_requests: int | None = None
    origin: str = field(default="", compare=False)

    def given(self) -> dict[str, int]:
        return {name: value for name in LIMIT_NAMES if (value := getattr(self, name)) is not None}


LIMIT_NAMES = tuple(item.name for item in dataclasses.fields(Limits) if item.compare)


@dataclass(frozen=True)
class GuardPolicy:
    egress: tuple[Egress, ...] = ()
    zones: tuple[str, ...] | None = None  # None: those of the egress rules
    record_types: tuple[str, ...] = RECORD_TYPES
    deny_lan: bool | None = None  # None: as the profile says
    model: Model | None = None
    credentials: tuple[Credential, ...] = ()
    limits: Limits = Limits()
    origin: str = field(default="", compare=False)

    @property
    def allowed_zones(self) -> tuple[str, ...]:
        if self.zones is not None:
            return self.zones
        return ordered(hosts.apex(rule.host) for rule in self.egress if not hosts.is_address(rule.host))


def describe_requests(methods: tuple[str, ...], rules: tuple[str, ...]) -> str:
    if not methods and not rules:
        return ""
    return f" ({', '.join(methods) or 'any method'}{' under ' if rules else ''}{', '.join(rules)})"


def ordered(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(texts)))


def ordered_rules(rules: Iterable[Egress]) -> tuple[Egress, ...]:
    """Of rules that repeat, the first keeps its origin."""
    return tuple(sorted(dict.fromkeys(rules), key=lambda rule: (rule.host, rule.port or 0, rule.methods, rule.paths)))


def egress_of(entries: Iterable[AllowRule]) -> list[Egress]:
    return [Egress(entry.domain, port, origin=entry.origin) for entry in entries for port in entry.ports or (None,)]


def read_policy(node: Node) -> GuardPolicy:
    top = node.fields("version", "network", "model", "credentials", "limits", required=["version"])
    if top["version"].integer(0, MAX_NUMBER, 1) != 1:
        top["version"].refuse("this release reads only version 1")
    network = top["network"].fields("dns", "egress", "deny_lan")
    dns = network["dns"].fields("allowed_zones", "allowed_record_types")
    zones, types = dns["allowed_zones"], dns["allowed_record_types"]
    return GuardPolicy(
        egress=ordered_rules(map(read_egress, bounded(network["egress"]))),
        zones=ordered(zones.each(_parse_zone)) if zones.given else None,
        record_types=ordered(types.each(_parse_record_type)) if types.given else RECORD_TYPES,
        deny_lan=network["deny_lan"].flag(True) if network["deny_lan"].given else None,
        model=read_model(top["model"]),
        credentials=read_credentials(top["credentials"]),
        limits=read_limits(top["limits"]),
        origin=node.origin,
    )


def read_egress(node: Node) -> Egress:
    rule = filled(node, "host", "port", "protocol", "allowed_methods", "allowed_paths", required=["host"])
    rule["protocol"].parsed(_parse_protocol, "tcp")
    return Egress(
        rule["host"].parsed(parse_host, ""),
        optional_number(rule["port"], 65535),
        read_methods(rule["allowed_methods"]),
        read_paths(rule["allowed_paths"]),
        node.origin,
    )


def read_model(node: Node, *short_names: str) -> Model | None:
    """`short_names` are the fields that may also be written without `allowed_`."""
    if not node.given:
        return None
    known = ("host", "port", "scheme", "allowed_methods", "allowed_paths", "credential", *short_names)
    model = filled(node, *known, required=["host"])
    for name in short_names:
        if model[name].given and model[f"allowed_{name}"].given:
            model[name].refuse(f"means the same as allowed_{name}; keep one")
        elif model[name].given:
            model[f"allowed_{name}"] = model[name]
    scheme = model["scheme"].parsed(_parse_scheme, "https")
    return Model(
        model["host"].parsed(parse_one_host, ""),
        model["port"].integer(1, 65535, SCHEME_PORTS[scheme]),
        scheme,
        read_methods(model["allowed_methods"]),
        read_paths(model["allowed_paths"]),
        model["credential"].parsed(parse_credential_name, ""),
        node.origin,
    )


def read_credentials(node: Node) -> tuple[Credential, ...]:
    return ordered_credentials(map(read_credential, bounded(node, 256)))


def read_limits(node: Node) -> Limits:
    limits = filled(node, *LIMIT_NAMES)
    values = {name: read_bytes(item) if "bytes" in name else optional_number(item) for name, item in limits.items()}
    return Limits(**values, origin=node.origin)


def filled(node: Node, *known: str, required: Collection[str] = ()) -> dict[str, Node]:
    """For fields that restrict nothing when left out: one whose value was forgotten must not pass for that."""
    fields = node.fields(*known, required=required)
    for name in node.value if isinstance(node.value, Mapping) else ():
        if name in fields and name not in required and not fields[name].given:
            fields[name].refuse("has no value; give it one, or remove the field")
    return fields


def read_bytes(node: Node) -> int | None:
    return read_size(node, 1) if node.given else None


def optional_number(node: Node, high: int = MAX_NUMBER) -> int | None:
    return node.integer(1, high, 1) if node.given else None


def bounded(node: Node, most: int = MAX_RULES) -> list[Node]:
    return node.at_most(most, lambda count: f"has {count:,} entries; the most is {most:,}").items()


def read_methods(node: Node) -> tuple[str, ...]:
    return read_narrowing(node, _parse_method)


def read_paths(node: Node) -> tuple[str, ...]:
    return read_narrowing(node, path_rules.parse_rule)


def read_narrowing(node: Node, parse: Callable[[str], str]) -> tuple[str, ...]:
    """A list that means "any" when left out. An empty one reads as "none", so it is refused rather than guessed at."""
    if node.value in ([], ()):
        node.refuse("is empty; list at least one, or leave the field out to mean any")
    return ordered(node.each(parse))


def parse_one_host(text: str) -> str:
    host = parse_host(text)
    if hosts.is_wildcard(host):
        raise ValueError(f"{quoted(text)} is a wildcard; name one host")
    return host


def _parse_zone(text: str) -> str:
    """A zone only narrows, so it may be as wide as a top-level domain."""
    zone = parse_host(text)
    if hosts.is_address(zone):
        raise ValueError(f"{quoted(text)} is an address; a zone is a name, and rules for addresses need none")
    return hosts.apex(zone)


def _parse_record_type(text: str) -> str:
    if text.upper() not in RECORD_TYPES:
        raise ValueError(f"{quoted(text)} could carry data out; Guard answers only A and AAAA")
    return text.upper()


def _parse_protocol(text: str) -> str:
    if text.lower() != "tcp":
        raise ValueError(f"{quoted(text)} is not carried; Guard carries only tcp")
    return "tcp"


def _parse_scheme(text: str) -> str:
    if text.lower() not in SCHEME_PORTS:
        raise ValueError(f"{quoted(text)} is not known; use https or http")
    return text.lower()


def _parse_method(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z-]{0,23}", text):
        raise ValueError(
            f"{quoted(text)} is not an HTTP method; list each, such as GET, or leave the field out to mean any"
        )
    return text.upper()
