"""Responses as servers send them, rewritten into what a strict parser takes. No I/O.

Clients forgive much, so servers with such faults stay in service. A fault that has one reading is mended here, and
the parser and every check see only the mended form. One that leaves doubt about where a field or a body ends is
refused. A request never comes this way: the guest gets no benefit of the doubt.
"""

import re
from collections.abc import Iterable

from ...messages import UPGRADED, Headers, header
from .parser import FRAMING, MAX_HEAD, Malformed, Parser

_MAX_WAITING = 64
_NAME = re.compile(rb":?[!#$%&'*+.^_`|~0-9A-Za-z-]+")  # a colon begins HTTP/2's own
_LIKE_FRAMING = re.compile(rb"content-length|transfer-encoding", re.IGNORECASE)
_BREAK = re.compile(rb"[\0\r\n]")
_BLANK_CONTROLS = bytes.maketrans(bytes([*range(1, 9), 11, 12, *range(14, 32), 127]), b" " * 29)
_LENGTH = re.compile(rb"[ \t]*0*(\d{1,18})[ \t]*")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_NEWLINE, _NEWLINES, _EMPTY_LINE = re.compile(rb"\r?\n"), re.compile(rb"[\r\n]+"), re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"(HTTP/1\.[01])[ \t]+(\d{3})(?:[ \t][^\0\r]*)?\r?")
_SIZE_LINE = re.compile(rb"(\r?\n)?([0-9A-Fa-f]+)[ \t]*(?:;[^\0\r\n]*)?\r?\n")  # with the end of the chunk before it
# Nearly every head has nothing to mend, and rewriting one takes three times as long as parsing it.
_PLAIN_FIELDS = rb"(?:(?![-\w]*-(?:length|encoding))[-\w]+: [ -~]*\r\n|content-encoding: \w+\r\n)*"
_PLAIN_HEAD = re.compile(
    rb"(?-i:HTTP)/1\.1 \d{3} [ -~]*\r\n%s(?:(?:content-length: (\d{1,18})|transfer-encoding: chunked)\r\n%s)?\r\n"
    % (_PLAIN_FIELDS, _PLAIN_FIELDS),
    re.IGNORECASE,
)


def tidy_fields(given: Iterable[tuple[bytes, bytes]]) -> Headers:
    """For either version of HTTP. A field whose name cannot be written is dropped, unless it might be framing."""
    kept, lengths = [], set[bytes]()
    for name, raw in given:
        if _BREAK.search(name + raw):
            raise Malformed("a header with a character that none may have")
        value = raw.translate(_BLANK_CONTROLS).strip()
        if _LIKE_FRAMING.search(name) and not (_NAME.fullmatch(name) and value == raw.strip(b" \t")):
            raise Malformed("a header that only some would take for the body's framing")
        if (lower := name.lower()) == b"content-length":
            lengths.update(map(_length, value.split(b",")))
        elif (lower, value.lower()) != (b"transfer-encoding", b"identity") and _NAME.fullmatch(name := name.rstrip()):
            kept.append((name, value))
    if len(lengths) > 1:
        raise Malformed("Content-Lengths that differ")
    return (*kept, *((b"content-length", length) for length in lengths))


def _length(text: bytes) -> bytes:
    if not (found := _LENGTH.fullmatch(text)):
        raise Malformed("a malformed Content-Length")
    return found[1]


def _fields_in(lines: bytes) -> Headers:
    """`lines` ends with an empty one."""
    split = [line.partition(b":") for line in _NEWLINE.split(_FOLD.sub(b" ", lines))[:-2]]
    if not all(colon for _, colon, _ in split):
        raise Malformed("a header with no colon")
    return tidy_fields((name, value) for name, _, value in split)


def _written(first_line: bytes, fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"%s\r\n%s\r\n" % (first_line, b"".join([b"%s: %s\r\n" % field for field in fields]))


class ResponseParser(Parser):
    """Holds back a head, a chunk's size line or a trailer until it is whole. A body's own bytes never wait."""

    def __init__(self) -> None:
        super().__init__(requests=False)
        self._held = b""
        self._left = 0  # of the chunk, or of a body with a length

    def feed(self, data: bytes) -> bytes:
        data, self._held, at = self._held + data, b"", 0
        try:
            while at < len(data) and not self.error:
                if not (found := self._next_piece(data, at)):
                    self._hold(data[at:])
                    break
                piece, at = found
                super().feed(piece)
                if self._message.status == UPGRADED:
                    return data[at:]
        except Malformed as error:
            self.error = str(error)
        return b""

    def _hold(self, part: bytes) -> None:
        if len(part) > MAX_HEAD:
            raise Malformed(f"a head or trailer is longer than {MAX_HEAD} bytes")
        self._held, self.between = part, False

    def _next_piece(self, data: bytes, at: int) -> tuple[bytes, int] | None:
        """The tidy form of what begins at `at`, and where that ends. None if it is not whole."""
        if self._message.complete or not self._message.version:
            return self._head(data, at)
        if not self._left:
            return self._size_line(data, at) if self._message.fields.chunked else (data[at:], len(data))
        piece = data[at : at + self._left]
        self._left -= len(piece)
        return piece, at + len(piece)

    def _head(self, data: bytes, at: int) -> tuple[bytes, int] | None:
        if stray := _NEWLINES.match(data, at):
            return stray[0], stray.end()
        if not b"HTTP/1.".startswith(data[at : at + 7]):
            raise Malformed("not HTTP/1.0 or HTTP/1.1")
        if len(self.messages) >= _MAX_WAITING:
            raise Malformed("too many responses at once")
        if plain := _PLAIN_HEAD.match(data, at, at + MAX_HEAD):
            self._left = int(plain[1] or 0)
            return plain[0], plain.end()
        if not (empty := _EMPTY_LINE.search(data, at, at + MAX_HEAD)):
            return None
        first_line, _, lines = data[at : empty.end()].partition(b"\n")
        if not (status := _STATUS_LINE.fullmatch(first_line)):
            raise Malformed("a malformed status line")
        fields = _fields_in(lines)
        self._left = int(header(fields, b"content-length") or 0)
        return _written(b"%s %s " % status.groups(), fields), empty.end()

    def _size_line(self, data: bytes, at: int) -> tuple[bytes, int] | None:
        """The last one comes with the trailer."""
        if not (found := _SIZE_LINE.match(data, at)):
            if data.find(b"\n", at + 2) >= 0:
                raise Malformed("a malformed chunk")
            return None
        self._left = int(found[2], 16)
        line = b"%s%x" % (b"\r\n" if found[1] else b"", self._left)
        if self._left:
            return line + b"\r\n", found.end()
        if not (empty := _EMPTY_LINE.search(data, found.end() - 1, at + MAX_HEAD)):
            return None
        fields = _fields_in(data[found.end() : empty.end()])
        return _written(line, (field for field in fields if field[0].lower() not in FRAMING)), empty.end()
