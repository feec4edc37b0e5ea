"""Drops denied tools from `tools/list` results, so that the model does not plan around them.

Calls are refused whatever a list says, so a response that cannot be read here passes unchanged.
"""

import json
import re
from collections.abc import Callable

MAX_HELD = 16 << 20
_EVENT_END = re.compile(rb"(?>\r\n|\r|\n){2}")
_COMMENTS = re.compile(rb"(?::[^\r\n]*\r?\n)*")


def without_denied(document: bytes, allowed: Callable[[str], bool]) -> bytes | None:
    """The JSON-RPC response or batch with fewer tools, or None if it has none to drop."""
    if b"tools" not in document:
        return None
    try:
        parsed = json.loads(document)
        dropped = [_drop(member, allowed) for member in (parsed if isinstance(parsed, list) else [parsed])]
        return json.dumps(parsed, separators=(",", ":")).encode() if any(dropped) else None
    except (ValueError, RecursionError):
        return None


def _drop(response: object, allowed: Callable[[str], bool]) -> bool:
    match response:
        case {"jsonrpc": _, "result": {"tools": list(tools)}}:
            before = len(tools)
            tools[:] = [tool for tool in tools if isinstance(tool, dict) and allowed(str(tool.get("name")))]
            return len(tools) < before
    return False


class Listing:
    """A response that is one JSON document."""

    def __init__(self, allowed: Callable[[str], bool]) -> None:
        self._allowed = allowed
        self._held = bytearray()

    def feed(self, data: bytes, end: bool) -> bytes:
        """Take a piece of the body, with no content coding, and give what the guest gets for it."""
        self._held += data
        if not end and len(self._held) <= MAX_HELD:
            return b""
        document, self._held = bytes(self._held), bytearray()
        return without_denied(document, self._allowed) or document


class EventListing(Listing):
    """Holds one server-sent event at a time, which is also all that a client can act on."""

    def feed(self, data: bytes, end: bool) -> bytes:
        searched = max(len(self._held) - 3, 0)
        self._held += data
        ready = bytearray()
        while found := _EVENT_END.search(self._held, searched):
            ready += self._rewrite(self._take(found.start())) + self._take(found.end() - found.start())
            searched = 0
        if end or len(self._held) > MAX_HELD:
            ready += self._take(len(self._held))
        elif comments := _COMMENTS.match(self._held):  # Keep-alives, which need no blank line after them.
            ready += self._take(comments.end())
        return bytes(ready)

    def _take(self, count: int) -> bytes:
        taken = bytes(self._held[:count])
        del self._held[:count]
        return taken

    def _rewrite(self, event: bytes) -> bytes:
        lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
        data = without_denied(b"\n".join(line[5:] for line in lines if line.startswith(b"data:")), self._allowed)
        if data is None:
            return event
        return b"\n".join([*(line for line in lines if not line.startswith(b"data:")), b"data: " + data])
