"""Finds the tokens in a response, and says of each whether the server itself spoke, and for which hosts.

Anybody can publish a file that looks like a token service's answer. So a token is vouched for only in:

    OAuth               the answer to a grant that rests on the sandbox's own secrets, or to a POST with nothing in it
    an image registry   the answer of the realm that the registry's own 401 named
    Git LFS             the actions in the answer to a batch call that has only a call's fields
    Hugging Face Xet    the X-Xet-* headers of the answer of the Hub's xet-read-token API
    a signed URL        a redirect to that very URL, unless the request itself held its `token`

A guest can spell a request so that none of these seems to apply. So an answer to the sandbox's own key is searched by
its shape as well, and what is found that way is vouched for nowhere.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from airlock.library.policy import Credential, hosts, is_ambiguous, loose_segments

from ..issued import Issued
from ..messages import Request, Response, header
from . import keys, oauth
from .answers import MAX_ANSWER, MAX_OTHER_ANSWER, Answer, Document
from .clone_tokens import CloneTokens
from .downloads import is_lfs_call
from .fields import from_form
from .heads import OVERRIDE, content_type, is_form, values

USUAL_LIFE, REFRESH_LIFE = 3600, 30 * 86400  # seconds, where the answer names none
MAX_CALL = 1 << 18  # an LFS batch of 2,500 objects

_REALM = re.compile(r'Bearer\s(?:.*[\s,])?realm="([^"]+)"', re.IGNORECASE)
_TOKEN_PARAMETERS = {"", "service", "scope", "account", "client_id", "offline_token"}  # none takes a secret
_XET_TOKEN = re.compile(r"/api/(?:models|datasets|spaces)/[\w.-]+(?:/[\w.-]+)?/xet-(?:read|write)-token/[^/]+")
_TOKEN_FIELD = re.compile(r"(?:(?:access|refresh|id|identity)_?)?token", re.IGNORECASE)
# `token` alone also names a word, a coin and a place in a list.
_OF_TOKENS = re.compile(r"token|auth|login|session|expir|issued", re.IGNORECASE)
_LIKE_A_TOKEN = re.compile(r"\S{16}")  # and not like an error's sentence
_USABLE = re.compile(r"[ -~]{8,16384}")  # anything shorter turns up by chance, and would be struck from later answers
_IN_REDIRECT = re.compile(rb"(?<=[#?&])((?:access|refresh|id)_token)=([^&#]+)")
_OF_A_FILE = {b"last-modified", b"accept-ranges", b"content-disposition", b"content-range"}
_MAY_BE_AN_API = re.compile(r"api|[^\w./-]", re.ASCII | re.IGNORECASE)  # in any spelling


class Handout(NamedTuple):
    field: str
    token: str
    vouched: bool = False
    hosts: tuple[str, ...] = ()  # where it is to be shown; none is wherever the credential that earned it is bound
    life: float = USUAL_LIFE
    in_header: tuple[bytes, bytes] = (b"authorization", b"Bearer ")  # how: the header's name, and what comes before
    elsewhere: bool = False  # the answer chose the host, which has not asked for it

    @property
    def value(self) -> bytes:
        return self.token.encode(errors="replace")

    @property
    def is_usable(self) -> bool:
        """Whether a header can carry it, and answers can be cleared of it."""
        return _USABLE.fullmatch(self.token) is not None


class Handouts:
    """Those of one response. `keep` is given each token, and returns what the guest gets in its place."""

    def __init__(self, issued: Issued, host: str, head: Request, keep: Callable[[Handout], str]) -> None:
        self._issued, self._host, self._keep = issued, host, keep
        self._method, self._path, self._asked, self._headers = head.method, head.path, head.target, head.headers
        self._registries = issued.find(host, b" realm", head.path.encode())
        self._asks_xet = _XET_TOKEN.fullmatch(self._path) is not None and self._plain
        is_batch = head.method == "POST" and not head.query and self._path.endswith("/objects/batch") and self._plain
        self._call = bytearray() if is_batch and "json" in content_type(head) and not is_form(head) else None
        self._asks_lfs = False  # until all of the call has been read
        asks_plainly = {name for name, _ in from_form(head.query)} <= _TOKEN_PARAMETERS if self._registries else False
        self.vouched = asks_plainly and head.method == "GET"  # for the answer's own fields; a POST's body decides
        # A token service is asked.
        self.expected = bool(self._registries) or is_batch or keys.is_token_call_in_disguise(head)
        self._answer: Answer | None = None
        self._clone_tokens = CloneTokens(host, head) if _MAY_BE_AN_API.search(host + self._path) else None
        self._drops_body = False

    @functools.cached_property
    def _plain(self) -> bool:
        """Otherwise the server may read it as a request for some published file."""
        return not (is_ambiguous(self._path) or any(OVERRIDE.fullmatch(name) for name, _ in self._headers))

    @functools.cached_property
    def _target(self) -> str:
        return unquote(unquote(self._asked))

    def read_call(self, data: bytes, end: bool) -> None:
        """The request's body, as it passes."""
        if self._clone_tokens:
            self._clone_tokens.read_call(data)
        if self._call is not None and len(self._call) <= MAX_CALL:
            self._call += data
            self._asks_lfs = end and is_lfs_call(bytes(self._call))

    def read_grant(self, call: oauth.Call) -> None:
        """One that Guard cannot read may still be a grant to the server."""
        self.expected |= call.may_be_grant
        self.vouched = call.grant is not None or call.is_empty

    def read_head(self, head: Response, own: Sequence[Credential]) -> None:
        """`own` are the sandbox's keys that the request carried. What they earn is a secret."""
        if own and self._registries:  # any host can name a realm, so a key's token is only for the key's hosts
            bound = hosts.index_of(pattern for credential in own for pattern in credential.hosts)
            self._registries = tuple(filter(bound.find, self._registries))
        if self._method == "GET":
            self.vouched = self.vouched and bool(self._registries) and self._plain
        elif self.vouched or self._asks_lfs:  # a server of files may answer a POST as it does a GET
            spoke = self._plain and not header(head.headers, b"last-modified")
            self.vouched, self._asks_lfs = self.vouched and spoke, self._asks_lfs and spoke
        if head.status == 401:
            for realm in filter(None, map(_REALM.match, values(head.headers, b"www-authenticate"))):
                host, path, _ = self._split(realm[1])
                self._issued.add(host, b" realm", path.encode(), meant_for=self._host)
        elif 300 <= head.status < 400:
            head.headers = tuple((name, self._redirect(name, value, bool(own))) for name, value in head.headers)
        if head.status >= 300:  # it issues nothing, and may be a page of any kind
            self.expected = self.vouched = self._asks_lfs = False
            self._answer = self._other_answer(head) if own else None
        elif head.status >= 200 and (own or self.expected or self._asks_xet):
            if token := header(head.headers, b"x-xet-access-token"):
                shown = self._from_xet(token.decode("latin-1"), head).encode("latin-1")
                head.headers = tuple((name, shown if value == token else value) for name, value in head.headers)
            self._answer = self._answer_of(head, bool(own))

    def feed(self, data: bytes, end: bool) -> bytes:
        if self._drops_body:
            return b""
        data = self._clone_tokens.feed(data) if self._clone_tokens else data
        data = self._answer.feed(data, end) if self._answer else data
        if end:  # both lead back here, and would keep the whole exchange in memory until the collector came by
            del self._keep, self._answer
        return data

    def _answer_of(self, head: Response, own: bool) -> Answer | None:
        kind = header(head.headers, b"content-type").lower()
        may_be_batch = self._method == "POST" and (b"git-lfs" in kind or "/objects/batch" in self._loose_path())
        if self.expected or may_be_batch:
            return Answer(self._edit, b"urlencoded" in kind, MAX_ANSWER, must_read=own)
        return self._other_answer(head) if own else None

    def _other_answer(self, head: Response) -> Answer | None:
        kind = header(head.headers, b"content-type").lower()
        if not (b"json" in kind or b"urlencoded" in kind) or (head.length or 0) > MAX_OTHER_ANSWER:
            return None
        if self._method == "GET" and not _OF_A_FILE.isdisjoint(dict(head.headers)):
            return None
        may_stream = head.length is None and head.status < 300
        return Answer(self._edit, b"urlencoded" in kind, MAX_OTHER_ANSWER, must_read=False, may_stream=may_stream)

    def _loose_path(self) -> str:
        return "/" + "/".join(loose_segments(self._path)).lower()

    def _edit(self, answer: Document) -> bool:
        found = [*self._in_fields(answer), *self._in_actions(answer)]
        changes = [(place, name, self._keep(each), each.token) for place, name, each in found]
        for place, name, shown, token in changes:
            place[name] = place[name].removesuffix(token) + shown
        return any(shown != token for _, _, shown, token in changes)

    def _in_fields(self, answer: Document) -> Iterator[tuple[Document, str, Handout]]:
        for name, token in answer.items():
            if not (_TOKEN_FIELD.fullmatch(name) and isinstance(token, str) and token):
                continue
            of_tokens = name.lower() != "token" or _OF_TOKENS.search(" ".join([self._target, *answer.keys() - {name}]))
            if not (self.expected or self.vouched or (of_tokens and _LIKE_A_TOKEN.search(token))):
                continue
            vouched = self.vouched and token not in self._target
            if name.lower().startswith(("refresh", "identity")):
                life = _life(answer.get("refresh_token_expires_in"), REFRESH_LIFE)
                yield answer, name, Handout(name, token, vouched, (self._host,), life)
            else:
                yield answer, name, Handout(name, token, vouched, self._registries, _life(answer.get("expires_in")))

    def _in_actions(self, answer: Document) -> Iterator[tuple[Document, str, Handout]]:
        objects = answer.get("objects")
        for each in objects if isinstance(objects, list) else ():
            for action in map(_members, _members(_members(each).get("actions")).values()):
                url, headers = str(action.get("href")), _members(action.get("header"))
                if self._asks_lfs:
                    self._add_url(url)
                for name, value in headers.items():
                    if isinstance(value, str) and (found := self._in_action(url, name, value, action)):
                        yield headers, name, found

    def _in_action(self, url: str, field: str, value: str, action: Document) -> Handout | None:
        host, name, whole = self._split(url)[0], field.lower().encode(errors="replace"), value.encode(errors="replace")
        if name == b"cookie" or keys.takes_a_key(name, ()):
            scheme = keys.split(whole)[0]
            token, life = value[len(scheme) :], _life(action.get("expires_in"))
            return Handout(field, token, self._asks_lfs, (host,), life, (name, scheme), True) if token else None
        if self._asks_lfs:
            self._issued.add(host, name, whole)
        return None

    def _from_xet(self, token: str, head: Response) -> str:
        """The body says the same, but a published file has a body too."""
        at = tuple(self._split(url)[0] for url in values(head.headers, b"x-xet-cas-url"))
        return self._keep(Handout("token", token, self._asks_xet and bool(at), at, elsewhere=True))

    def _redirect(self, name: bytes, value: bytes, own: bool) -> bytes:
        def withhold(found: re.Match[bytes]) -> bytes:
            self._drops_body = True  # a redirect's page repeats the URL
            return found[1] + b"=" + self._keep(Handout("token", unquote(found[2]))).encode()

        if name != b"location":
            return value
        self._add_url(value.decode("latin-1"), unless_in=self._target)
        return _IN_REDIRECT.sub(withhold, value) if own else value

    def _add_url(self, url: str, unless_in: str = "") -> None:
        host, path, query = self._split(url)
        tokens = [value for name, value in parse_qsl(query) if name == "token"]
        if tokens and not any(token in unless_in for token in tokens):
            self._issued.add(host, b"?", unquote(f"{path}?{query}").encode(errors="replace"))

    def _split(self, url: str) -> tuple[str, str, str]:
        """Its host, path and query. A relative URL is at this host, and a malformed one at none."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return "", "", ""
        return hosts.canonical_host(parts.hostname or self._host) or "", parts.path, parts.query


def _members(value: object) -> Document:
    return value if isinstance(value, dict) else {}


def _life(seconds: object, usual: float = USUAL_LIFE) -> float:
    """Some servers give the number as text."""
    return min(int(str(seconds)), REFRESH_LIFE) if re.fullmatch(r"[1-9][0-9]{0,11}", str(seconds)) else usual
