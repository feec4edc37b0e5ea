"""Undoes content codings: strictly for a body that rules apply to, and leniently for one that is only searched."""

import sys
import zlib
from collections.abc import Iterator

from ..messages import Headers
from .heads import values
from .interface import unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODINGS = (b"gzip", b"x-gzip", b"deflate", b"zstd")
_ZSTD_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}  # 8 MiB, as RFC 9659 has it
_PIECE = 64 * 1024
# aws-chunked is the framing of S3 uploads, which only an object store undoes.
_PLAIN = {"", "identity", "aws-chunked"}
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class Decoder:
    """Gives the decoded body in pieces of the caller's choosing, so that a bomb costs only what is read of it."""

    def __init__(self, headers: Headers) -> None:
        named = ",".join(values(headers, b"content-encoding")).lower().split(",")
        self.coding = ", ".join(name.strip() for name in named if name.strip() not in _PLAIN)
        self._inflater = zlib.decompressobj(_WINDOW_BITS.get(self.coding, zlib.MAX_WBITS))

    def decode(self, data: bytes, limit: int) -> bytes:
        """Decode `data`, stopping at `limit` bytes (at least 1) if it is compressed."""
        if not self.coding or not data:
            return data
        if self.coding not in _WINDOW_BITS:
            raise unreadable("the body's Content-Encoding cannot be read; send it plain, or with gzip or deflate")
        try:
            decoded = self._inflater.decompress(self._inflater.unconsumed_tail + data, limit)
        except zlib.error:
            raise unreadable(f"the body is not valid {self.coding}") from None
        if self._inflater.unused_data:
            # Some servers stop at the end of the first stream and others read on.
            raise unreadable(f"the body goes on after the end of its {self.coding} stream")
        return decoded


class Inflater:
    """Undoes gzip, deflate or zstd in pieces of bounded size. ValueError for any other coding, or for damaged data."""

    def __init__(self, coding: bytes) -> None:
        if coding not in CODINGS:
            raise ValueError("its Content-Encoding is not gzip, deflate or zstd")
        self._is_zstd, self._whole = coding == b"zstd", True
        self._stream = self._begin()

    def feed(self, data: bytes, end: bool) -> Iterator[bytes]:
        piece = b""
        while data or len(piece) == _PIECE:
            if self._stream.eof:
                if not data:
                    break
                self._stream = self._begin()  # a body may have several members or frames
            try:
                piece = self._stream.decompress(data, _PIECE)
            except (zlib.error, zstd.ZstdError):
                raise ValueError("its compressed body is damaged") from None
            self._whole = self._stream.eof
            # zstd keeps the input that it has not yet used, and zlib gives it back.
            data = self._stream.unused_data if self._whole else getattr(self._stream, "unconsumed_tail", b"")
            yield piece
        if end and not self._whole:
            raise ValueError("its compressed body is cut short")

    def _begin(self) -> "zlib._Decompress | zstd.ZstdDecompressor":
        return zstd.ZstdDecompressor(options=_ZSTD_WINDOW) if self._is_zstd else zlib.decompressobj(zlib.MAX_WBITS | 32)
