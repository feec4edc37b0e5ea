"""HTTP/2 on h2. Each stream is one exchange, under the same rules as a request of HTTP/1.1."""

from .guest import serve
from .origin import Connection

__all__ = ["Connection", "serve"]
