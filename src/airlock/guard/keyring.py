"""Placeholders become real values at their bound destination, and nowhere else.

At a bound host, every place that is known to take a key must hold the sandbox's own placeholder or nothing. Otherwise
a guest could send data to a stranger's account there.
"""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote_plus

from airlock.library.policy import Credential, Reason
from airlock.protocol.control import Secret

from .messages import Headers
from .patterns import substitutes
from .refusal import Refusal

KEY_HEADERS = frozenset((b"authorization", b"x-api-key", b"x-goog-api-key"))
# Other places where well-known services take a key. At a bound host they may hold nothing but a placeholder.
_OTHER_KEY_HEADERS = frozenset(
    b"api-key apikey private-token job-token deploy-token x-auth-token x-access-token x-jfrog-art-api".split()
)
_KEY_PARAMETER = re.compile(r"\$?key|api[-_]?key|(?:access|oauth|private|job)_token")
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

    def swap(self, headers: Headers, query: str, bound: Sequence[Credential]) -> Swap:
        """Refuses if a placeholder is out of place, or if a bound host is shown anybody else's key."""
        passed, rest, used, echoes = [], [], [], dict[bytes, bytes]()
        named = {credential.header.encode() for credential in bound}
        for name, value in headers:
            if bound and (name in named or name in KEY_HEADERS) and value.lower() not in _NO_KEY:
                credential, value = self._swap_one(name, value, bound, echoes)
                used.append(credential)
            elif bound and name == b"cookie":
                self.refuse_placeholders([(name, value)])
                continue  # a session is as good as a key, and could be a stranger's
            else:
                rest.append((name, value))
            passed.append((name, value))
        self.refuse_placeholders(rest)
        for name, value in rest if bound else ():
            if _takes_a_key(name, bound) and value.lower() not in _NO_KEY:
                raise _foreign(f"the header {name.decode()}", bound)
        if bound and query:
            self._refuse_keys_in_query(query, bound)
        for entry in bound:
            echoes |= self._keys[entry.name].echoes if entry.name in self._keys else {}
        return Swap(tuple(passed), ", ".join(dict.fromkeys(used)), echoes)

    def check_trailers(self, trailers: Headers, bound: Sequence[Credential]) -> None:
        self.refuse_placeholders(trailers)
        if bound and any(name == b"cookie" or _takes_a_key(name, bound) for name, _ in trailers):
            raise _foreign("a trailer", bound)

    def refuse_placeholders(self, headers: Iterable[tuple[bytes, bytes]], but: Sequence[str] = ()) -> None:
        if self._placeholders:
            values = b"\n".join([value for _, value in headers])
            for pattern, name in self._placeholders.items():
                if pattern in values and name not in but:
                    raise Refusal(
                        Reason.PLACEHOLDER_MISPLACED, f"credential {name} is not bound to this host or header"
                    )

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
        parts = _KEY.fullmatch(value)
        assert parts is not None
        scheme, shown = parts["scheme"] or b"", parts["key"]
        for credential in bound:
            key = self._keys.get(credential.name)
            if key is None or not (name in KEY_HEADERS or name == credential.header.encode()):
                continue
            if shown == key.placeholder:
                return credential.name, scheme + key.value
            if scheme.strip().lower() == b"basic" and (pair := _basic(shown, key)):
                echoes[pair] = shown
                return credential.name, scheme + pair
        if missing := [credential for credential in bound if credential.name not in self._keys]:
            raise _missing(missing[0])
        self.refuse_placeholders([(name, value)], but=[credential.name for credential in bound])
        raise _foreign(f"the header {name.decode('latin-1')}", bound)

    def _refuse_keys_in_query(self, query: str, bound: Sequence[Credential]) -> None:
        own = ["", *(self._keys[entry.name].placeholder.decode() for entry in bound if entry.name in self._keys)]
        for parameter in re.split("[&;]", query):
            spelled, _, text = parameter.partition("=")
            known = unquote_plus(spelled).lower().partition("[")[0].strip()
            if _KEY_PARAMETER.fullmatch(known) and unquote_plus(text) not in own:
                raise _foreign(f"the query parameter {known}", bound)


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
    return Refusal(Reason.FOREIGN_KEY, f"only the value of {variables} may be presented here", detail=f"In {where}.")


def _missing(credential: Credential) -> Refusal:
    detail = f"The operator must set {credential.from_env} to one line of text, and run the playbook again."
    return Refusal(Reason.SECRET_MISSING, f"credential {credential.name}", detail=detail)
