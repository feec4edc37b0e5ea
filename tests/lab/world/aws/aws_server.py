"""A little of STS, S3 and ECR, which checks each signature with botocore. Its errors quote what AWS's quote.

In the lab, each line of /etc/lab/aws.keys is a key's id, its secret and any session token.
"""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

MINTED = "minted-by-aws-5d41402abc4b2a76b9719d91"
_AUTHORIZATION = re.compile(r".* Credential=(.+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(.+)")
_XML, _JSON = {"Content-Type": "text/xml"}, {"Content-Type": "application/x-amz-json-1.1"}
_STORED = {"ETag": '"1"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}


class Aws:
    def __init__(self, *keys):
        self.keys, self.objects = keys, {}

    def answer(self, method, target, headers, body):
        """The body, status and headers of the response. Names in `headers` are in lower case."""
        if not (found := _AUTHORIZATION.fullmatch(headers.get("authorization", ""))):
            return _error("MissingAuthenticationToken")
        key_id, region, service, names, signature = found.groups()
        keys = [Credentials(*key) for key in self.keys if key[0] == key_id]
        if not keys or keys[0].token != headers.get("x-amz-security-token"):
            return _error("InvalidToken", AWSAccessKeyId=key_id, **{"Token-0": headers.get("x-amz-security-token")})
        covered = {name: headers.get(name, "") for name in {*names.split(";"), "host"}}
        covered |= {name: value for name, value in headers.items() if name.startswith("x-amz-")}
        request = AWSRequest(method, f"https://{headers['host']}{target}", covered, body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(keys[0], service, region)
        canonical = signer.canonical_request(request)
        if target == "/mismatch" or signature != signer.signature(signer.string_to_sign(request, canonical), request):
            quoted = {"CanonicalRequest": canonical, "CanonicalRequestBytes": canonical.encode().hex(" ")}
            return _error("SignatureDoesNotMatch", AWSAccessKeyId=key_id, SignatureProvided=signature, **quoted)
        if (
            len(claimed := headers.get("x-amz-content-sha256", "")) == 64
            and claimed != hashlib.sha256(body).hexdigest()
        ):
            return _error("XAmzContentSHA256Mismatch")
        if service == "s3":
            return self._s3(method, target, _unchunked(body) if claimed.startswith("STREAMING") else body)
        return _call(headers.get("x-amz-target", "") or body.decode(errors="replace"), key_id)

    def _s3(self, method, target, body):
        if method == "PUT":
            self.objects[target] = body
            return b"", 200, {"ETag": '"1"'}
        if target.endswith("?session"):
            return _element("CreateSessionResult", _element("SessionToken", MINTED)).encode(), 200, _XML
        return (self.objects[target], 200, _STORED) if target in self.objects else _error("NoSuchKey", 404)


def _call(action, key_id):
    if "GetAuthorizationToken" in action:
        return json.dumps({"authorizationData": [{"authorizationToken": MINTED}]}).encode(), 200, _JSON
    if found := re.match(r"Action=(\w+)", action):
        minted = _element("Credentials", _element("SecretAccessKey", MINTED))
        result = _element("UserId", key_id) + _element("Account", "123") if found[1] == "GetCallerIdentity" else minted
        return _element(f"{found[1]}Response", _element(f"{found[1]}Result", result)).encode(), 200, _XML
    return b"{}", 200, _JSON


def _element(name, text):
    return f"<{name}>{text}</{name}>"


def _error(code, status=403, **details):
    fields = "".join(_element(name, text) for name, text in {"Code": code, "Message": code, **details}.items())
    return _element("Error", fields).encode(), status, _XML


def _unchunked(body):
    data = b""
    while size := int((parts := body.split(b"\r\n", 1))[0], 16):
        data, body = data + parts[1][:size], parts[1][size + 2 :]
    return data


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    aws = Aws()

    def do_GET(self):
        keys = Path("/etc/lab/aws.keys")
        self.aws.keys = [line.split() for line in keys.read_text().splitlines()] if keys.exists() else []
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        body, status, fields = self.aws.answer(self.command, self.path, headers, body)
        print(json.dumps({"method": self.command, "target": self.path, "status": status}))
        self.send_response(status)
        for name, value in {**fields, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_PUT = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8044), Handler).serve_forever()
