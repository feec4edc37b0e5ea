"""What a holder and its clients say to each other: one packet each, whose first byte is its kind.

A holder runs on through upgrades, so a later release may add kinds and must change none. Unknown ones are ignored.
"""

import socket
from collections import deque
from contextlib import suppress

CHUNK = 32 * 1024  # the most that a packet carries

# From a client. A size is the kernel's struct winsize.
DESCRIBE = b"?"
ATTACH = b"a"  # a size
INPUT = b"i"
RESIZE = b"w"  # a size
RESUME = b"c"  # a size
SEEN = b"s"  # the answer to EXITED, once all before it is on the user's terminal

# From the holder.
DESCRIPTION = b"d"  # JSON
OUTPUT = b"o"
SUSPENDED = b"z"
REPLACED = b"r"
EXITED = b"x"  # the status, a space, and the end of the command's error output

CLOSED = b""


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class Connection:
    """Sending never waits: what does not fit stays in `queued`, and the sender stops reading its own source."""

    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        self.socket = peer
        self.queued: deque[bytes] = deque()

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, kind: bytes, data: bytes = b"") -> None:
        self.queued.extend(kind + data[start : start + CHUNK] for start in range(0, len(data) or 1, CHUNK))
        self.flush()

    def flush(self) -> None:
        with suppress(BlockingIOError):
            while self.queued:
                with suppress(ConnectionError):  # `receive` tells of that, after what the peer sent last
                    self.socket.send(self.queued[0])
                self.queued.popleft()

    def receive(self) -> tuple[bytes, bytes]:
        """Call it once the socket is readable."""
        try:
            packet = self.socket.recv(1 + CHUNK)
        except ConnectionResetError:  # the peer left something unread. That is told once, ahead of its last packets.
            packet = self.socket.recv(1 + CHUNK)
        return packet[:1], packet[1:]
