"""The command list that opens a git push (gitprotocol-pack), read more strictly than any server reads it."""

import re
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from .interface import unreadable

FLUSH = b"0000"
_MAX_PACKET = 65520
_ID = rb"(?:[0-9a-f]{64}|[0-9a-f]{40})"
_SHALLOW = re.compile(rb"shallow %s\n?" % _ID)
_COMMAND = re.compile(rb"(%s) (%s) (refs/[^\x00-\x20\x7f~^:?*\[\\]{1,1000})\n?" % (_ID, _ID))
_BAD_REF = re.compile(rb"\.\.|//|/\.|@\{|\.lock(?:/|\Z)|[./]\Z")  # git-check-ref-format
_CAPABILITIES = re.compile(rb"[ -~]*\n?")
_CERTIFICATE_LINE = re.compile(rb"[^\x00\n]*\n")
_CERTIFICATE_HEADER = re.compile(rb"(?:certificate version|pusher|pushee|nonce|push-option) .*\n")
_SIGNATURE = re.compile(rb"-----BEGIN [A-Z ]+-----\n(?:(?:[A-Za-z0-9+/=]*|[A-Z][a-z]+: .*)\n)*-----END [A-Z ]+-----\n")


@dataclass(frozen=True)
class Update:
    ref: str
    deletes: bool


@dataclass(frozen=True)
class Commands:
    updates: tuple[Update, ...]
    capabilities: frozenset[str]


def packet(payload: bytes) -> bytes:
    return b"%04x" % (len(payload) + 4) + payload


def on_band(band: int, data: bytes) -> bytes:
    room = _MAX_PACKET - 5
    return b"".join(packet(bytes([band]) + data[at : at + room]) for at in range(0, len(data), room))


class CommandReader:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._lines: list[bytes] = []

    def feed(self, data: bytes) -> Commands | None:
        """The commands, once the flush packet that ends them has come. Push options and the pack follow it."""
        self._unread += data
        while len(self._unread) >= 4:
            if self._unread.startswith(FLUSH):
                return _parse(self._lines)
            size = int(self._unread[:4], 16) if re.match(rb"[0-9a-f]{4}", self._unread) else 0
            if not 4 < size <= _MAX_PACKET:
                raise unreadable("the push is not in git's packet format")
            if len(self._unread) < size:
                break
            self._lines.append(bytes(self._unread[4:size]))
            del self._unread[:size]
        return None


def _parse(lines: list[bytes]) -> Commands:
    lines = [*dropwhile(_SHALLOW.fullmatch, lines)]
    if not lines:  # Before a chunked push, git sends a lone flush to learn whether it must authenticate.
        return Commands((), frozenset())
    first, _, capabilities = lines[0].partition(b"\0")
    if not _CAPABILITIES.fullmatch(capabilities):
        raise unreadable("the push has malformed capabilities")
    commands = _certified(lines[1:]) if first == b"push-cert" else [first, *lines[1:]]
    return Commands(tuple(map(_update, commands)), frozenset(capabilities.decode().split()))


def _certified(lines: list[bytes]) -> list[bytes]:
    """The commands of a signed push. The server joins the packets and splits them anew, so each must be one line."""
    if lines[-1:] == [b"push-cert-end\n"] and b"\n" in lines and all(map(_CERTIFICATE_LINE.fullmatch, lines)):
        blank = lines.index(b"\n")
        commands = [*takewhile(_COMMAND.fullmatch, lines[blank + 1 :])]
        signature = b"".join(lines[blank + 1 + len(commands) : -1])
        headed = blank > 0 and all(map(_CERTIFICATE_HEADER.fullmatch, lines[:blank]))
        if headed and commands and _SIGNATURE.fullmatch(signature):
            return commands
    raise unreadable("the push certificate is malformed")


def _update(line: bytes) -> Update:
    found = _COMMAND.fullmatch(line)
    if not found or len(found[1]) != len(found[2]) or _BAD_REF.search(found[3]):
        raise unreadable("the push has a malformed command or ref name")
    try:
        return Update(found[3].decode(), deletes=not found[2].strip(b"0"))
    except UnicodeDecodeError:
        raise unreadable("the push names a ref that is not UTF-8") from None
