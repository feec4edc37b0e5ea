"""Where a request holds a key, and how another is written in its place. The keyring decides what may stand there."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_plus

from airlock.library.policy import SAFE_METHODS, Credential, Decision, loose_segments

from ..messages import Headers, Request, header, without
from .heads import has_override

KEY_HEADERS = frozenset((b"authorization", b"x-api-key", b"x-goog-api-key"))
NO_KEY = (b"", b"bearer", b"token", b"basic")
_USUAL_KEY_HEADER = {"api.anthropic.com": b"x-api-key", "generativelanguage.googleapis.com": b"x-goog-api-key"}
# Other places where well-known services take a key.
_OTHER_KEY_HEADERS = frozenset(
    b"api-key apikey private-token job-token deploy-token x-auth-token x-access-token x-jfrog-art-api".split()
)
_KEY_PARAMETER = re.compile(r"\$?key|api[-_]?key|(?:access|oauth|private|job)_token")
_DOWNLOAD_KEY_PARAMETER = re.compile(rf"{_KEY_PARAMETER.pattern}|(?:auth_|refresh_)?token|client_secret|password")
_MAY_NAME_A_KEY = re.compile(r"%|key|token|secret|password", re.IGNORECASE)
# `key` also names things. Many a key is words and a long hash too, so that passes only as a CI cache's: with a system.
_WORD = r"(?:[A-Za-z][a-z]{0,15}[A-Z0-9]{0,4}|[0-9]{1,8})"
_WORDS = rf"(?![spr]k[-_]){_WORD}(?:[-_./: ]{_WORD})+"
_SYSTEM = r"(?=(?i:(?:.*[-_./: ])?(?:linux|macos|windows)[-_./: ]))"
_A_NAME = re.compile(rf"{_WORDS}(?:[-_./: ][0-9a-f]{{0,12}})?|{_SYSTEM}{_WORDS}[-_./: ][0-9a-f]+")
# What services ask for as the password when the key is the user name.
_NO_PASSWORD = (b"", b"x", b"X", b"x-oauth-basic", b"api_token")
# Such services ignore the password, so a stranger's key could pass as the user name beside a placeholder.
_LIKE_A_KEY = re.compile(rb"(?=.*[0-9])(?=.*[A-Za-z])[\w-]{32,}")
_TOKEN_PATH = re.compile(r"(?:/[\w.~@-]+)*/(?:access_?)?tokens?/?", re.ASCII | re.IGNORECASE)
_LOOSE_TOKEN_PATH = re.compile(r"(?:access_?)?tokens?(?:\.\w+)?")
_KEY = re.compile(rb"(?P<scheme>[A-Za-z-]{1,16} +)?(?P<key>.*)", re.DOTALL)
_SIGNED = re.compile(rb"(AWS4-[A-Z0-9-]+ +Credential=)([^/]*)(/.*)", re.DOTALL)

Write = Callable[[bytes], bytes]


class Reading(NamedTuple):
    """One way in which a server may find a key in a header."""

    key: bytes
    write: Write  # the header's value, with another key
    signed: bool = False  # it is the id in an AWS signature
    encoded: bool = False  # it is part of a Basic pair


def takes_a_key(name: bytes, bound: Sequence[Credential]) -> bool:
    name = name.replace(b"_", b"-")  # some servers take the one for the other
    if name in KEY_HEADERS or name in _OTHER_KEY_HEADERS:
        return True
    for credential in bound:  # noqa: SIM110 (this runs for each header, and `any` costs thrice as much)
        if credential.header and name == credential.header.encode().replace(b"_", b"-"):
            return True
    return False


def presenting(placeholder: bytes, headers: Headers, credential: Credential, host: str) -> Headers:
    """For the host's own agent loop, which has no placeholder: put one wherever it shows a key, or should."""
    if signed := _SIGNED.fullmatch(header(headers, b"authorization")):
        return (*without(headers, b"authorization"), (b"authorization", signed[1] + placeholder + signed[3]))
    named = credential.header.encode()
    names = dict.fromkeys(name for name, _ in headers if name in KEY_HEADERS or name == named)
    places = names or [named or _USUAL_KEY_HEADER.get(host, b"authorization")]
    shown = [(name, b"Bearer " + placeholder if name == b"authorization" else placeholder) for name in places]
    return (*(pair for pair in headers if pair[0] not in names), *shown)


def split(value: bytes) -> tuple[bytes, bytes]:
    """A header's scheme, with its blanks, and the rest."""
    scheme, rest = _KEY.findall(value)[0]
    return scheme, rest


def is_token_call(head: Request) -> bool:
    return head.method == "POST" and _TOKEN_PATH.fullmatch(head.path) is not None and ".." not in head.path


def is_token_call_in_disguise(head: Request) -> bool:
    """Only some servers would take its path for a token service's."""
    if head.method != "POST" or is_token_call(head):
        return False
    return any(map(_LOOSE_TOKEN_PATH.fullmatch, loose_segments(head.path)[-1:]))


def has_key_for_user(head: Request) -> bool:
    """Whether a Basic pair has a password, and a user name that may be a key. An OAuth client's id is as long."""
    pairs = [rest for scheme, rest in (split(value) for _, value in head.headers) if _is_basic(scheme)]
    return any(any(_in_pair(pair, any_user=True)) and not any(_in_pair(pair, any_user=False)) for pair in pairs)


def _is_basic(scheme: bytes) -> bool:
    return scheme.strip().lower() == b"basic"


def readings(value: bytes, head: Request) -> Iterator[Reading]:
    if signed := _SIGNED.fullmatch(value):
        yield Reading(signed[2], lambda key: signed[1] + key + signed[3], signed=True)
        return
    scheme, rest = split(value)
    yield Reading(rest, scheme.__add__)
    if _is_basic(scheme):
        for shown, pair in _in_pair(rest, is_token_call(head)):  # `Tokens` then asks `has_key_for_user`
            yield Reading(shown, _encoding(scheme, pair), encoded=True)


def _encoding(scheme: bytes, pair: Write) -> Write:
    return lambda key: scheme + base64.b64encode(pair(key))


def _in_pair(encoded: bytes, any_user: bool) -> Iterator[tuple[bytes, Write]]:
    """The key is the password, or the user of no password."""
    try:
        user, colon, password = base64.b64decode(encoded, validate=True).partition(b":")
    except ValueError:
        return
    if user == password:
        yield user, lambda key: key + b":" + key
    elif password in _NO_PASSWORD:
        yield user, lambda key: key + colon + password
    elif any_user or not _LIKE_A_KEY.fullmatch(user):
        yield password, lambda key: user + b":" + key


def in_query(head: Request, route: Decision, swap: Callable[[str, bytes, bool], bytes | None]) -> str:
    """The target, with what `swap` gives for each parameter that takes a key. None leaves one as it is.

    `swap` is told whether the parameter stands alone. Some servers split at a semicolon, and to the others what follows
    one is part of another parameter's value.
    """

    if not _MAY_NAME_A_KEY.search(head.query):
        return head.target

    def replace(parameter: str, stands_alone: bool) -> str:
        spelled, _, given = parameter.partition("=")
        name = unquote_plus(spelled).lower().partition("[")[0].strip()
        if not (given and (_DOWNLOAD_KEY_PARAMETER if route.download_only else _KEY_PARAMETER).fullmatch(name)):
            return parameter
        value = unquote_plus(given)
        is_a_name = name == "key" and not route.model and _A_NAME.fullmatch(value)
        key = None if is_a_name else swap(name, value.encode(), stands_alone)
        return parameter if key is None else f"{spelled}={quote_from_bytes(key, safe='')}"

    pairs = [pair.split(";") for pair in head.query.split("&")]
    return f"{head.path}?" + "&".join(";".join(replace(part, len(parts) == 1) for part in parts) for parts in pairs)


def may_store_query(head: Request, host: str, route: Decision) -> bool:
    """Many an API takes a write's fields from its query too, and would keep a key there as somebody's setting."""
    is_a_read = head.method in SAFE_METHODS and not has_override(head)
    return not (is_a_read or route.model or host.endswith(".googleapis.com"))
