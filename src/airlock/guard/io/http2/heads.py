"""Header blocks as heads. HTTP/2 can carry bytes that would be syntax once written as HTTP/1.1, so they are refused."""

import re
from collections.abc import Iterable

from ...messages import Headers, Request, Response, without
from ..http1.parser import FRAMING, MAX_HEADERS, Malformed
from ..http1.tidy import tidy_fields

Block = Iterable[tuple[bytes, bytes]]

_NAME = re.compile(rb":?[!#$%&'*+.^_`|~0-9a-z-]+")
_VALUE = re.compile(rb"[\t -~\x80-\xff]*")
_METHOD = re.compile(rb"[A-Z][A-Z_-]{0,31}")
_TARGET = re.compile(rb"/[!-~\x80-\xff]*")
_AUTHORITY = re.compile(rb"[\w.:\[\]-]+")


def request(block: Block) -> Request:
    named, headers = _split(block)
    method, target = named.get(b":method", b""), named.get(b":path", b"")
    authority = named.get(b":authority") or named.get(b"host", b"")
    if method == b"CONNECT":
        raise Malformed("CONNECT and WebSockets need HTTP/1.1")
    if not (_METHOD.fullmatch(method) and _TARGET.fullmatch(target) and _AUTHORITY.fullmatch(authority)):
        raise Malformed("a malformed method, path or authority")
    if b"te" in named:  # h2 lets it have no other value.
        headers += ((b"te", b"trailers"),)
    return Request(method.decode(), target.decode("latin-1"), authority.decode(), headers, _length(named))


def tidy(block: Block) -> Headers:
    """An origin's block, also without what a gateway let through from HTTP/1.1 and that frames nothing."""
    fields = tidy_fields((name.lower(), value) for name, value in block)
    return without(fields, *FRAMING - {b"content-length", b"transfer-encoding"})


def response(block: Block) -> Response:
    named, headers = _split(block)
    if not re.fullmatch(rb"[2-9]\d\d", status := named.get(b":status", b"")):
        raise Malformed("a malformed status")
    return Response(int(status), headers, _length(named))


def trailers(block: Block) -> Headers:
    named, headers = _split(block)
    if named:
        raise Malformed("a trailer that only a header may be")
    return headers


def of_request(head: Request, scheme: str) -> Headers:
    named = {":method": head.method, ":scheme": scheme, ":authority": head.authority, ":path": head.target}
    pseudo = [(name.encode(), value.encode("latin-1")) for name, value in named.items()]
    return (*pseudo, *head.headers, *_declared(head.length))


def of_response(head: Response) -> Headers:
    return ((b":status", b"%d" % head.status), *without(head.headers, b"te"), *_declared(head.length))


def _split(block: Block) -> tuple[dict[bytes, bytes], Headers]:
    """The fields that stop at Guard, and those that go on."""
    fields = tuple((name, value) for name, value in block)
    if len(fields) > MAX_HEADERS:
        raise Malformed(f"more than {MAX_HEADERS} headers")
    if not all(_NAME.fullmatch(name) and _VALUE.fullmatch(value) for name, value in fields):
        raise Malformed("a header with a character that none may have")
    named = {name: value for name, value in fields if name.startswith(b":") or name in FRAMING}
    return named, without(fields, *named)


def _length(named: dict[bytes, bytes]) -> int | None:
    declared = named.get(b"content-length")
    if declared is not None and not re.fullmatch(rb"\d{1,18}", declared):
        raise Malformed("a malformed Content-Length")
    return None if declared is None else int(declared)


def _declared(length: int | None) -> Headers:
    return () if length is None else ((b"content-length", b"%d" % length),)
