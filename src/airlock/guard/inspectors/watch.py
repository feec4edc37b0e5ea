"""Looks for signs of a call in a body that cannot be parsed: too large to hold, multipart, or not quite JSON."""

import re
from collections.abc import Sequence

from .message import Inspector

# Dropping NULs turns the ASCII in UTF-16 and UTF-32 into plain ASCII. Line ends stay, as no JSON string holds one.
_BLANKS = b"\0 \t\v\f"
_FOLDING = bytes(range(256)).lower().replace(b"\r", b"\n")
_BLANK_LINES = re.compile(rb"\n\n+")
_ESCAPES = [re.compile(opener + rb"([0-7][0-9a-f])") for opener in (rb"\\(?:u00|x)", rb"%")]
_BACKSLASH = re.compile(rb'\\(?!")')  # One before a quote stays: it tells a key from a word quoted inside a string.
_OVERLAP = 512  # Longer than any marker with every letter escaped.

# Where a marker counts. Each inspector's `markers` fill in `json` and `field`.
# A key, quoted or not: some parsers take JSON with comments, single quotes and bare words.
IN_JSON = rb"[\"'{,;/\n](?:%(json)s)"
IN_FORM = rb"[&;][\[+]*(?:%(field)s)[\[\]]*="
# A part of that name, or one whose name is encoded (RFC 2231, RFC 2047).
IN_MULTIPART = rb";\n?name\n?(?:\*|=\n?[\"'\[]*(?:=\?|(?:%(field)s)(?![\w-])))"


class Watch:
    """Searches a stream for patterns, in constant memory, blind to case, blanks, escapes and where pieces end."""

    def __init__(self, inspectors: Sequence[Inspector], patterns: Sequence[bytes]) -> None:
        self._patterns = [(each, re.compile(pattern % each.markers)) for each in inspectors for pattern in patterns]
        self._tail = b"&"  # So that a form's first field looks like the others.

    def find(self, data: bytes) -> Inspector | None:
        """Whose marker this piece completes, if any."""
        window = _BLANK_LINES.sub(b"\n", self._tail + data.translate(_FOLDING, _BLANKS))
        self._tail, flat = window[-_OVERLAP:], window
        for escape in _ESCAPES:
            flat = escape.sub(lambda found: bytes.fromhex(found[1].decode()).lower(), flat)
        flat = _BACKSLASH.sub(b"", flat)
        return next((inspector for inspector, pattern in self._patterns if pattern.search(flat)), None)
