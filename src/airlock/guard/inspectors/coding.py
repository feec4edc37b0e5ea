"""Undoes a request's content coding, so that it is checked as the server will read it."""

import zlib

from ..messages import Headers
from .interface import unreadable, values

# aws-chunked is the framing of S3 uploads, which only an object store undoes.
_PLAIN = {"", "identity", "aws-chunked"}
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class Decoder:
    """Gives the decoded body in pieces of the caller's choosing, so that a bomb costs only what is read of it."""

    def __init__(self, headers: Headers) -> None:
        named = ",".join(values(headers, b"content-encoding")).lower().split(",")
        self._coding = ", ".join(name.strip() for name in named if name.strip() not in _PLAIN)
        self._inflater = zlib.decompressobj(_WINDOW_BITS.get(self._coding, zlib.MAX_WBITS))

    @property
    def encoded(self) -> bool:
        return bool(self._coding)

    def decode(self, data: bytes, limit: int) -> bytes:
        """Decode `data`, stopping at `limit` bytes (at least 1) if it is compressed."""
        if not self._coding or not data:
            return data
        if self._coding not in _WINDOW_BITS:
            raise unreadable("the body's Content-Encoding cannot be read; send it plain, or with gzip or deflate")
        try:
            decoded = self._inflater.decompress(self._inflater.unconsumed_tail + data, limit)
        except zlib.error:
            raise unreadable(f"the body is not valid {self._coding}") from None
        if self._inflater.unused_data:
            # Some servers stop at the end of the first stream and others read on.
            raise unreadable(f"the body goes on after the end of its {self._coding} stream")
        return decoded
