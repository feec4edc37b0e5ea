"""AWS Signature Version 4: reading a request that a client signed, and signing it again with another key.

Of the client's signature only the key's id, the region, the service and the names of the signed headers are kept. The
new one always covers the method, the host, the target and every x-amz header, so it serves for no other request.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, quote_from_bytes, unquote_to_bytes

from airlock.library.policy import Reason
from airlock.protocol.control import Secret

from ..messages import Headers, Request, header, without
from ..refusal import Refusal

ALGORITHM = b"AWS4-HMAC-SHA256"
_PAYLOAD = b"x-amz-content-sha256"
_AUTHORIZATION = re.compile(
    ALGORITHM + rb" +Credential=(?P<id>[^/\s,]+)/\d{8}/(?P<region>[\w-]{1,64})/(?P<service>[\w.-]{1,64})/aws4_request"
    rb", *SignedHeaders=(?P<names>[^\s,]+), *Signature=[0-9a-f]{64}"
)
_HASH = re.compile(rb"[0-9a-f]{64}")
_UNSIGNED = (b"UNSIGNED-PAYLOAD", b"STREAMING-UNSIGNED-PAYLOAD-TRAILER")
_S3 = (b"s3", b"s3express", b"s3-object-lambda", b"s3-outposts")


@dataclass(frozen=True, repr=False)
class Signed:
    """What a client's signature says of its request."""

    key_id: str
    region: bytes
    service: bytes
    names: frozenset[bytes]  # of the headers that it covers
    payload: bytes  # the body's hash, or a word for a body that is not signed; empty if the head has neither

    @property
    def for_s3(self) -> bool:
        return self.service in _S3


def read(head: Request) -> Signed | None:
    """None if the request is not signed. Refuses one that cannot be signed again."""
    if ALGORITHM not in (authorization := header(head.headers, b"authorization")):
        return None
    if not (found := _AUTHORIZATION.fullmatch(authorization)):
        raise Refusal(Reason.BAD_REQUEST, detail="Send one Authorization header, in the form that AWS's SDKs write.")
    payload = header(head.headers, _PAYLOAD)
    if payload and payload not in _UNSIGNED and not _HASH.fullmatch(payload):
        cure = "Turn chunked encoding or payload signing off in the SDK."
        detail = f"Guard cannot sign a body chunk by chunk: send its SHA-256, or UNSIGNED-PAYLOAD. {cure}"
        raise Refusal(Reason.BAD_REQUEST, "x-amz-content-sha256", detail)
    names = frozenset(found["names"].lower().split(b";"))
    return Signed(found["id"].decode("latin-1"), found["region"], found["service"], names, payload)


def secret_for(head: Request, bound: Iterable[Secret | None]) -> Secret:
    """The one whose id has replaced the placeholder."""
    signed = read(head)
    for secret in filter(None, bound):
        if signed and secret.value.strip() == signed.key_id and secret.signing_key.strip():
            return secret
    raise Refusal(Reason.SECRET_MISSING, detail="The operator must give the credential a secret access key.")


def sign(head: Request, signed: Signed, secret: Secret, body: bytes | None) -> bytes:
    """Writes the signature into `head`, and returns it.

    If all of the `body` is there, its hash counts and not the client's, since it may have been changed on its way.
    """
    moment, token = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ").encode(), secret.session_token.strip().encode()
    payload = signed.payload if body is None or signed.payload in _UNSIGNED else _sha256(body)
    added = {b"x-amz-date": moment, b"x-amz-security-token": token}
    added[_PAYLOAD] = payload if signed.payload or signed.for_s3 else b""
    headers = (*without(head.headers, b"authorization", b"date", *added), *(pair for pair in added.items() if pair[1]))

    covered = _covered(headers, signed.names) | {b"host": head.authority.encode()}
    names, lines = b";".join(sorted(covered)), b"".join(b"%s:%s\n" % pair for pair in sorted(covered.items()))
    canonical = head.method.encode(), _path(head.path, signed.for_s3), _query(head.query), lines, names, payload
    scope = moment[:8], signed.region, signed.service, b"aws4_request"
    text = b"\n".join((ALGORITHM, moment, b"/".join(scope), _sha256(b"\n".join(canonical))))

    digest = b"AWS4" + secret.signing_key.strip().encode()
    for part in (*scope, text):  # each digest is the key for the next
        digest = hmac.digest(digest, part, "sha256")
    signature, credential = digest.hex().encode(), b"/".join((secret.value.strip().encode(), *scope))
    authorization = b"%s Credential=%s, SignedHeaders=%s, Signature=%s" % (ALGORITHM, credential, names, signature)
    head.headers = (*headers, (b"authorization", authorization))
    return signature


def _covered(headers: Headers, names: frozenset[bytes]) -> dict[bytes, bytes]:
    """The client knows which headers its service leaves alone. Content-Length is not among these: Guard writes it."""
    tidy = tuple((name, b" ".join(value.split())) for name, value in headers)
    return {name: header(tidy, name) for name, _ in tidy if name in names or name.startswith(b"x-amz-")}


def _path(path: str, for_s3: bool) -> bytes:
    """S3 takes it as it was sent. Other services drop its empty and dot segments, and encode it a second time."""
    if for_s3:
        return path.encode("latin-1")
    segments: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    end = "/" if segments and path.endswith("/") else ""
    return quote("/" + "/".join(segments) + end, encoding="latin-1").encode()


def _query(query: str) -> bytes:
    pairs = (pair.partition(b"=")[::2] for pair in query.encode("latin-1").replace(b"+", b" ").split(b"&") if pair)
    encoded = sorted([quote_from_bytes(unquote_to_bytes(part), safe="") for part in pair] for pair in pairs)
    return "&".join(map("=".join, encoded)).encode()


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
