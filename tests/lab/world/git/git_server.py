"""Runs git-http-backend for nginx, which has checked the token. fcgiwrap would do, but it drops some large pushes."""

import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Backend(BaseHTTPRequestHandler):
    """One CGI call for each request."""

    def respond(self) -> None:
        """Pass on the request, and the reply."""
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        environment = {
            "GIT_PROJECT_ROOT": "/srv/git",
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": unquote(path),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        backend = ["/usr/bin/git", "http-backend"]
        reply = subprocess.run(backend, input=body, env=environment, stdout=subprocess.PIPE, check=False).stdout
        # The backend puts Status first, when there is one.
        status = reply.removeprefix(b"Status: ") if reply.startswith(b"Status: ") else b"200 OK\r\n" + reply
        self.wfile.write(b"HTTP/1.0 " + status)

    do_GET = do_POST = respond


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8001), Backend).serve_forever()
