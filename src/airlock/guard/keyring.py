"""Placeholders become real values at their bound destination, and nowhere else.

At a bound or download-only host, every place that is known to take a key must hold the sandbox's own placeholder, what
the host handed out, or nothing. Otherwise a guest could send data to a stranger's account there.
"""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote, unquote

from airlock.library.policy import SIGV4, Credential, Decision
from airlock.protocol.control import Secret

from .inspectors import keys
from .issued import PREFIX, WITHHELD, Issued, Key
from .messages import Destination, Headers, Request
from .patterns import substitutes
from .wording import keys as refusals

_HEADER_VALUE = re.compile(rb"[^\x00-\x1f\x7f]+")


class Keyring:
    def __init__(self, secrets: Mapping[str, Secret]) -> None:
        self.secrets, self.keys = secrets, dict[str, Key]()
        self.placeholders = dict.fromkeys(substitutes(PREFIX, PREFIX), "")
        for name, secret in secrets.items():
            placeholder, value = secret.placeholder.encode(), secret.value.strip().encode()
            if not placeholder:
                raise ValueError(f"credential {name} has no placeholder")
            self.placeholders |= dict.fromkeys(substitutes(placeholder, placeholder), name)
            others = tuple(each.encode() for each in (*secret.former, secret.signing_key, secret.session_token))
            if _HEADER_VALUE.fullmatch(value):
                self.keys[name] = Key(name, placeholder, value, others=others)

    def check_trailers(self, trailers: Headers, bound: Sequence[Credential]) -> None:
        self.refuse_placeholders(value for _, value in trailers)
        if bound and any(name == b"cookie" or keys.takes_a_key(name, bound) for name, _ in trailers):
            raise refusals.foreign("a trailer", bound)

    def refuse_placeholders(self, values: Iterable[bytes]) -> None:
        text = b"\n".join(values)
        for pattern, name in self.placeholders.items():
            if pattern in text:
                raise refusals.misplaced(name)


class Swap:
    """One request's head as the origin gets it. Refuses a placeholder that is out of place, and anybody else's key."""

    def __init__(self, keyring: Keyring, issued: Issued, to: Destination, route: Decision, head: Request) -> None:
        self._keyring, self._issued, self._to, self._route, self._head = keyring, issued, to, route, head
        self.used: dict[str, None] = {}  # the credentials whose keys or tokens were swapped in
        self.echoes: dict[bytes, bytes] = {}  # what the response must not show, and what it shows instead
        self.headers, self.target, bound = head.headers, head.target, route.credentials
        self._unswapped = [unquote(head.path).encode()]
        if bound or route.download_only:
            swapped = [(name, self._header(name, value)) for name, value in head.headers]
            self.headers = tuple([(name, value) for name, value in swapped if value is not None])
            self.target = keys.in_query(head, route, self._parameter) if head.query else head.target
        else:
            self._unswapped += [value for _, value in head.headers]
        keyring.refuse_placeholders([*self._unswapped, unquote(self.target.partition("?")[2]).encode()])
        for credential in bound:
            for key in filter(None, (*issued.watched.get(credential.name, ()), keyring.keys.get(credential.name))):
                self.echoes |= key.echoes

    def real(self, shown: bytes, fitting: Iterable[Credential], signed: bool = False) -> bytes | None:
        """The key or token that `shown` stands for here, if any; empty for a token that has expired or is forgotten."""
        for credential in fitting:
            if (key := self._keyring.keys.get(credential.name)) and shown == key.placeholder:
                if signed != (credential.type == SIGV4):
                    raise refusals.wrong_type(credential)
                return self._use(key)
        if signed or PREFIX not in shown or shown.endswith(WITHHELD.encode()):
            return None
        if (token := self._issued.token(shown)) is None or token.expires <= time.time():
            return b""
        route, bound = self._route, [credential.name for credential in self._route.credentials]
        meant = self._to.host in token.hosts and token.credential in self._keyring.secrets
        is_safe = route.service or self._to.scheme == "https"
        if not (is_safe and (meant if token.hosts else token.credential in bound)):
            raise refusals.misplaced("")
        return self._use(token)

    def _use(self, key: Key) -> bytes:
        self.used[key.credential] = None
        self.echoes |= key.echoes
        return key.value

    def _header(self, name: bytes, value: bytes) -> bytes | None:
        """None drops it. Without its expired token, a request gets the origin's own challenge to fetch another."""
        bound, is_cookie = self._route.credentials, name == b"cookie"
        takes_a_key = keys.takes_a_key(name, bound) or (is_cookie and PREFIX in value)
        was_issued = (takes_a_key or is_cookie) and self._issued.find(self._to.host, name, value)
        if was_issued or not takes_a_key or value.lower() in keys.NO_KEY:
            self._unswapped.append(value)
            return None if is_cookie and not was_issued else value  # a session is as good as a key
        fitting = [each for each in bound if name in keys.KEY_HEADERS or name == each.header.encode()]
        for reading in keys.readings(value, self._head):
            if (real := self.real(reading.key, fitting, reading.signed)) is not None:
                if real and reading.encoded:
                    self.echoes[keys.split(reading.write(real))[1]] = keys.split(value)[1]
                return reading.write(real) if real else None
        raise refusals.unknown(f"the header {name.decode('latin-1')}", value, fitting, bound, self._keyring)

    def _parameter(self, name: str, value: bytes, stands_alone: bool) -> bytes | None:
        head, route, bound = self._head, self._route, self._route.credentials
        if name == "token" and self._issued.find(self._to.host, b"?", unquote(head.target).encode()):
            return None
        if (real := self.real(value, bound)) is None:
            raise refusals.unknown(f"the query parameter {name}", value, bound, bound, self._keyring)
        if not stands_alone or keys.may_store_query(head, self._to.host, route):
            raise refusals.in_query()
        self.echoes |= substitutes(quote(real, safe="").encode(), value) if real else {}  # a redirect escapes it again
        return real
