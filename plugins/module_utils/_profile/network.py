"""A profile's `network`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from ipaddress import ip_address

from .allow import MAX_RULES, AllowRule, parse_host, parse_port, read_allow_list, too_many_rules
from .allow_file import load_allow_file
from .files import Files
from .node import Node, quoted
from .presets import PRESETS

NETWORK_FIELDS = ("denyLAN", "allow", "allowPresets", "allowFile", "ports", "dns")
PROTOCOLS = ("tcp", "udp")


@dataclass(frozen=True)
class PublishedPort:
    host: int
    guest: int
    protocol: str = "tcp"
    origin: str = field(default="", compare=False)

    @property
    def listener(self) -> str:
        """What it takes up on the host."""
        return f"{self.host}/{self.protocol}"


@dataclass(frozen=True)
class Dns:
    servers: tuple[str, ...] = ()  # none means the host's own
    disabled: bool = False
    origin: str = field(default="", compare=False)  # of `servers`


@dataclass(frozen=True)
class Network:
    allow: tuple[AllowRule, ...] = ()
    allow_presets: tuple[str, ...] = ()
    deny_lan: bool = True
    ports: tuple[PublishedPort, ...] = ()
    dns: Dns = Dns()
    deny_lan_given: bool = False  # a layer that does not say inherits
    built_in_presets: tuple[str, ...] = ()  # those of allow_presets that only built-in profiles asked for

    def presets(self, *, built_in: bool = True) -> tuple[str, ...]:
        return tuple(name for name in self.allow_presets if built_in or name not in self.built_in_presets)


def read_network(node: Node, files: Files | None = None) -> Network:
    fields = node.fields(*NETWORK_FIELDS)
    allow = read_allow_list(fields["allow"])
    if fields["allowFile"].value != "":
        allow += (files or Files()).read(fields["allowFile"], load_allow_file) or ()
    if len(allow) > MAX_RULES:
        fields["allow"].refuse(f"with its allowFile, {too_many_rules(len(allow))}")
    return Network(
        allow=tuple(dict.fromkeys(allow)),
        allow_presets=tuple(dict.fromkeys(item.choice(PRESETS) for item in fields["allowPresets"].items())),
        deny_lan=fields["denyLAN"].flag(default=True),
        deny_lan_given=fields["denyLAN"].given,
        ports=_read_ports(fields["ports"]),
        dns=_read_dns(fields["dns"]),
    )


def already_published(port: PublishedPort) -> str:
    return f"host port {port.listener} is already published at {port.origin}; choose another host port"


def _read_ports(node: Node) -> tuple[PublishedPort, ...]:
    ports: dict[str, PublishedPort] = {}
    for item in node.items():
        if (port := _read_port(item)) and (first := ports.setdefault(port.listener, port)) is not port:
            item.refuse(already_published(first))
    return tuple(ports.values())


def _read_port(node: Node) -> PublishedPort | None:
    if isinstance(node.value, int | float):
        node.refuse(
            f"YAML read {node.written or 'this'} as the number {node.value}; write host: and guest:,"
            ' or put HOST:GUEST in quotes, as in "2222:22"'
        )
        return None
    if isinstance(node.value, str):
        return node.parsed(lambda text: _parse_published(text, node.origin), None)
    fields = node.fields("host", "guest", "protocol", required=["host", "guest"])
    host, guest = fields["host"].integer(1, 65535), fields["guest"].integer(1, 65535)
    protocol = fields["protocol"].choice(PROTOCOLS, "tcp")
    return PublishedPort(host, guest, protocol, node.origin) if host else None


def _parse_published(text: str, origin: str) -> PublishedPort:
    match = re.fullmatch(r"([0-9]+):([0-9]+)(?:/(tcp|udp))?", text)
    if not match:
        raise ValueError(f"{quoted(text)} is not HOST:GUEST or HOST:GUEST/udp; write two ports, such as 8080:80")
    return PublishedPort(parse_port(match[1]), parse_port(match[2]), match[3] or "tcp", origin)


def _read_dns(node: Node) -> Dns:
    fields = node.fields("servers", "disabled")
    servers = tuple(dict.fromkeys(fields["servers"].each(_parse_server)))
    return Dns(servers, fields["disabled"].flag(), fields["servers"].origin if servers else "")


def _parse_server(text: str) -> str:
    try:
        ip_address(text)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an IP address; give the resolver's address, with no port") from None
    return parse_host(text)
