"""OAuth's request for a token (RFC 6749), and placeholders that a client takes for the token that it asked for."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from ..messages import Request
from .fields import Fields, from_form, from_json
from .heads import coding, content_type

MAX_GRANT = 1 << 16

SECRETS = ("client_secret", "password", "refresh_token")
# Fields that prove nobody's identity. Any other could: a code, an assertion, another token.
_PLAIN = {
    *("grant_type", "client_id", "username", "scope", "audience", "resource", "service"),
    *("access_type", "client_info", "expires_in", "refresh_reason"),
}
_OF_A_LOGIN = {"code", "code_verifier", "redirect_uri", "state"}
_PROOFS = {"client_credentials": "", "password": "password", "refresh_token": "refresh_token"}

# With these a guest could choose how the provider reads a grant, or ask for an answer that Guard cannot.
_OF_FORM = re.compile(rb"accept|accept-charset|content-type|prefer|range|if-.*")

_JWT = re.compile(r"eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]*", re.ASCII)
_PRIVATE_CLAIM = re.compile(r"jti|sid|nonce|.*_hash|.*(?:token|secret|session|key).*", re.IGNORECASE)
_TELLING_PREFIX = re.compile(r"(?:sk-ant-o[ar]t[0-9]{2}-)?")


@dataclass(frozen=True, repr=False)
class Grant:
    fields: Mapping[str, str | int]  # of the body
    query: Mapping[str, str | int]
    is_json: bool
    is_shared: bool = False  # other sandboxes depend on its outcome

    @property
    def kind(self) -> str | int:
        return self.fields.get("grant_type") or self.query.get("grant_type", "")

    @property
    def client(self) -> str:
        return str(self.fields.get("client_id", ""))

    @property
    def secrets(self) -> dict[str, bytes]:
        return {name: str(self.fields[name]).encode(errors="replace") for name in SECRETS if self.fields.get(name)}

    @property
    def rests_on_secrets(self) -> bool:
        """Whether nothing but `secrets`, and the key in its head, could say whose token it asks for."""
        proof = _PROOFS.get(str(self.kind))
        return proof is not None and self._has_only({*SECRETS}) and (not proof or proof in self.secrets)

    @property
    def redeems_a_code(self) -> bool:
        return self.kind == "authorization_code" and self._has_only(_OF_A_LOGIN)

    def holding(self, secrets: Mapping[str, bytes]) -> "Grant":
        return replace(self, fields={**self.fields, **{name: value.decode() for name, value in secrets.items()}})

    def as_refresh(self, token: str, client: str) -> "Grant":
        """With nothing left that a guest chose. With no scope, the tokens keep the one that they have."""
        fields = {"grant_type": "refresh_token", "refresh_token": token, "client_id": client or self.client}
        return Grant({name: value for name, value in fields.items() if value}, {}, self.is_json, is_shared=True)

    def write(self, head: Request) -> bytes:
        """The body, written anew so that the server reads the fields that were checked. `head` is made to fit it."""
        body = (json.dumps(self.fields) if self.is_json else urlencode(self.fields)).encode()
        head.length = len(body)
        if self.is_shared:
            kind = b"application/json" if self.is_json else b"application/x-www-form-urlencoded"
            rest = [(name, value) for name, value in head.headers if not _OF_FORM.fullmatch(name)]
            head.target, head.headers = head.path, (*rest, (b"content-type", kind), (b"accept", b"application/json"))
        return body

    def _has_only(self, more: set[str]) -> bool:
        return self.fields.keys() <= _PLAIN | more and self.query.keys() <= _PLAIN - self.fields.keys()


class Call:
    """A POST to a token service's path. Its body is held until it is whole, or too long for a grant."""

    def __init__(self, head: Request) -> None:
        self._head, self._held = head, bytearray()
        self.grant: Grant | None = None
        self.may_be_grant = self.is_empty = False

    def feed(self, data: bytes, end: bool) -> bytes | None:
        self._held += data
        if not end and len(self._held) <= MAX_GRANT:
            return None
        body, head = bytes(self._held), self._head
        self.grant = _read_grant(head, body) if end else None
        self.may_be_grant = bool(self.grant or not end or coding(head.headers) or b"grant_type" in body)
        self.is_empty = not (body or head.query)
        return body


def _read_grant(head: Request, body: bytes) -> Grant | None:
    """None if it is some other call. One that repeats a field, or nests one, is a grant of no known kind."""
    is_json, text = "json" in content_type(head), body.decode(errors="replace")
    fields = ((from_json(text) or [None])[0] if is_json else from_form(text)) if text else Fields()
    query = from_form(head.query) if head.query else Fields()
    if coding(head.headers) or not isinstance(fields, Fields) or not Fields(fields + query).has("grant_type"):
        return None
    simple = [{name: value for name, value in part if isinstance(value, str | int)} for part in (fields, query)]
    is_sound = list(map(len, simple)) == [len(fields), len(query)]
    return Grant(simple[0], simple[1], is_json) if is_sound else Grant({}, {}, is_json)


def shaped(token: str, placeholder: str) -> str:
    """The placeholder, after as much of the token as clients read: a vendor's prefix, or a JWT's claims."""
    if (claims := _claims(token)) is None:
        return f"{_TELLING_PREFIX.findall(token)[0]}{placeholder}"
    parts = ({"alg": "none", "typ": "JWT"}, _public(claims))
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode() for part in parts]
    return ".".join([*encoded, placeholder])


def _claims(token: str) -> object:
    try:
        return json.loads(base64.urlsafe_b64decode(jwt[1] + "==")) if (jwt := _JWT.fullmatch(token)) else None
    except (ValueError, RecursionError):
        return None


def _public(claims: object, depth: int = 6) -> object:
    """A claim may be a secret in itself, as a session's id is."""
    if isinstance(claims, list):
        return [_public(each, depth - 1) for each in claims if depth]
    if not isinstance(claims, dict):
        return claims
    kept = ((name, value) for name, value in claims.items() if depth and not _PRIVATE_CLAIM.fullmatch(name))
    return {name: _public(value, depth - 1) for name, value in kept}
