"""Finding known values in a stream, however it is cut into pieces. No I/O."""

import base64
import json
import string
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote_from_bytes

_SHORTEST_FORM = 8  # anything shorter turns up by chance
_LONG_SEARCH = 1 << 20  # bytes times patterns
_KEY_BYTES = (string.ascii_letters + string.digits + "%+-./:=\\_~").encode()
_TEXT_BYTES = bytes(range(0x20, 0x100))  # a key goes in a header, so has no control character
_IS_KEY_BYTE = bytes(byte in _KEY_BYTES for byte in range(256))


def forms(value: bytes) -> list[bytes]:
    """A value as it is, as JSON and URLs escape it, and as it stands inside base64 at each alignment."""
    escaped = json.dumps(value.decode("latin-1"))[1:-1].encode()
    found = [value, escaped, escaped.replace(b"/", b"\\/"), quote_from_bytes(value, safe="").encode()]
    for shift in range(3):
        # The characters at either end also depend on the value's neighbours.
        found.append(base64.b64encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3])
    return found


def substitutes(value: bytes, substitute: bytes) -> dict[bytes, bytes]:
    """Each form of `value`, with the same form of `substitute`."""
    pairs = zip(forms(value), forms(substitute), strict=True)
    return {form: other for form, other in pairs if len(form) >= _SHORTEST_FORM} | {value: substitute}


class Finder:
    """Finds a pattern in the piece that completes it."""

    def __init__(self, labels: Mapping[bytes, str]) -> None:
        self._labels = labels
        self._overlap = max(map(len, labels), default=1)
        self._tail = b""

    def find(self, piece: bytes) -> str | None:
        data = self._tail + piece
        self._tail = data[-self._overlap :]
        return next((label for pattern, label in self._labels.items() if pattern in data), None)


class Redactor:
    """Replaces patterns, and holds back a stream's last word until the next piece shows how it goes on.

    It holds back any word, not only one that begins like a pattern. A guest that can have its own text echoed would
    see the difference, and so guess a key one character at a time.
    """

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._replacements = replacements
        self._held, self._replaced = b"", 0  # and how much of that is part of a pattern that was already replaced

    def feed(self, piece: bytes, whole: bool) -> bytes:
        """`whole` says that a body or a message ends with `piece`, so that nothing need be held back."""
        data = self._held + piece
        cut = len(data) if whole else self._last_word(data)
        # No regular expression: `re` would keep the key in its cache, long after it was rotated.
        present = filter(data.__contains__, self._candidates(data))
        found = sorted((start, -len(pattern), pattern) for pattern in present for start in _starts(pattern, data))
        parts, done = [], self._replaced
        for start, _, pattern in found:
            if start < cut and done < start + len(pattern):  # of two that overlap, neither may show
                parts += [data[done:start], self._replacements[pattern][max(done - start, 0) :]]
                done = start + len(pattern)
        self._held, self._replaced = data[cut:], max(done - cut, 0)
        return b"".join([*parts, data[done:cut]])

    def _candidates(self, data: bytes) -> Iterable[bytes]:
        """A long search begins with one look for a word as long as any pattern. Compressed data has none."""
        if len(data) * len(self._replacements) < _LONG_SEARCH or not self._are_words():
            return self._replacements
        return self._replacements if b"\1" * min(map(len, self._replacements)) in data.translate(_IS_KEY_BYTE) else ()

    def _last_word(self, data: bytes) -> int:
        """Where it begins, or as much of it as the longest pattern."""
        tail = data[-max(map(len, self._replacements)) :]
        return len(data) - len(tail) + len(tail.rstrip(_KEY_BYTES if self._are_words() else _TEXT_BYTES))

    def _are_words(self) -> bool:
        return not b"".join(self._replacements).translate(None, _KEY_BYTES)


def _starts(pattern: bytes, data: bytes) -> Iterator[int]:
    start = -1
    while (start := data.find(pattern, start + 1)) >= 0:
        yield start
