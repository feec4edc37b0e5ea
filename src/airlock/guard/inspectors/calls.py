"""Holds a request until its MCP and GraphQL calls are checked, and lets other traffic through."""

import re

from airlock.library.policy import GraphqlRules, McpRules, Reason

from ..messages import Request
from ..refusal import Refusal
from . import watch
from .coding import Decoder
from .heads import content_type, is_form, may_be_form
from .interface import in_text, unreadable
from .mcp import Mcp
from .message import Inspector, Message, as_text, is_binary

MAX_HELD = 4 << 20
MAX_PARTS = 100_000  # Objects, lists, form fields and escapes, which cost far more to parse than their bytes suggest.
_BOUNDS = f"at most {MAX_HELD >> 20} MiB and {MAX_PARTS:,} parts"
_MAX_HELD_UNCOUNTED = 64 << 10  # Once the head has gone, the exchange no longer counts what is held.
_MAX_EXPANSION = 100
_GRPC = re.compile(r"application/grpc(\+\w+)?")
_CHARSET = re.compile(r"charset[^=;]*=[\s\"']*([^\s\"';,]*)")
_READABLE = re.compile(r"utf-?(8|(16|32)(-?[bl]e)?)|(us-)?ascii|iso-8859-1|latin-?1|windows-1252|binary")
_JSON_OPENING = re.compile(r"(?>\s|(?://|#)[^\r\n]*)*+(?:[{\[]|/\*|\Z)")  # Lenient parsers skip comments.
_NARROW = "if this is not such a call, give the rule its hosts and paths"


class Calls:
    """A body is held whole and parsed. One that is binary goes at once, and one past the bound goes on under watch."""

    def __init__(self, head: Request, mcp: McpRules | None, graphql: GraphqlRules | None, binary: bool) -> None:
        """`binary` says that the body is known to be, whatever its first bytes look like."""
        if head.websocket:
            raise in_text(Reason.UPGRADE_REFUSED, "an upgraded connection could carry MCP or GraphQL calls unseen")
        self._head, self._binary, self.mcp = head, binary, Mcp(mcp) if mcp else None
        self._inspectors: list[Inspector] = [self.mcp] if self.mcp else []
        if graphql:
            from .graphql import Graphql  # large, and most sandboxes never need it

            self._inspectors.append(Graphql(graphql))
        self._claimants = [inspector for inspector in self._inspectors if inspector.claims(head)]
        self._speaker = (self._claimants or self._inspectors)[0]  # In whose words a refusal is.
        self._decoder = Decoder(head.headers)
        self._held: bytearray | None = bytearray()
        self._opening, self._size = b"", 0  # Of the decoded body.
        # A gRPC client may wait for the server to speak before it sends a message.
        self._head_goes_first = bool(_GRPC.fullmatch(content_type(head))) and not (self._claimants or head.query)
        self._watch: watch.Watch | None = None
        self._allowance = MAX_HELD

    def feed(self, data: bytes, end: bool) -> bytes | None:
        try:
            return self._stream(data) if self._held is None else self._hold(self._held, data, end)
        except Refusal as refusal:
            raise (refusal if refusal.response else self._speaker.reword(refusal)) from None

    def _hold(self, held: bytearray, data: bytes, end: bool) -> bytes | None:
        if data and not held:
            self._check_readable()
        held += data
        # Only the bytes as sent are kept, since those are what the exchange counts against Guard's memory.
        decoded = self._decode(data)
        self._size += len(decoded)
        opaque = self._is_opaque()
        whole = max(len(held), self._size) <= (_MAX_HELD_UNCOUNTED if self._head_goes_first else MAX_HELD)
        if whole and not end and not opaque:
            return b"" if self._head_goes_first else None
        self._held = None
        sent = bytes(held)
        if opaque:
            self._check(Message(self._head, None))
        else:
            self._check_text(sent, whole)
        return sent

    def _check_text(self, sent: bytes, whole: bool) -> None:
        body = Decoder(self._head.headers).decode(sent, self._size + 1)
        whole = whole and sum(map(body.count, b"{[&;%")) <= MAX_PARTS
        if not whole and self._claimants:
            raise unreadable(f"a call may have {_BOUNDS}", status=413)
        message = Message(self._head, body if whole else None)
        self._check(message)
        self._start_watching(body, whole, parsed=message.members is not None)

    def _is_opaque(self) -> bool:
        return not may_be_form(self._head) and (self._binary or is_binary(self._opening))

    def _check_readable(self) -> None:
        if not all(_READABLE.fullmatch(name) for name in _CHARSET.findall(content_type(self._head))):
            raise unreadable("the body's charset cannot be read; send UTF-8")
        if self._decoder.coding and is_form(self._head):
            # A server that ignores the coding would find fields in the compressed bytes themselves.
            raise unreadable("a compressed form cannot be read; send it plain")

    def _decode(self, data: bytes) -> bytes:
        self._allowance = min(self._allowance + _MAX_EXPANSION * len(data), 4 * MAX_HELD)
        decoded = self._decoder.decode(data, self._allowance + 1)
        self._opening = (self._opening + decoded[:16])[:16]
        if self._decoder.coding and not self._is_opaque() and len(decoded) > self._allowance:
            raise unreadable("the body expands too far to be read", status=413)
        self._allowance = max(self._allowance - len(decoded), 0)
        return decoded

    def _check(self, message: Message) -> None:
        for inspector in self._inspectors:
            if inspector in self._claimants or inspector.recognises(message):
                self._speaker = inspector
                inspector.check(message)

    def _start_watching(self, body: bytes, whole: bool, parsed: bool) -> None:
        patterns = [watch.IN_MULTIPART] if "multipart" in content_type(self._head) else []
        text = "" if parsed else as_text(body)
        if text and _JSON_OPENING.match(text):
            patterns.append(watch.IN_JSON)
        if not whole and may_be_form(self._head):
            patterns.append(watch.IN_FORM)
        if not whole and (
            opener := next((inspector for inspector in self._inspectors if inspector.may_open(text)), None)
        ):
            self._speaker = opener
            raise unreadable(f"a call may have {_BOUNDS}; {_NARROW}", status=413)
        if patterns:
            self._watch = watch.Watch(self._inspectors, patterns)
            self._search(self._watch, body)

    def _stream(self, data: bytes) -> bytes:
        if self._watch is not None:
            self._search(self._watch, self._decode(data))
        return data

    def _search(self, watcher: watch.Watch, decoded: bytes) -> None:
        if inspector := watcher.find(decoded):
            self._speaker = inspector
            raise unreadable(f"a call must be strict JSON of {_BOUNDS}; {_NARROW}")
