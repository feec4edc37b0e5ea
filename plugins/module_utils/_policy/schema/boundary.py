"""`guard_boundary`: what a host forbids, whatever a policy, a grant or `airlock open` says."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from ..._profile.allow import parse_allow_entry, parse_host, read_allow_list
from ..._profile.files import MIB, Files, read_text
from ..._profile.node import Node, quoted
from . import hosts
from .config import parse_url
from .credentials import parse_variable
from .link import Link
from .policy import Egress, Limits, egress_of, ordered, ordered_rules, parse_one_host, read_limits

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]+=*)(?: [^\r\n]*)?")
_UNUSABLE = tuple(map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")))


@dataclass(frozen=True)
class HostNetwork:
    """What the host's own links add to the boundary."""

    addresses: tuple[str, ...] = ()
    on_link: tuple[str, ...] = ()  # CIDRs


@dataclass(frozen=True)
class Service:
    address: str
    port: int

    def __str__(self) -> str:
        return hosts.destination(self.address, self.port)


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    credential: str = ""  # the name of the secret that holds user:password
    no_proxy: tuple[str, ...] = ()  # host patterns and CIDRs


@dataclass(frozen=True)
class Boundary:
    blocked_cidrs: tuple[str, ...] = ()
    blocked_hosts: tuple[str, ...] = ()
    allowed_hosts: tuple[Egress, ...] = ()  # none is no ceiling
    limits: Limits = field(default_factory=Limits)
    public_cidrs: tuple[str, ...] = ()
    private_hosts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    host_services: Mapping[str, Service] = field(default_factory=dict)
    upstream_proxy: UpstreamProxy | None = None
    ca_bundle: str = ""  # PEM
    image_signers: tuple[str, ...] = ()  # OpenSSH public keys, as "type base64"
    allow_nesting: bool = False
    link_cidr: str = Link.cidr
    names_cidr: str = "28.161.0.0/16"  # public, since many clients refuse to fetch from a private or reserved address
    origin: str = field(default="", compare=False)


def read_boundary(node: Node, bases: Iterable[Path] = ()) -> Boundary:
    """A `ca_bundle` that is a path is looked for in `bases` and read here, so the Boundary stands alone."""
    given = node.fields(*(name for name in Boundary.__dataclass_fields__ if name != "origin"))
    boundary = Boundary(
        blocked_cidrs=ordered(given["blocked_cidrs"].each(_parse_cidr)),
        blocked_hosts=ordered(given["blocked_hosts"].each(_parse_names)),
        allowed_hosts=ordered_rules(egress_of(read_allow_list(given["allowed_hosts"]))),
        limits=read_limits(given["limits"]),
        public_cidrs=ordered(given["public_cidrs"].each(_parse_cidr)),
        private_hosts={name: _read_ranges(item) for name, item in _by_name(given["private_hosts"]).items()},
        host_services=_read_services(given["host_services"]),
        upstream_proxy=_read_proxy(given["upstream_proxy"]) if given["upstream_proxy"].given else None,
        ca_bundle=_read_bundle(given["ca_bundle"], bases),
        image_signers=ordered(given["image_signers"].each(_parse_signer)),
        allow_nesting=given["allow_nesting"].flag(),
        link_cidr=given["link_cidr"].parsed(lambda text: _parse_synthetic(text, 24, 30), Boundary.link_cidr),
        names_cidr=given["names_cidr"].parsed(lambda text: _parse_synthetic(text, 12, 24), Boundary.names_cidr),
        origin=node.origin,
    )
    if IPv4Network(boundary.link_cidr).overlaps(IPv4Network(boundary.names_cidr)):
        given["names_cidr"].refuse(f"{boundary.names_cidr} overlaps link_cidr {boundary.link_cidr}; move one")
    return boundary


def _by_name(node: Node) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for key, item in node.entries().items():
        name = replace(item, value=key).parsed(_parse_names, "")
        if not name:
            continue
        if named.setdefault(name, item) is not item:
            item.refuse(f"names {name} a second time; keep one")
        if not item.given:
            item.refuse("is empty; give it a value or remove it")
    return dict(sorted(named.items()))


def _read_ranges(node: Node) -> tuple[str, ...]:
    return (node.parsed(_parse_cidr, ""),) if isinstance(node.value, str) else ordered(node.each(_parse_cidr))


def _read_services(node: Node) -> dict[str, Service]:
    services = {}
    for name, item in _by_name(node).items():
        if hosts.is_wildcard(name) or name == hosts.INTERNAL:
            item.refuse("a host service needs one name of its own, such as ollama.host")
        services[name] = item.parsed(_parse_service, Service("", 0))
    return services


def _read_proxy(node: Node) -> UpstreamProxy:
    proxy = node.fields("url", "credential", "no_proxy", required=["url"])
    host, port = proxy["url"].parsed(_parse_proxy_url, ("", 0))
    credential = proxy["credential"].parsed(parse_variable, "")
    return UpstreamProxy(host, port, credential, ordered(proxy["no_proxy"].each(_parse_no_proxy)))


def _parse_cidr(text: str) -> str:
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an address range; write one such as 10.0.0.0/8") from None
    if "%" in text or ip_address(text.partition("/")[0]) != network.network_address:
        raise ValueError(f"{quoted(text)} is not where its range starts; write {network}, or the address alone")
    return str(network)


def _parse_names(text: str) -> str:
    pattern = parse_host(text)
    if hosts.is_address(pattern):
        raise ValueError(f"{quoted(text)} is an address, and this field takes names; blocked_cidrs blocks addresses")
    return pattern


def _parse_service(text: str) -> Service:
    entry = parse_allow_entry(text)
    if not hosts.is_address(entry.domain) or len(entry.ports) != 1:
        raise ValueError(f"{quoted(text)} is not an address and one port; write one such as 127.0.0.1:11434")
    return Service(entry.domain, entry.ports[0])


def _parse_proxy_url(text: str) -> tuple[str, int]:
    url = urlsplit(parse_url(text))
    if url.scheme != "http" or url.path not in ("", "/") or url.query or url.fragment:
        raise ValueError("must be http://HOST:PORT; Guard sends CONNECT to the proxy over plain TCP")
    return parse_one_host(url.hostname or ""), url.port or 80


def _parse_no_proxy(text: str) -> str:
    """As in NO_PROXY, a name covers all below it, with or without a leading dot."""
    if "/" in text:
        return _parse_cidr(text)
    host = parse_host(text.removeprefix("*").removeprefix("."))
    return _parse_cidr(host) if hosts.is_address(host) else "*." + host


def _read_bundle(node: Node, bases: Iterable[Path]) -> str:
    if isinstance(node.value, str) and "-----BEGIN" not in node.value:
        node = replace(node, value=Files(bases).read(node, lambda path: read_text(path, MIB)))
    return node.parsed(_parse_bundle, "")


def _parse_bundle(text: str) -> str:
    if "PRIVATE KEY-----" in text:
        raise ValueError("holds a private key, and the bundle is installed in guests; give only certificates")
    try:
        blocks = [ssl.PEM_cert_to_DER_cert(block) for block in _CERTIFICATE.findall(text)]
        bundle = "".join(ordered(map(ssl.DER_cert_to_PEM_cert, blocks)))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=bundle)
    except (ValueError, ssl.SSLError):
        bundle = ""
    if not bundle or len(blocks) != text.count("-----BEGIN"):
        raise ValueError("is not a list of whole PEM certificates; `openssl x509 -inform der` converts a binary one")
    return bundle


def _parse_signer(text: str) -> str:
    key = _PUBLIC_KEY.fullmatch(text.strip())
    if not key:
        raise ValueError("is not an OpenSSH public key; paste the line in its .pub file")
    return f"{key[1]} {key[2]}"


def _parse_synthetic(text: str, shortest: int, longest: int) -> str:
    network = ip_network(_parse_cidr(text))
    if not isinstance(network, IPv4Network) or not shortest <= network.prefixlen <= longest:
        raise ValueError(f"{quoted(text)} must be an IPv4 range from /{shortest} to /{longest}")
    if any(network.overlaps(unusable) for unusable in _UNUSABLE):
        raise ValueError(f"a guest cannot route {text}; pick a range that it has no other use for")
    return str(network)
