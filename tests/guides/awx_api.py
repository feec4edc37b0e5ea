"""Serves the stand-in for AWX's API of tests/packaging/awxkit_import.py on a lab host's loopback, until its input ends.

awx_api.py PORT TOKEN
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from awxkit_import import ROOT, StandIn

API = StandIn()
API.save("organization", {"name": "Default"})
API.save("credential_type", {"name": "Machine", "kind": "ssh"})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/api/":
            status, answer = 200, {"available_versions": {"v2": ROOT}}
        elif self.path == ROOT or self.headers.get("Authorization") == f"Bearer {sys.argv[2]}":
            status, answer = API.answer(self.command, self.path, content)
        else:
            status, answer = 401, {}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Allow", "GET, POST")
        self.end_headers()
        self.wfile.write(b"" if status == 204 else json.dumps(answer).encode())

    do_GET = do_OPTIONS = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
