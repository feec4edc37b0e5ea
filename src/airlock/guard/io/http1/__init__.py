"""HTTP/1.1 on httptools. Guard passes on no message as it came: it writes each anew from what it parsed."""

from .guest import say, serve
from .origin import Connection, Stale, request_tunnel

__all__ = ["Connection", "Stale", "request_tunnel", "say", "serve"]
