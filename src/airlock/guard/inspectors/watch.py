"""Looks for signs of a call in a body that cannot be parsed: too large to hold, multipart, or not quite JSON."""

import re
from collections.abc import Sequence

from .message import Inspector, Markers

# Dropping NULs turns the ASCII in UTF-16 and UTF-32 into plain ASCII. Line ends stay, as no JSON string holds one.
_BLANKS = b"\0 \t\v\f"
_FOLDING = bytes(range(256)).lower().replace(b"\r", b"\n")
_BLANK_LINES = re.compile(rb"\n\n+")
_ESCAPES = [re.compile(opener + rb"([0-7][0-9a-f])") for opener in (rb"\\(?:u00|x)", rb"%")]
_BACKSLASH = re.compile(rb'\\(?!")')  # One before a quote stays: it tells a key from a word quoted inside a string.
_OVERLAP = 512  # Longer than any marker with every letter escaped.


def in_json(markers: Markers) -> bytes:
    """A key, quoted or not: some parsers take JSON with comments, single quotes and bare words."""
    return rb"[\"'{,;/\n](?:%s)" % markers.json


def in_form(markers: Markers) -> bytes:
    return rb"[&;][\[+]*(?:%s)[\[\]]*=" % markers.field


def in_multipart(markers: Markers) -> bytes:
    """A part of that name, or one whose name is encoded (RFC 2231, RFC 2047)."""
    name = rb"(?:%s)(?![\w-])" % markers.field
    return rb";\n?name\n?(?:\*|=\n?[\"'\[]*(?:=\?|%s))" % name


class Watch:
    """Searches a stream for patterns, in constant memory, blind to case, blanks, escapes and where pieces end."""

    def __init__(self, patterns: Sequence[tuple[Inspector, bytes]]) -> None:
        self._patterns = [(inspector, re.compile(pattern)) for inspector, pattern in patterns]
        self._tail = b"&"  # So that a form's first field looks like the others.

    def find(self, data: bytes) -> Inspector | None:
        """Whose marker this piece completes, if any."""
        window = _BLANK_LINES.sub(b"\n", self._tail + data.translate(_FOLDING, _BLANKS))
        self._tail, flat = window[-_OVERLAP:], window
        for escape in _ESCAPES:
            flat = escape.sub(lambda found: bytes.fromhex(found[1].decode()).lower(), flat)
        flat = _BACKSLASH.sub(b"", flat)
        return next((inspector for inspector, pattern in self._patterns if pattern.search(flat)), None)
