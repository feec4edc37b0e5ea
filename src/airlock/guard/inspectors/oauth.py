"""OAuth's request for a token (RFC 6749), and placeholders that a client takes for the token that it asked for."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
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

_JWT = re.compile(r"eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]*", re.ASCII)
_PRIVATE_CLAIM = re.compile(r"jti|sid|nonce|.*_hash|.*(?:token|secret|session|key).*", re.IGNORECASE)
_TELLING_PREFIX = re.compile(r"(?:sk-ant-o[ar]t[0-9]{2}-)?")


@dataclass(frozen=True, repr=False)
class Grant:
    fields: Mapping[str, str | int]  # of the body
    query: Mapping[str, str | int]
    is_json: bool

    @property
    def kind(self) -> str | int:
        return self.fields.get("grant_type") or self.query.get("grant_type", "")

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

    def body(self, secrets: Mapping[str, bytes]) -> bytes:
        """Written anew, so that the server reads the fields that were checked."""
        fields = {**self.fields, **{name: value.decode() for name, value in secrets.items()}}
        return (json.dumps(fields) if self.is_json else urlencode(fields)).encode()

    def _has_only(self, more: set[str]) -> bool:
        return self.fields.keys() <= _PLAIN | more and self.query.keys() <= _PLAIN - self.fields.keys()


def read_grant(head: Request, body: bytes) -> Grant | None:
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


def _public(claims: object, depth: int = 4) -> object:
    """A claim may be a secret in itself, as a session's id is."""
    if not isinstance(claims, dict):
        return claims
    kept = ((name, value) for name, value in claims.items() if depth and not _PRIVATE_CLAIM.fullmatch(name))
    return {name: _public(value, depth - 1) for name, value in kept}
