"""Parses the host and port in a Host header, a CONNECT or a whole URL. The checks say whether it may be named."""

import re

from airlock.library.policy import SCHEME_PORTS, Reason, hosts

from ..messages import Destination, Request
from ..refusal import Refusal

_AUTHORITY = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{0,5}))?", re.ASCII
)
_URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<rest>.*)", re.IGNORECASE | re.ASCII)


def split_authority(authority: str) -> tuple[str, int | None]:
    parts = _AUTHORITY.fullmatch(authority)
    host = hosts.canonical_host(parts["v6"] or parts["name"]) if parts else None
    port = int(parts["port"]) if parts and parts["port"] else None
    if host is None or not (port is None or 0 < port < 65536):
        raise Refusal(Reason.BAD_REQUEST, detail="The request does not name one host and port.")
    return host, port


def take_url(head: Request) -> Destination | None:
    """Where a request with a whole URL for its target is going. The request keeps the path and the query."""
    if not (url := _URL.fullmatch(head.target)):
        return None
    (host, port), scheme = split_authority(url["authority"]), url["scheme"].lower()
    head.target = url["rest"] if url["rest"].startswith("/") else "/" + url["rest"]
    head.authority = head.authority or url["authority"]
    return Destination(host, port or SCHEME_PORTS[scheme], scheme)
