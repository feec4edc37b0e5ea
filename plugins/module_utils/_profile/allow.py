"""Allow entries: a host, and the TCP ports on it that a sandbox may reach."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from ipaddress import IPv6Address, ip_address

from .node import Node, quoted

MAX_RULES = 20_000
SCHEME_PORTS = {"http": 80, "https": 443}

_LABEL = re.compile(r"(?!-)[a-z0-9_-]{1,63}(?<!-)")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")  # resolvers take a name that ends so for an IPv4 address
_RANGE = re.compile(r"[0-9a-fA-F.:\[\]]+/[0-9.]+(:.*)?|[0-9.]+\.[0-9]+-[0-9.]+")
# A word after a space or a semicolon, or a name after a comma. Ports may have spaces around them.
_SECOND_ENTRY = re.compile(r"[^\s,:][\s;]+(?:[^\s,:;]|::)|,\s*[^\s,]*\.")
# The two IDNA standards map these differently, so a name with one of them stands for two domains.
_TWO_IDNA_FORMS = frozenset("\u00df\u1e9e\u03c2\u200c\u200d")


@dataclass(frozen=True)
class AllowRule:
    domain: str  # as parse_host gives it
    ports: tuple[int, ...] = ()  # sorted; none means any
    origin: str = field(default="", compare=False)
    built_in: bool = field(default=False, compare=False)  # only built-in profiles asked for it

    def __str__(self) -> str:
        if not self.ports:
            return self.domain
        host = f"[{self.domain}]" if ":" in self.domain else self.domain
        return f"{host}:{','.join(map(str, self.ports))}"


def parse_host(text: str) -> str:
    """A name, `*.name` or IP address, in its one canonical spelling."""
    _refuse_more_than_a_host(text)
    if ":" in text:
        return _ipv6(text)
    if text.startswith("."):
        raise ValueError(f"{quoted(text)} starts with a dot; for a name and all below it, write *.example.com")
    wildcard = "*." if text.startswith("*.") else ""
    name = _ascii(text.removeprefix(wildcard)).removesuffix(".")
    labels = name.split(".")
    if "*" in name:
        raise ValueError(f"{quoted(text)} has a misplaced *; a wildcard is only a leading *., as in *.example.com")
    if len(name) > 253 or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError(
            f"{quoted(text)} is not a host name; use at most 253 characters in labels of 1 to 63 letters, digits,"
            " _ and inner -, joined by dots"
        )
    if _NUMBER.fullmatch(labels[-1]):
        return _ipv4(wildcard + name)
    if wildcard and len(labels) < 2:
        raise ValueError(f"{quoted(text)} is too wide; a wildcard needs two labels after it, as in *.example.com")
    return wildcard + name


def parse_port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text.strip()) or not 1 <= int(text) <= 65535:
        raise ValueError(f"{quoted(text)} is not a port; list numbers from 1 to 65535, with no names or ranges")
    return int(text)


def parse_allow_entry(text: str) -> AllowRule:
    """`host`, `host:80,443`, `[v6]:ports` or `http(s)://host[:port][/]`. Squid's `.name` is `*.name`."""
    entry = text.strip()
    _refuse_user_info(entry)
    if _SECOND_ENTRY.search(entry):  # not quoted back: a URL may hold a token
        raise ValueError("this is more than one entry; write one entry a line, and put # before a comment")
    if "://" in entry:
        return _parse_url(entry)
    _refuse_more_than_a_host(entry)
    return _parse_authority("*" + entry if entry.startswith(".") else entry)


def read_allow_entry(node: Node) -> AllowRule | None:
    """One item of a YAML list, written as text or as `domain` and `ports`."""
    rule: AllowRule | None = None
    if isinstance(node.value, int) and not isinstance(node.value, bool):
        node.refuse(
            f"{node.written or node.value} is a number, not a host; in [ ], YAML splits host:80,443 in two"
            " at the comma, so put the whole entry in quotes"
        )
    elif isinstance(node.value, str | bool | float):
        rule = node.parsed(parse_allow_entry, None)
    else:
        fields = node.fields("domain", "ports", required=["domain"])
        ports = {port.integer(1, 65535) for port in fields["ports"].items()}
        if domain := fields["domain"].parsed(parse_host, ""):
            rule = AllowRule(domain, tuple(sorted(ports)))
    return replace(rule, origin=node.origin) if rule else None


def read_allow_list(node: Node) -> tuple[AllowRule, ...]:
    return tuple(filter(None, map(read_allow_entry, node.at_most(MAX_RULES, too_many_rules).items())))


def too_many_rules(count: int) -> str:
    return f"has {count:,} rules, and the limit is {MAX_RULES:,}; replace groups of names with wildcards"


def _parse_url(url: str) -> AllowRule:
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in SCHEME_PORTS:
        raise ValueError(f"the scheme {quoted(scheme)} is not http or https; write host:port for other protocols")
    authority = rest.removesuffix("/")
    _refuse_more_than_a_host(authority)
    rule = _parse_authority(authority)
    if len(rule.ports) > 1:
        raise ValueError(f"a URL has one port; write {rule} without the scheme")
    return AllowRule(rule.domain, rule.ports or (SCHEME_PORTS[scheme.lower()],))


def _parse_authority(text: str) -> AllowRule:
    if bracketed := re.fullmatch(r"\[(.*)\](?::(.*))?", text):
        host, ports = _ipv6(bracketed[1]), bracketed[2]
    elif text.count(":") == 1:
        name, ports = text.split(":")
        host = parse_host(name)
    else:
        host, ports = parse_host(text), None
    return AllowRule(host, () if ports is None else tuple(sorted(set(map(parse_port, ports.split(","))))))


def _refuse_user_info(text: str) -> None:
    if "@" in text:  # not quoted back: it may hold a password
        raise ValueError("user info (user@ or user:password@) is not allowed; write the host alone")


def _refuse_more_than_a_host(text: str) -> None:
    _refuse_user_info(text)
    if not text:
        raise ValueError("the host is empty; write a name or an address, such as example.com")
    if "://" in text:
        raise ValueError("this is a URL; write the host alone, and give its port under ports")
    if _RANGE.fullmatch(text):
        raise ValueError(f"{quoted(text)} is an address range; list single addresses or names")
    if beyond := re.search(r"[/?#]", text):  # a query may hold a token, so only the host is quoted back
        raise ValueError(f"{quoted(text[: beyond.start()])} is followed by a path or query; a rule covers a whole host")


def _ascii(name: str) -> str:
    if name.isascii():
        return name.lower()
    if _TWO_IDNA_FORMS.intersection(name):
        raise ValueError(f"{quoted(name)} has two different IDNA forms; write the xn-- form that you mean")
    try:
        return name.encode("idna").decode("ascii").lower()
    except UnicodeError:
        raise ValueError(f"{quoted(name)} has no IDNA form; write the name in ASCII") from None


def _ipv4(text: str) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        raise ValueError(
            f"{quoted(text)} ends in a number, but is not an IPv4 address; write four numbers from 0 to 255,"
            " with no leading zeros"
        ) from None


def _ipv6(text: str) -> str:
    try:
        address = IPv6Address(text)
    except ValueError:
        if text.count(":") == 1:
            raise ValueError(f"{quoted(text)} is host:port; write the host alone, and give its ports apart") from None
        raise ValueError(f"{quoted(text)} is not an IPv6 address; write 2001:db8::1, or [2001:db8::1]:443") from None
    if address.scope_id:
        raise ValueError(f"{quoted(text)} names a link, and a sandbox reaches none; remove the % and what follows")
    if address.ipv4_mapped:  # Python versions print these differently, and the spelling is hashed
        return "::ffff:{:x}:{:x}".format(*divmod(int(address.ipv4_mapped), 1 << 16))
    return str(address)
