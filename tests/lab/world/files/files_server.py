"""The dynamic pages of files.lab.test, behind nginx, and on port 2525 a protocol whose server speaks first."""

import contextlib
import hashlib
import itertools
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Pages(BaseHTTPRequestHandler):
    """/echo, and /stream?every=SECONDS&count=LINES."""

    def respond(self) -> None:
        """Serve any method alike."""
        url = urlsplit(self.path)
        if url.path == "/stream":
            options = dict(parse_qsl(url.query))
            self._stream(float(options.get("every", 0.1)), int(options["count"]) if "count" in options else None)
        else:
            self._echo()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def _echo(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        page = "".join(f"{name}: {value}\n" for name, value in self.headers.items()).encode("latin-1")
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(page)))
        self.send_header("X-Request", f"{self.command} {self.path}")
        self.send_header("X-Body-SHA256", hashlib.sha256(body).hexdigest())
        self.end_headers()
        self.wfile.write(page)

    def _stream(self, every: float, count: int | None) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for number in itertools.islice(itertools.count(), count):
                time.sleep(every if number else 0)
                self.wfile.write(b"%d\n" % number)


class Greeter(socketserver.StreamRequestHandler):
    """Greets, then repeats each line."""

    def handle(self) -> None:
        """Serve one client."""
        self.wfile.write(b"220 files.lab.test ready\r\n")
        for line in self.rfile:
            self.wfile.write(line)


if __name__ == "__main__":
    socketserver.TCPServer.allow_reuse_address = True
    socketserver.TCPServer.request_queue_size = 1024
    greeter = socketserver.ThreadingTCPServer(("203.0.113.10", 2525), Greeter)
    threading.Thread(target=greeter.serve_forever, daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", 8000), Pages).serve_forever()
