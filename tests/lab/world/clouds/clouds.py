"""The world's model as Bedrock and Vertex AI offer it. The prompt steers it, as the head of model/model.py describes.

    clouds.py PORT KEYFILE LOGFILE

KEYFILE is read afresh for each request, and has an account on each line:

    aws KEY_ID SECRET [SESSION_TOKEN]   Bedrock takes requests that botocore would have signed alike
    bedrock TOKEN                       or that carry this bearer token
    google PROJECT PASSWORD             POST /SECONDS at tokens.clouds.test trades the password for a token, which
                                        Vertex takes for that project until it expires
"""

import base64
import hashlib
import json
import re
import secrets
import struct
import sys
import time
import zlib
from datetime import UTC, datetime
from http.server import ThreadingHTTPServer
from pathlib import Path

import model
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from model_dialects import READ, count_tokens, messages
from model_tools import offered

BEDROCK = re.compile(r"/model/[^/]+/(invoke|invoke-with-response-stream|count-tokens)")
VERTEX = re.compile(r"/v1/projects/([^/]+)/locations/([^/]+)/publishers/anthropic/models/([^/]+):(streamR|r)awPredict")
SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")
TOKENS = {}  # the project of each, and when it expires


def accounts(kind):
    return [words[1:] for line in Path(sys.argv[2]).read_text().splitlines() if (words := line.split())[:1] == [kind]]


def event_message(event):
    names = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(it)) + it for name, it in names.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abcd"}).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Handler(model.Handler):
    def do_POST(self):
        body, host = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers["Host"]
        if host == "tokens.clouds.test":
            self.issue(body.decode().strip())
            return
        request, path, is_aws = model.parsed(body) or {}, self.path.partition("?")[0], host.startswith("bedrock")
        call = (BEDROCK if is_aws else VERTEX).fullmatch(path) if self.command == "POST" else None
        key = call and (self.aws_key(body, host) if is_aws else self.google_key(host, call[1], call[2]))
        self.record(key=key, accepted=bool(key), tools=sorted(set(offered(request))))
        if not call:
            self.send(404, {"message": "no such operation"})
        elif not key:
            self.send(403 if is_aws else 401, {"message": "the signature or the token is not valid"})
        elif "count-tokens" in path:
            self.send(200, {"inputTokens": READ} if is_aws else count_tokens(None)[0])
        elif request.get("anthropic_version") != ("bedrock-2023-05-31" if is_aws else "vertex-2023-10-16"):
            self.send(400, {"message": "anthropic_version is not this cloud's"})
        elif path.endswith("-stream"):
            self.event_stream(request, key)
        else:
            self.reply(messages, request, key)

    do_GET = do_POST

    def issue(self, password):
        if project := next((project for project, known in accounts("google") if known == password), None):
            token = f"ya29.{secrets.token_urlsafe(48)}"
            TOKENS[token] = project, time.time() + int(self.path[1:])
            self.record(issued=token)
            self.send(200, token)
        else:
            self.send(401, {"message": "no such account"})

    def google_key(self, host, project, region):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        owner, expires = TOKENS.get(token, ("", 0))
        is_here = host == ("" if region == "global" else f"{region}-") + "aiplatform.googleapis.com"
        return token if is_here and owner == project and time.time() < expires else None

    def aws_key(self, body, host):
        given = self.headers.get("Authorization", "")
        if [token := given.removeprefix("Bearer ")] in accounts("bedrock"):
            return token
        signed = SIGNED.fullmatch(given)
        account = signed and next((each for each in accounts("aws") if each[0] == signed[1]), None)
        if not account or self.headers.get_all("X-Amz-Security-Token", []) != account[2:]:
            return None
        names, stamp, digest = signed[3].split(";"), self.headers["X-Amz-Date"], hashlib.sha256(body).hexdigest()
        age = datetime.now(UTC) - datetime.strptime(stamp, "%Y%m%dT%H%M%S%z")
        needed = {"host", *(name.lower() for name in self.headers if name.lower().startswith("x-amz-"))}
        is_whole = needed <= {*names} and self.headers.get("X-Amz-Content-Sha256", digest) == digest
        if abs(age.total_seconds()) > 300 or not is_whole:
            return None
        request = AWSRequest("POST", f"https://{host}{self.path}", {name: self.headers[name] for name in names}, body)
        request.context["timestamp"] = stamp
        signer = SigV4Auth(Credentials(*account), "bedrock", host.split(".")[1])
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        return account[0] if (signer.credential_scope(request), expected) == (signed[2], signed[4]) else None

    def event_stream(self, request, key):
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.amazon.eventstream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for message in map(event_message, messages(model.answer(request, key))[1]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(message), message))
        self.wfile.write(b"0\r\n\r\n")


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
