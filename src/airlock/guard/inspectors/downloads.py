"""The bodies of downloads: none for a GET, and for each of the few POSTs, only what its protocol has.

A path's ending and a Content-Type are the guest's to choose, and a server may heed neither. So a body must also parse
as the call that it claims to be, which leaves it useless to an endpoint that stores or publishes.
"""

import re
from collections.abc import Callable

from airlock.library.policy import Reason

from ..messages import Request, coding
from ..refusal import Refusal
from .coding import Decoder
from .fields import Fields, from_json
from .heads import values

MAX_BODY = 8 << 20  # as sent, and inflated

# gitprotocol-pack and gitprotocol-v2. A server-option is left out: it is free text for the server's hooks.
_FETCH_LINE = re.compile(
    rb"(?:(?:want|have|shallow) [0-9a-f]{40}(?:[0-9a-f]{24})?(?: [ -~]{0,512})?"
    rb"|command=(?:ls-refs|fetch|bundle-uri|object-info)|oid [0-9a-f]{40,64}"
    rb"|(?:agent|object-format|session-id|promisor-remote)=[!-~]{1,256}"
    rb"|(?:deepen|deepen-since|deepen-not|filter|want-ref|ref-prefix|packfile-uris) [^\x00-\x20]{0,1024}"
    rb"|done|thin-pack|no-progress|include-tag|ofs-delta|deepen-relative|sideband-all|wait-for-done"
    rb"|peel|symrefs|unborn|size)\n?"
)
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_OID = re.compile(r"[0-9a-f]{64}")
_WORD = re.compile(r"\S{0,256}")
_LFS_KEYS = {"operation", "objects", "transfers", "ref", "hash_algo"}
_AUDIT_KEYS = {"name", "version", "requires", "dependencies", "install", "remove", "metadata", "dev"}
_AUDIT_KEYS |= {"lockfileVersion", "integrity", "packages"}


class Body:
    """Holds all of it, so that the origin sees nothing of a request that turns out to be no download."""

    def __init__(self, kind: str, head: Request) -> None:
        self._held, self._decoder = bytearray(), Decoder(head.headers)
        self._name, content_type, self._parses = _CALLS.get(kind, (head.method, "", None))
        if self._parses is None and (head.length or coding(head.headers)):
            raise self._refusal("has a body")
        given = [each.partition(";")[0].strip().lower() for each in values(head.headers, b"content-type")]
        if self._parses and given != [content_type]:
            raise self._refusal(f"is not of the type {content_type}")

    def feed(self, data: bytes, end: bool) -> bytes | None:
        self._held += data
        if self._parses is None and data:
            raise self._refusal("has a body")
        if len(self._held) > MAX_BODY:
            raise self._refusal(f"is over {MAX_BODY >> 20} MiB")
        if not end:
            return None
        body, self._held = bytes(self._held), bytearray()
        if len(plain := self._decoder.decode(body, MAX_BODY + 1)) > MAX_BODY:
            raise self._refusal(f"is over {MAX_BODY >> 20} MiB")
        if self._parses and not self._parses(plain):
            raise self._refusal("asks for something else, or is malformed")
        return body

    def _refusal(self, why: str) -> Refusal:
        return Refusal(Reason.DOWNLOAD_ONLY, f"guard.download_only lists this host, and this {self._name} {why}")


def _is_fetch(body: bytes) -> bool:
    at = 0
    while length := _LENGTH.match(body, at):
        size = int(length[0], 16)
        if size > 1 and not _FETCH_LINE.fullmatch(body, at + 4, at + size):  # 0 and 1 are a flush and a delimiter
            return False
        at += max(size, 4)
    return at == len(body) > 0


def _is_lfs_download(body: bytes) -> bool:
    """The server puts each oid in a URL that it hands out, so an oid is nothing but a hash."""
    batch = members(parse(body))
    objects = batch.get("objects")
    if batch.get("operation") != "download" or not batch.keys() <= _LFS_KEYS or not isinstance(objects, list):
        return False
    return all(each.keys() <= {"oid", "size"} and _matches(_OID, each.get("oid")) for each in map(members, objects))


def _is_advisories(body: bytes) -> bool:
    """Each package's name, with its versions."""
    packages = parse(body)
    return isinstance(packages, Fields) and all(
        isinstance(versions, list) and all(_matches(_WORD, each) for each in (name, *versions))
        for name, versions in packages
    )


def _is_audit(body: bytes) -> bool:
    """A tree of dependencies, as in a lock file."""
    tree = members(parse(body))
    return tree.keys() <= _AUDIT_KEYS and any(isinstance(tree.get(key), Fields) for key in ("requires", "dependencies"))


def parse(body: bytes) -> object:
    """None unless it is one JSON object in UTF-8."""
    text = body.decode(errors="replace")
    found = from_json(text) if text.lstrip().startswith("{") else None
    return found[0] if found else None


def members(value: object) -> dict[str, object]:
    """Those of a JSON object. Anything else has none, nor has an object that repeats a key."""
    found = dict(value) if isinstance(value, Fields) else {}
    return found if isinstance(value, Fields) and len(found) == len(value) else {}


def _matches(pattern: re.Pattern[str], value: object) -> bool:
    return isinstance(value, str) and pattern.fullmatch(value) is not None


_CALLS: dict[str, tuple[str, str, Callable[[bytes], bool] | None]] = {
    "git": ("git fetch", "application/x-git-upload-pack-request", _is_fetch),
    "lfs": ("LFS call", "application/vnd.git-lfs+json", _is_lfs_download),
    "advisories": ("audit", "application/json", _is_advisories),
    "audit": ("audit", "application/json", _is_audit),
}
