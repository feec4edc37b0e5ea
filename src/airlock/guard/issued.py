"""The newest tokens that download-only hosts have handed out. A restart forgets them, and clients then ask again."""

from hashlib import sha256

MAX_REMEMBERED = 8192
MAX_HOSTS = 8  # for one entry: registries may share a realm


class Issued:
    """`name` is a header's; or `?`, with a signed URL's path and query for its value."""

    def __init__(self) -> None:
        self._known: dict[bytes, tuple[str, ...]] = {}

    def add(self, host: str, name: bytes, value: bytes, meant_for: str = "") -> None:
        earlier = self._known.pop(key := sha256(repr((host, name, value)).encode()).digest(), ())
        self._known[key] = tuple(dict.fromkeys((meant_for or host, *earlier)))[:MAX_HOSTS]
        if len(self._known) > MAX_REMEMBERED:
            del self._known[next(iter(self._known))]

    def find(self, host: str, name: bytes, value: bytes) -> tuple[str, ...]:
        """The hosts that it is meant for, if any."""
        return self._known.get(sha256(repr((host, name, value)).encode()).digest(), ())
