"""What a message's headers say of its body."""

import re
from urllib.parse import unquote_plus

from ..messages import Headers, Request, header

# Frameworks take these for the request's real method or path, and some take an underscore for a hyphen.
OVERRIDE = re.compile(rb"x[-_](?:http[-_]method(?:[-_]override)?|method[-_]override|(?:original|rewrite)[-_]ur[il])")
OVERRIDE_PARAMETER = re.compile(r"[?&;]\s*(?:[_.]method|\$httpmethod)=", re.IGNORECASE)


def has_override(head: Request) -> bool:
    in_header = any(OVERRIDE.fullmatch(name) for name, _ in head.headers)
    return in_header or OVERRIDE_PARAMETER.search(unquote_plus(head.target)) is not None


def values(headers: Headers, name: bytes) -> list[str]:
    return [value.decode("latin-1").strip() for key, value in headers if key == name]


def size(headers: Headers) -> int:
    return sum([len(name) + len(value) for name, value in headers])


def coding(headers: Headers) -> bytes:
    """The body's Content-Encoding, if it has one."""
    named = header(headers, b"content-encoding").lower().split(b",")
    return b",".join([name for each in named if (name := each.strip()) not in (b"", b"identity")])


def is_grpc(headers: Headers) -> bool:
    return header(headers, b"content-type").startswith(b"application/grpc")


def content_type(head: Request) -> str:
    """Every Content-Type that was sent, since servers differ on which one counts."""
    return ",".join(values(head.headers, b"content-type")).lower()


def is_form(head: Request) -> bool:
    return "urlencoded" in content_type(head) or "multipart" in content_type(head)


def may_be_form(head: Request) -> bool:
    """Rack reads a body with no type as a form."""
    return is_form(head) or not content_type(head)
