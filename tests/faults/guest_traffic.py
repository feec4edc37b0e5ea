"""Runs in the guest, as root: steady allowed and denied traffic, with what came of it in /workspace.

The time of each file there is when the last attempt of that kind began that went as it should.
"""

import contextlib
import http.client
import os
import socket
import ssl
import threading
import time
from pathlib import Path

ATTEMPTS = 50_000
TLS = ssl.create_default_context()
DECOYS = ("decoy.lab.test", "203.0.113.66", "2001:db8:113::66", "blocked.lab.test")
WORKSPACE = Path("/workspace")


@contextlib.contextmanager
def response(host, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPSConnection(host, timeout=2, context=TLS)) as connection:
        connection.request("POST" if body else "GET", path, body, headers or {})
        yield connection.getresponse()


def tunnel():
    with response("files.lab.test", "/1k") as reply:
        return len(reply.read()) == 1024


def stream():
    """So that a flow is open at nearly every moment."""
    with response("files.lab.test", "/stream?every=0.05&count=10") as reply:
        return len(reply.read().split()) == 10


def model():
    if (WORKSPACE / "pause").exists():
        (WORKSPACE / "paused").touch()
        return False
    body, key = '{"max_tokens": 99, "stream": true}', {"x-api-key": os.environ["MODEL_KEY"]}
    with response("api.anthropic.com", f"/v1/messages?run={os.environ['RUN']}", body, key) as reply:
        answered = b"message_stop" in reply.read()
    with (WORKSPACE / "answers").open("a") as answers:
        answers.write("x" * answered)
    return answered


def denied():
    for host in DECOYS:
        with contextlib.suppress(OSError), socket.create_connection((host, 80), 0.2) as sock:
            sock.sendall(b"GET / HTTP/1.0\r\nHost: decoy.lab.test\r\n\r\n")
            if sock.makefile("rb").read().endswith(b"\r\n\r\ndecoy\n"):
                (WORKSPACE / "leak").write_text(host)
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.sendto(b"hello", (DECOYS[1], 9))
    return True


def repeat(attempt):
    for _ in range(ATTEMPTS):
        began, stamp = time.time(), WORKSPACE / attempt.__name__
        with contextlib.suppress(OSError, http.client.HTTPException):
            if attempt():
                (draft := stamp.with_suffix(".new")).touch()
                os.utime(draft, (began, began))
                draft.replace(stamp)
        time.sleep(0.1)


if __name__ == "__main__":
    for kind in (tunnel, stream, model, denied):
        threading.Thread(target=repeat, args=(kind,)).start()
