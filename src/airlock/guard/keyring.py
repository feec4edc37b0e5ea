"""Placeholders become real values at their bound destination, and nowhere else.

At a bound or download-only host, every place that is known to take a key must hold the sandbox's own placeholder, a
token that the host issued, or nothing. Otherwise a guest could send data to a stranger's account there.
"""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus

from airlock.library.policy import Credential, Decision, Reason
from airlock.protocol.control import Secret

from .messages import Headers, Request
from .patterns import substitutes
from .refusal import Refusal

KEY_HEADERS = frozenset((b"authorization", b"x-api-key", b"x-goog-api-key"))
# Other places where well-known services take a key. At a bound host they may hold nothing but a placeholder.
_OTHER_KEY_HEADERS = frozenset(
    b"api-key apikey private-token job-token deploy-token x-auth-token x-access-token x-jfrog-art-api".split()
)
_KEY_PARAMETER = re.compile(r"\$?key|api[-_]?key|(?:access|oauth|private|job)_token")
_DOWNLOAD_KEY_PARAMETER = re.compile(rf"{_KEY_PARAMETER.pattern}|(?:auth_|refresh_)?token|client_secret|password")
# `key` also names things. Many a key is words and a long hash too, so that passes only as a CI cache's: with a system.
_WORD = r"(?:[A-Za-z][a-z]{0,15}[A-Z0-9]{0,4}|[0-9]{1,8})"
_WORDS = rf"(?![spr]k[-_]){_WORD}(?:[-_./: ]{_WORD})+"
_SYSTEM = r"(?=(?i:(?:.*[-_./: ])?(?:linux|macos|windows)[-_./: ]))"
_A_NAME = re.compile(rf"{_WORDS}(?:[-_./: ][0-9a-f]{{0,12}})?|{_SYSTEM}{_WORDS}[-_./: ][0-9a-f]+")
# What services ask for as the password when the key is the user name.
_NO_PASSWORD = (b"", b"x", b"X", b"x-oauth-basic", b"api_token")
# Such services ignore the password, so a stranger's key could pass as the user name beside a placeholder.
_LIKE_A_KEY = re.compile(rb"(?=.*[0-9])(?=.*[A-Za-z])[\w-]{32,}")
_KEY = re.compile(rb"(?P<scheme>[A-Za-z-]{1,16} +)?(?P<key>.*)", re.DOTALL)
_NO_KEY = (b"", b"bearer", b"token", b"basic")
_HEADER_VALUE = re.compile(rb"[^\x00-\x1f\x7f]+")


@dataclass(frozen=True, slots=True, repr=False)
class Swap:
    headers: Headers  # what the origin gets
    credential: str  # the names of what was swapped in
    echoes: Mapping[bytes, bytes]  # what a response must not show, and what it shows instead


@dataclass(frozen=True, repr=False)
class _Key:
    placeholder: bytes
    value: bytes
    echoes: Mapping[bytes, bytes]


class Keyring:
    def __init__(self, secrets: Mapping[str, Secret]) -> None:
        self._keys: dict[str, _Key] = {}
        self._placeholders: dict[bytes, str] = {}
        for name, secret in secrets.items():
            placeholder, value = secret.placeholder.encode(), secret.value.strip().encode()
            if not placeholder:
                raise ValueError(f"credential {name} has no placeholder")
            self._placeholders |= dict.fromkeys(substitutes(placeholder, placeholder), name)
            if _HEADER_VALUE.fullmatch(value):
                self._keys[name] = _Key(placeholder, value, substitutes(value, placeholder))

    def swap(self, head: Request, route: Decision, issued: Callable[[bytes, bytes], bool]) -> Swap:
        """Refuses if a placeholder is out of place, or if a guarded host is shown anybody else's key."""
        bound, guarded = route.credentials, route.credentials or route.download_only
        passed, rest, used, echoes = [], [], [], dict[bytes, bytes]()
        for name, value in head.headers:
            if guarded and _takes_a_key(name, bound) and value.lower() not in _NO_KEY and not issued(name, value):
                credential, value = self._swap_one(name, value, bound, echoes)
                used.append(credential)
            else:
                rest.append((name, value))
                if guarded and name == b"cookie" and not issued(name, value):
                    continue  # a session is as good as a key, and could be a stranger's
            passed.append((name, value))
        self.refuse_placeholders(rest)
        keys = [self._keys[entry.name] for entry in bound if entry.name in self._keys]
        if guarded and head.query:
            handed_out = issued(b"?", unquote(head.target).encode())
            _refuse_keys_in_query(head.query, route, [key.placeholder.decode() for key in keys], handed_out)
        for key in keys:
            echoes |= key.echoes
        return Swap(tuple(passed), ", ".join(dict.fromkeys(used)), echoes)

    def check_trailers(self, trailers: Headers, bound: Sequence[Credential]) -> None:
        self.refuse_placeholders(trailers)
        if bound and any(name == b"cookie" or _takes_a_key(name, bound) for name, _ in trailers):
            raise _foreign("a trailer", bound)

    def refuse_placeholders(self, headers: Iterable[tuple[bytes, bytes]], but: Sequence[str] = ()) -> None:
        values = b"\n".join([value for _, value in headers])
        for pattern, name in self._placeholders.items():
            if pattern in values and name not in but:
                raise Refusal(Reason.PLACEHOLDER_MISPLACED, f"credential {name} is not bound to this host or header")

    def present(self, headers: Headers, credential: Credential, usual: bytes) -> Headers:
        """For the host's own agent loop, which has no placeholder: put one wherever it shows a key, or in `usual`."""
        if credential.name not in self._keys:
            raise _missing(credential)
        placeholder, named = self._keys[credential.name].placeholder, credential.header.encode()
        names = dict.fromkeys(name for name, _ in headers if name in KEY_HEADERS or name == named) or [named or usual]
        shown = [(name, b"Bearer " + placeholder if name == b"authorization" else placeholder) for name in names]
        return (*(pair for pair in headers if pair[0] not in names), *shown)

    def _swap_one(
        self, name: bytes, value: bytes, bound: Sequence[Credential], echoes: dict[bytes, bytes]
    ) -> tuple[str, bytes]:
        scheme, shown = _KEY.findall(value)[0]
        fitting = [each.name for each in bound if name in KEY_HEADERS or name == each.header.encode()]
        for credential, key in ((each, self._keys[each]) for each in fitting if each in self._keys):
            if shown == key.placeholder:
                return credential, scheme + key.value
            if scheme.strip().lower() == b"basic" and (pair := _basic(shown, key)):
                echoes[pair] = shown
                return credential, scheme + pair
        if missing := [each for each in bound if each.name in fitting and each.name not in self._keys]:
            raise _missing(missing[0])
        self.refuse_placeholders([(name, value)], but=fitting)
        raise _foreign(f"the header {name.decode('latin-1')}", bound)


def _refuse_keys_in_query(query: str, route: Decision, own: list[str], handed_out: bool) -> None:
    for parameter in re.split("[&;]", query):
        spelled, _, value = map(unquote_plus, parameter.partition("="))
        name = spelled.lower().partition("[")[0].strip()
        if (_DOWNLOAD_KEY_PARAMETER if route.download_only else _KEY_PARAMETER).fullmatch(name) and value:
            is_name = name == "key" and not route.model and _A_NAME.fullmatch(value)
            if not (is_name or value in own or (handed_out and name == "token")):
                raise _foreign(f"the query parameter {name}", route.credentials)


def _takes_a_key(name: bytes, bound: Sequence[Credential]) -> bool:
    name = name.replace(b"_", b"-")  # some servers take the one for the other
    named = [credential.header.encode().replace(b"_", b"-") for credential in bound]
    return name in KEY_HEADERS or name in _OTHER_KEY_HEADERS or name in named


def _basic(shown: bytes, key: _Key) -> bytes | None:
    """The Basic pair with the real value, if the placeholder is its password, or its user with no password."""
    try:
        user, colon, password = base64.b64decode(shown, validate=True).partition(b":")
    except ValueError:
        return None
    if user == password == key.placeholder:
        return base64.b64encode(key.value + b":" + key.value)
    if password == key.placeholder and not _LIKE_A_KEY.fullmatch(user):
        return base64.b64encode(user + b":" + key.value)
    if user == key.placeholder and password in _NO_PASSWORD:
        return base64.b64encode(key.value + colon + password)
    return None


def _foreign(where: str, bound: Sequence[Credential]) -> Refusal:
    variables = " or ".join(f"${credential.from_env}" for credential in bound)
    unbound = "this host is download-only, so send no credential, or have the operator bind one to it"
    rule = f"only the value of {variables} may be presented here" if bound else unbound
    return Refusal(Reason.FOREIGN_KEY, rule, detail=f"In {where}.")


def _missing(credential: Credential) -> Refusal:
    detail = f"The operator must set {credential.from_env} to one line of text, and run the playbook again."
    return Refusal(Reason.SECRET_MISSING, f"credential {credential.name}", detail=detail)
