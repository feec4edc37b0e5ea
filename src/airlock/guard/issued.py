"""What hosts have handed out. It is bounded and in memory: a restart forgets it, and clients then ask again."""

import functools
import secrets
from collections import deque
from dataclasses import dataclass, replace
from hashlib import blake2b

from airlock.protocol.login import TOKEN_PREFIX, Login, name_of, placeholder

from .patterns import substitutes

MAX_REMEMBERED, MAX_TOKENS = 8192, 1024
MAX_HOSTS = 8  # for one entry: registries may share a realm
MAX_WATCHED = 16  # for each credential: its newest tokens, which every response of its hosts is searched for
PREFIX = TOKEN_PREFIX.encode()
WITHHELD = placeholder("withheld")  # stands for a token that could be a stranger's, and so counts nowhere


@dataclass(frozen=True, repr=False)
class Key:
    """A credential's own value, or a token that it earned."""

    credential: str
    placeholder: bytes
    value: bytes
    hosts: tuple[str, ...] = ()  # where it counts; none is wherever the credential is bound
    expires: float = float("inf")  # Unix time
    others: tuple[bytes, ...] = ()  # hidden with it

    @functools.cached_property
    def echoes(self) -> dict[bytes, bytes]:
        """What a response must not show, and what it shows instead."""
        each = (substitutes(value, self.placeholder) for value in (*self.others, self.value) if value)
        return {form: shown for forms in each for form, shown in forms.items()}


class Issued:
    def __init__(self) -> None:
        self.login: Login | None = None
        self.watched: dict[str, deque[Key]] = {}
        self._known: dict[bytes, tuple[str, ...]] = {}
        self._tokens: dict[bytes, Key] = {}
        self._of_login: dict[bytes, Key] = {}
        self._salt = secrets.token_bytes(32)

    def add(self, host: str, name: bytes, value: bytes, meant_for: str = "") -> None:
        """What is no secret, and passes as it is. `name` is a header's; or `?`, for a signed URL's path and query."""
        earlier = self._known.pop(key := self._digest(host, name, value), ())
        self._known[key] = tuple(dict.fromkeys((meant_for or host, *earlier)))[:MAX_HOSTS]
        if len(self._known) > MAX_REMEMBERED:
            del self._known[next(iter(self._known))]

    def find(self, host: str, name: bytes, value: bytes) -> tuple[str, ...]:
        """The hosts that it is meant for, if any."""
        return self._known.get(self._digest(host, name, value), ()) if self._known else ()

    def placeholder(self, token: str) -> str:
        return placeholder(self._digest(token).hex())

    def keep(self, token: Key) -> None:
        hosts = token.hosts + self._tokens.pop(name := name_of(token.placeholder), token).hosts
        self._tokens[name] = replace(token, hosts=token.hosts and tuple(dict.fromkeys(hosts))[:MAX_HOSTS])
        if len(self._tokens) > MAX_TOKENS:
            del self._tokens[next(iter(self._tokens))]
        watched = self.watched.setdefault(token.credential, deque(maxlen=MAX_WATCHED))
        if all(token.value != each.value for each in watched):
            watched.append(token)

    def token(self, shown: bytes) -> Key | None:
        found = self._tokens.get(name_of(shown))  # copied, or the table would keep the `echoes` of each
        return replace(found) if found else self._of_login.get(name_of(shown))

    def use(self, credential: str, login: Login | None) -> None:
        self.login, tokens, former = login, login.tokens if login else {}, login.former if login else ()
        keys = [Key(credential, placeholder(name).encode(), token.encode()) for name, token in tokens.items()]
        self._of_login = {name_of(key.placeholder): key for key in keys}
        self.watched[credential] = deque([*keys, *(Key(credential, WITHHELD.encode(), old.encode()) for old in former)])

    def _digest(self, *parts: object) -> bytes:
        return blake2b(repr(parts).encode(), key=self._salt, digest_size=16).digest()
