"""The newest tokens that download-only hosts have handed out. A restart forgets them, and clients then ask again."""

from hashlib import sha256

MAX_REMEMBERED = 8192


class Issued:
    """`name` is a header's; or `?`, with a signed URL's path and query for its value."""

    def __init__(self) -> None:
        self._known: dict[bytes, str] = {}

    def add(self, host: str, name: bytes, value: bytes, meant_for: str = "") -> None:
        self._known.pop(key := sha256(repr((host, name, value)).encode()).digest(), None)
        self._known[key] = meant_for or host
        if len(self._known) > MAX_REMEMBERED:
            del self._known[next(iter(self._known))]

    def find(self, host: str, name: bytes, value: bytes) -> str:
        """The host that it is meant for, or nothing."""
        return self._known.get(sha256(repr((host, name, value)).encode()).digest(), "")
