"""Finds the tokens that a download-only host hands out, which the sandbox may then present.

Anybody can publish a file that looks like a token service's answer. So a token counts only where the server itself
speaks, and only for the host that it is meant for:

    an image registry   the answer of the realm that the registry's own 401 named
    Git LFS             the download actions in the answer to a batch call
    Hugging Face Xet    the X-Xet-* headers of the answer of the Hub's xet-read-token API
    a signed URL        a redirect to that very URL, unless the request itself held its `token`

The request has passed `Credentials`, so the token was issued to nobody, or to the sandbox's own credential.
"""

import re
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

from airlock.library.policy import hosts, is_ambiguous

from ..issued import Issued
from ..messages import Request, Response
from .downloads import members, parse
from .fields import from_form
from .heads import values

MAX_ANSWER = 1 << 20
MAX_ANSWER_PARTS = 100_000

_REALM = re.compile(r'Bearer\s(?:.*[\s,])?realm="([^"]+)"', re.IGNORECASE)
_TOKEN_PARAMETERS = {"", "service", "scope", "account", "client_id", "offline_token"}  # none takes a secret
_XET_HEADERS = (b"x-xet-cas-url", b"x-xet-access-token")
_XET_TOKEN = re.compile(r"/api/(?:models|datasets|spaces)/[\w.-]+(?:/[\w.-]+)?/xet-read-token/[^/]+")


class Handouts:
    """Those of one response. An answer that may hold some is kept until it is whole, so none is used too early."""

    def __init__(self, issued: Issued, host: str, kind: str, head: Request) -> None:
        self._issued, self._host, self._target = issued, host, head.target
        self._registries = issued.find(host, b" realm", head.path.encode())
        self._asks_xet = _XET_TOKEN.fullmatch(head.path) and not is_ambiguous(head.path)
        self._read: Callable[[dict[str, object]], None] | None = None
        if kind == "lfs":
            self._read = self._from_lfs
        elif self._registries and {name for name, _ in from_form(head.query)} <= _TOKEN_PARAMETERS:
            self._read = self._from_realm
        self.in_body, self._held = self._read is not None, bytearray()

    def read_head(self, head: Response) -> None:
        types = values(head.headers, b"content-type")
        if head.status != 200 or not (self._registries or any("json" in each for each in types)):
            self._read = None
        if self._asks_xet and head.status == 200:  # The body says the same, but a published file has a body too.
            for url, token in zip(*(values(head.headers, name) for name in _XET_HEADERS), strict=False):
                self._add_header(self._split(url)[0], "authorization", f"Bearer {token}")
        for challenge in values(head.headers, b"www-authenticate") if head.status == 401 else ():
            if realm := _REALM.match(challenge):
                host, path, _ = self._split(realm[1])
                self._issued.add(host, b" realm", path.encode(), meant_for=self._host)
        for location in values(head.headers, b"location") if 300 <= head.status < 400 else ():
            self._add_url(location, unless_in=unquote(unquote(self._target)))

    def feed(self, data: bytes, end: bool) -> bytes:
        if self._read is None:
            return data
        self._held += data
        if len(self._held) <= MAX_ANSWER:
            if not end:
                return b""
            self._read(members(parse(bytes(self._held), MAX_ANSWER_PARTS)))
        answer, self._held, self._read = bytes(self._held), bytearray(), None
        return answer

    def _from_realm(self, answer: dict[str, object]) -> None:
        for token in _texts(answer.get("token"), answer.get("access_token")):
            for registry in self._registries:
                self._add_header(registry, "authorization", f"Bearer {token}")

    def _from_lfs(self, answer: dict[str, object]) -> None:
        objects = answer.get("objects")
        for each in objects if isinstance(objects, list) else ():
            action = members(members(members(each).get("actions")).get("download"))
            for url in _texts(action.get("href")):
                self._add_url(url)
                host = self._split(url)[0]
                for name, value in members(action.get("header")).items():
                    self._add_header(host, name, str(value))

    def _add_header(self, host: str, name: str, value: str) -> None:
        self._issued.add(host, name.lower().encode(errors="replace"), value.encode(errors="replace"))

    def _add_url(self, url: str, unless_in: str = "") -> None:
        host, path, query = self._split(url)
        tokens = [value for name, value in parse_qsl(query) if name == "token"]
        if tokens and not any(token in unless_in for token in tokens):
            self._add_header(host, "?", unquote(f"{path}?{query}"))

    def _split(self, url: str) -> tuple[str, str, str]:
        """Its host, path and query. A relative URL is at this host, and a malformed one at none."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return "", "", ""
        return hosts.canonical_host(parts.hostname or self._host) or "", parts.path, parts.query


def _texts(*found: object) -> Iterator[str]:
    return (each for each in found if isinstance(each, str) and each)
