"""The bodies of downloads: none for a GET, and for each of the few POSTs, only what its protocol has.

A path's ending and a Content-Type are the guest's to choose, and a server may heed neither. So a body must also parse
as the call that it claims to be, which leaves it useless to an endpoint that stores or publishes.
"""

import re
from collections.abc import Callable
from typing import Any

from airlock.library.policy import Reason

from ..messages import Request
from ..refusal import Refusal
from .coding import Decoder
from .fields import Fields, from_json
from .heads import coding, values

MAX_BODY = 8 << 20  # as sent, and inflated
MAX_PARTS = 200_000  # JSON's keys, values and escapes, or git's packets: they cost more than their bytes suggest

# Any other header is dropped, since some service takes it for a credential. `Credentials` has judged a cookie.
NEEDED_HEADERS = {
    *b"accept accept-encoding accept-language content-encoding content-type cookie git-protocol user-agent".split(),
    *b"cache-control if-match if-modified-since if-none-match if-range if-unmodified-since pragma range".split(),
    b"x-github-api-version",
}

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

# The shape of a JSON value is a pattern for a string, a range for a number, `bool`, [the shape of each item],
# {a key: its shape}, or (the pattern of every key, the shape of every value). Any value may be null or left out.
_WORD = re.compile(r"[\w.+-]{0,64}")
_NAME = re.compile(r"[\w@/.~!*'()+ -]{0,214}")  # a package's, or the folder of a workspace's member
_VERSION = re.compile(r"[ -~]{0,512}")  # or a range, or a URL
_LFS_BATCH = {
    "operation": re.compile("download"),
    "objects": [{"oid": re.compile(r"[0-9a-f]{64}"), "size": range(1 << 63)}],  # the server puts an oid in a URL
    "transfers": [_WORD],
    "ref": {"name": re.compile(r"[^\x00-\x20]{0,1024}")},
    "hash_algo": _WORD,
}
_ADVISORIES = (_NAME, [re.compile(r"[!-~]{0,256}")])
_PACKAGE: dict[str, object] = {
    **dict.fromkeys(("version", "resolved", "from"), _VERSION),
    **dict.fromkeys(("dev", "optional", "devOptional", "peer", "bundled", "extraneous"), bool),
    "integrity": re.compile(r"(?:(?:md5|sha[0-9]{1,3})-[A-Za-z0-9+/=]{1,128} ?){0,4}"),
    "requires": (_NAME, _VERSION),
}
_PACKAGE["dependencies"] = (_NAME, _PACKAGE)
_AUDIT = _PACKAGE | {
    "name": _NAME,
    "lockfileVersion": range(10),
    "install": [_VERSION],
    "remove": [_VERSION],
    "metadata": dict.fromkeys(("node_version", "npm_version", "platform", "arch", "node_env"), _WORD),
}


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
            raise self._refusal(f"asks for something else, is malformed, or has over {MAX_PARTS:,} parts")
        return body

    def _refusal(self, why: str) -> Refusal:
        return Refusal(Reason.DOWNLOAD_ONLY, f"guard.download_only lists this host, and this {self._name} {why}")


def _is_fetch(body: bytes) -> bool:
    at = 0
    for _ in range(MAX_PARTS):
        if not (length := _LENGTH.match(body, at)):
            break
        size = int(length[0], 16)
        if size > 1 and not _FETCH_LINE.fullmatch(body, at + 4, at + size):  # 0 and 1 are a flush and a delimiter
            return False
        at += max(size, 4)
    return at == len(body) > 0


def _is_lfs_download(body: bytes) -> bool:
    batch = parse(body)
    return bool(members(batch).get("operation")) and _fits(batch, _LFS_BATCH)


def is_lfs_call(body: bytes) -> bool:
    """For a download or an upload. It has no actions of its own, which a server could repeat in its answer."""
    return (batch := parse(body)) is not None and _fits(batch, _LFS_BATCH | {"operation": _WORD})


def _is_advisories(body: bytes) -> bool:
    """Each package's name, with its versions."""
    packages = parse(body)
    return packages is not None and _fits(packages, _ADVISORIES)


def _is_audit(body: bytes) -> bool:
    """A tree of dependencies, as in a lock file."""
    tree = parse(body)
    return not members(tree).keys().isdisjoint(("requires", "dependencies")) and _fits(tree, _AUDIT)


def _fits(document: object, whole: object) -> bool:
    unchecked: list[tuple[object, Any]] = [(document, whole)]
    while unchecked:
        match unchecked.pop():
            case (None, shape) if shape is not None:
                pass
            case (str(text), re.Pattern() as pattern) if pattern.fullmatch(text):
                pass
            case (int(number), range() as span) if number in span:
                pass
            case (bool(), shape) if shape is bool:
                pass
            case (list(items), list([shape])):
                unchecked += [(item, shape) for item in items]
            case (Fields() as fields, dict(shapes)):
                unchecked += [(value, shapes.get(key)) for key, value in fields]
            case (Fields() as fields, tuple((keys, shape))):
                unchecked += [pair for key, value in fields for pair in ((key, keys), (value, shape))]
            case _:
                return False
    return True


def parse(body: bytes, most_parts: int = MAX_PARTS) -> object:
    """None unless it is one JSON object in UTF-8. Its parts are counted first, and those inside strings count too."""
    if not body.lstrip().startswith(b"{") or sum(map(body.count, b"{[,:&%")) > most_parts:
        return None
    found = from_json(body.decode(errors="replace"))
    return found[0] if found else None


def members(value: object) -> dict[str, object]:
    """Those of a JSON object. Anything else has none, nor has an object that repeats a key."""
    found = dict(value) if isinstance(value, Fields) else {}
    return found if isinstance(value, Fields) and len(found) == len(value) else {}


_CALLS: dict[str, tuple[str, str, Callable[[bytes], bool] | None]] = {
    "git": ("git fetch", "application/x-git-upload-pack-request", _is_fetch),
    "lfs": ("LFS call", "application/vnd.git-lfs+json", _is_lfs_download),
    "advisories": ("audit", "application/json", _is_advisories),
    "audit": ("audit", "application/json", _is_audit),
}
