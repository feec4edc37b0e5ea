"""One TLS session, with no I/O: records in, plain bytes out, and back."""

import contextlib
import ssl

_RECORD = 16384


class Session:
    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        """A client of `server_name`, or with None a server."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self.closed = False  # the peer said close_notify, so nothing that it sent was cut off

    @property
    def alpn(self) -> str | None:
        return self._tls.selected_alpn_protocol()

    def handshake(self, records: bytes) -> bool:
        """Whether the handshake is complete after these."""
        self._incoming.write(records)
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def decrypt(self, records: bytes) -> bytes:
        self._incoming.write(records)
        pieces = []
        try:
            while self._incoming.pending and not self.closed:
                pieces.append(piece := self._tls.read(_RECORD))
                self.closed = not piece
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.closed = True
        return b"".join(pieces)

    def encrypt(self, data: bytes) -> bytes:
        self._tls.write(data)
        return self._outgoing.read()

    def pending(self) -> bytes:
        """Records that the protocol itself wants sent."""
        return self._outgoing.read()

    def farewell(self) -> bytes:
        with contextlib.suppress(ssl.SSLError):  # it asks to wait for the peer's own
            self._tls.unwrap()
        return self._outgoing.read()
