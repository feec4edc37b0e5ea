"""Where AWS carries credentials, apart from a signature: a stranger's in a request, and new ones in an answer.

Dozens of calls hand out credentials, in four protocols, and AWS adds more. So no call is listed. An answer is refused
where it names a field that holds one, and the name comes before the value.
"""

import json
import re

from airlock.library.policy import SIGV4, Decision, Reason, model_apis
from airlock.protocol.control import Secret

from ..messages import Chunk, Request, Response, header
from ..patterns import substitutes
from ..refusal import Refusal
from .coding import Decoder
from .fields import from_form
from .heads import content_type, is_form, may_be_form
from .interface import unreadable
from .sigv4 import ALGORITHM, Signed

_KEY_HEADERS = b"x-amz-security-token x-amz-s3session-token x-amz-sso-bearer-token x-amzn-authorization".split()
_KEY_PARAMETERS = ("X-Amz-Credential", "X-Amz-Security-Token", "X-Amz-S3session-Token", "AWSAccessKeyId")
# Any letter of a name may be percent-encoded.
_SPELLINGS = ("".join(f"(?:{c}|%{ord(c.lower()):x}|%{ord(c.upper()):x})" for c in name) for name in _KEY_PARAMETERS)
_KEY_IN_FORM = re.compile(f"[&;](?:{'|'.join(_SPELLINGS)})=".encode(), re.IGNORECASE)
_ONLY_SIGNED = "only a request signed with $AWS_ACCESS_KEY_ID may present a key here"
_FIELDS = (
    b"secretaccesskey secretkey sessiontoken securitytoken privatekey dbpassword servicepassword"
    b" servicecredentialsecret token accesstoken authtoken authorizationtoken bearertoken idtoken refreshtoken"
    b" webidentitytoken workloadaccesstoken"
).split()
_IN_TEXT = re.compile(rb'"(?:%s)"\s{0,32}:\s{0,32}"[^"]|<(?:%s)>[^<]' % ((b"|".join(_FIELDS),) * 2))
# A short text begins with 0x60 plus its length. For `token` that is an e, as in `UpdateToken`, so it is left out.
_IN_CBOR = re.compile(b"|".join(b"%c%s" % (0x60 + len(name), name) for name in _FIELDS if name != b"token"))
_LONGEST_MATCH = 128
_SHORT_ANSWER = 65536
_MAX_INFLATED = 16 << 20  # of a form. CloudWatch's SDKs compress theirs, and it takes 1 MB.


def refuse_other_keys(head: Request, signed: Signed | None) -> None:
    """A form can hold a key and a signature of its own, and S3 takes no other in a multipart one."""
    if any(name.replace(b"_", b"-") in _KEY_HEADERS for name, _ in head.headers):
        detail = "It has a session token. Unset AWS_SESSION_TOKEN: Guard adds the sandbox's own."
    elif from_form(head.query).has(*_KEY_PARAMETERS):
        detail = "It is for a presigned URL. Have the SDK make the call itself."
    elif head.method == "POST" and "multipart/form-data" in content_type(head):
        detail = "It is a multipart form, which can hold a POST policy. Upload with PUT."
    elif not signed and (is_form(head) or (head.method == "POST" and may_be_form(head))):
        detail = "It is a form that is not signed, and so can hold a key."
    else:
        return
    raise Refusal(Reason.FOREIGN_KEY, _ONLY_SIGNED, detail)


class Body:
    """Holds a signed request's body if the head gives no hash for it, or if it is a form: that can name a key."""

    def __init__(self, head: Request, signed: Signed | None) -> None:
        self._is_form, self._decoder = is_form(head), Decoder(head.headers)
        self._holds = signed is not None and (self._is_form or not signed.payload)
        self._held, self._last = bytearray(), Chunk(b"")

    def feed(self, chunk: Chunk) -> None:
        self._last = chunk
        if self._holds and (self._held or not chunk.end):
            self._held += chunk.data
            chunk.become(bytes(self._held) if chunk.end else None)
        if chunk.end:
            self._held, self._holds = bytearray(), False  # what follows is a WebSocket's
            if self._is_form and _KEY_IN_FORM.search(b"&" + self._inflated(chunk.data)):
                raise Refusal(Reason.FOREIGN_KEY, _ONLY_SIGNED, "Its form names another key.")

    def _inflated(self, form: bytes) -> bytes:
        plain = self._decoder.decode(form, _MAX_INFLATED)
        if self._decoder.coding and len(plain) == _MAX_INFLATED:
            raise unreadable(f"the form inflates to {_MAX_INFLATED >> 20} MiB or more")
        return plain

    @property
    def whole(self) -> bytes | None:
        """None if more is to come. A stage above may still change it as it departs."""
        return self._last.data if self._last.end else None


def echoes(signature: bytes, secret: Secret, status: int) -> dict[bytes, bytes]:
    """What an answer may quote beside the keys. S3's errors also spell out what was signed, byte by byte."""
    found = substitutes(signature, b"0" * len(signature))
    if status >= 300 and (token := secret.session_token.strip().encode()):  # a pattern with spaces delays a stream
        found[token.hex(" ").encode()] = secret.placeholder.encode().hex(" ").encode()
    return found


def error(head: Request, code: str, message: str) -> tuple[str, bytes] | None:
    """The type and body of a refusal, as the SDK that signed this request will show it. None if none did."""
    if not (authorization := header(head.headers, b"authorization")).startswith(ALGORITHM):
        return None
    import html  # its table of entities is large, and most sandboxes sign nothing

    element = f"<Error><Code>{code}</Code><Message>{html.escape(message, quote=False)}</Message></Error>"
    if b"/s3/aws4_request" in authorization:
        return "text/xml", element.encode(errors="replace")
    if is_form(head):
        return "text/xml", f"<ErrorResponse>{element}</ErrorResponse>".encode(errors="replace")
    return "application/json", json.dumps({"__type": code, "message": message}).encode()


def is_object(route: Decision, asked: Request, head: Response) -> bool:
    """Whether it is a download whose length and checksum an SDK will test, so that it must arrive as it is stored.

    Its coding can hide no echo that matters: the secret key is never sent, and the rest is of no use without it.
    """
    only_signs = {credential.type for credential in route.credentials} == {SIGV4}
    return only_signs and asked.method == "GET" and _is_stored(head) and not (route.model or route.mcp)


def _is_stored(head: Response) -> bool:
    return bool(header(head.headers, b"etag") and header(head.headers, b"last-modified"))


class Answer:
    """Searches a response for credentials. A short one is held until it is whole, so that the guest hears why not."""

    def __init__(self, head: Response, host: str, model: bool) -> None:
        # What somebody stored, and what a model wrote, may have any field. The guest's scope is no sign of either:
        # a call that needs no signature takes any.
        is_bedrock = host.startswith("bedrock-runtime") and model_apis.is_provider(host)  # and no bucket of that name
        self._exempt = _is_stored(head) or model or is_bedrock
        self._pattern = _IN_CBOR if b"cbor" in header(head.headers, b"content-type").lower() else _IN_TEXT
        self._held = b"" if head.length and head.length <= _SHORT_ANSWER else None
        self._tail = b""

    def feed(self, chunk: Chunk) -> tuple[Chunk, ...]:
        if self._exempt:
            return (chunk,)
        text = self._tail + chunk.data.lower()
        if self._pattern.search(text):
            cure = "The owner can make the call on the host, and bind its result as a credential with from_command."
            raise Refusal(Reason.CREDENTIAL_WITHHELD, "AWS carried out the call, and answered with a credential", cure)
        self._tail = text[-_LONGEST_MATCH:]
        if self._held is not None:
            self._held += chunk.data
            if not chunk.end and len(self._held) <= _SHORT_ANSWER:  # it may be inflating
                return ()
            chunk.data, self._held = self._held, None
        return (chunk,) if chunk.data or chunk.end else ()
