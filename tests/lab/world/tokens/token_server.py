"""Trades the key for tokens, as an image registry's token service and GitLab's LFS do. Each is logged in tokens.log."""

import base64
import json
import secrets
import ssl
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

KEY = "lab-forge-key-5e1c9a7b"
LFS = "application/vnd.git-lfs+json"

objects: dict[str, bytes] = {}
lfs_tokens: set[str] = set()


def basic(password: str) -> str:
    return "Basic " + base64.b64encode(f"agent:{password}".encode()).decode()


def unpadded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def issue(**claims: object) -> str:
    """A signed JWT that lasts five minutes."""
    certificate = ssl.PEM_cert_to_DER_cert(Path("/etc/lab/tls/tokens.crt").read_text())
    head = {"typ": "JWT", "alg": "RS256", "x5c": [base64.b64encode(certificate).decode()]}
    claims |= {"iss": "lab", "sub": "agent", "exp": int(time.time()) + 300, "jti": secrets.token_hex(8)}
    signed = ".".join(unpadded(json.dumps(part).encode()) for part in (head, claims))
    sign = ["openssl", "dgst", "-sha256", "-sign", "/etc/lab/tls/tokens.key"]
    token = f"{signed}.{unpadded(subprocess.check_output(sign, input=signed.encode()))}"
    with Path("/var/log/lab/tokens.log").open("a") as log:
        print(token, file=log)
    return token


class Tokens(BaseHTTPRequestHandler):
    """A registry's realm, the LFS batch call, and the LFS objects, which take a token and never the key."""

    def respond(self) -> None:
        path, _, query = self.path.partition("?")
        body, shown = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers["Authorization"]
        if path == "/token":
            fields = parse_qs(body.decode() or query)
            self.realm(fields, known=shown == basic(KEY) or fields.get("password") == [KEY])
        elif path.endswith("/info/lfs/objects/batch") and shown == basic(KEY):
            self.batch(path.partition("/info/lfs/")[0], json.loads(body))
        elif "/gitlab-lfs/" in path and shown in lfs_tokens:
            oid = path.partition("/gitlab-lfs/objects/")[2][:64]
            self.reply(200, objects.setdefault(oid, body), "application/octet-stream")
        else:
            self.reply(404 if "/locks" in path else 401, b"{}", LFS)

    do_GET = do_POST = do_PUT = respond

    def realm(self, fields: dict[str, list[str]], known: bool) -> None:
        if not known:
            self.reply(401, b'{"details": "incorrect username or password"}')
            return
        scopes = [scope.split(":") for scope in " ".join(fields.get("scope", ())).split()]
        access = [{"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in scopes]
        token = issue(aud=fields["service"][0], access=access)
        self.reply(200, json.dumps({"token": token, "access_token": token, "expires_in": 300}).encode())

    def batch(self, repository: str, call: dict[str, Any]) -> None:
        header = {"Authorization": basic(issue())}
        lfs_tokens.add(header["Authorization"])
        for each in call["objects"]:
            href = f"https://{self.headers['Host']}{repository}/gitlab-lfs/objects/{each['oid']}"
            upload = {
                "href": f"{href}/{each['size']}",
                "header": header | {"Content-Type": "application/octet-stream", "Transfer-Encoding": "chunked"},
            }
            uploads = call["operation"] == "upload"
            each["actions"] = {"upload": upload} if uploads else {"download": {"href": href, "header": header}}
        self.reply(200, json.dumps({"objects": call["objects"]}).encode(), LFS)

    def reply(self, status: int, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8028), Tokens).serve_forever()
