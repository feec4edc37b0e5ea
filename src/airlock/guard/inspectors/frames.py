"""Where the messages of a WebSocket or gRPC response end. No I/O."""

from collections.abc import Callable

# From the bytes of a frame's header so far: the length of what follows it, or None until the header is whole.
Length = Callable[[bytes], int | None]


def grpc(header: bytes) -> int | None:
    return int.from_bytes(header[1:]) if len(header) == 5 else None


def websocket(header: bytes) -> int | None:
    """RFC 6455 section 5.2. A server's frames have no mask."""
    if len(header) < 2:
        return None
    short = header[1] & 0x7F
    if short < 126:
        return short
    return int.from_bytes(header[2:]) if len(header) == (4 if short == 126 else 10) else None


class Frames:
    def __init__(self, length: Length) -> None:
        self._length = length
        self._header = b""
        self._owed = 0

    def ends_with(self, piece: bytes) -> bool:
        """Whether the stream, which goes on with `piece`, is then between two frames."""
        at = self._owed
        while at < len(piece):
            self._header += piece[at : at + 1]
            at += 1
            if (length := self._length(self._header)) is not None:
                at, self._header = at + length, b""
        self._owed = at - len(piece)
        return not (self._owed or self._header)
