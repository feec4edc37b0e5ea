import contextlib
import ssl

from airlock.guard.checks.pipeline import Pipeline
from airlock.guard.checks.stage import Listener
from airlock.guard.counters import Counters
from airlock.guard.messages import Destination, Request


def begin(config, host, method="GET", target="/", headers=(), *, counters=None, listener=Listener.DIRECT, **head):
    """A pipeline whose head has passed. An address is spoken to in the clear, and a name over TLS."""
    to = Destination(host, 80, "http") if host[:1].isdigit() or not host else Destination(host, 443, "https")
    request = Request(method, target, head.pop("authority", ""), tuple(headers), head.pop("length", None), **head)
    pipeline = Pipeline(config, counters or Counters(config.revision.limits), listener, to, request)
    pipeline.request_head()
    return pipeline


def client_hello(name):
    """The handshake message that OpenSSL sends, without its record."""
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()[5:]


def in_records(message, size=16384):
    pieces = [message[start : start + size] for start in range(0, len(message), size)]
    return b"".join(b"\x16\x03\x01" + len(piece).to_bytes(2) + piece for piece in pieces)
