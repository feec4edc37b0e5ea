"""Which requests are downloads, going by their method and target. Guard's `Downloads` stage checks the rest."""

from __future__ import annotations

from urllib.parse import unquote

from ..schema import paths

# The only POSTs: each asks what there is to fetch. By how its path ends.
_CALLS = {
    "/git-upload-pack": "git",
    "/info/lfs/objects/batch": "lfs",
    "/-/npm/v1/security/advisories/bulk": "advisories",
    "/-/npm/v1/security/audits": "audit",
    "/-/npm/v1/security/audits/quick": "audit",
}


def download_kind(method: str, target: str) -> str:
    """`read`, a kind of call, or nothing."""
    path, _, query = target.partition("?")
    if method in ("GET", "HEAD"):
        return "" if "service=git-receive-pack" in unquote(query).lower() else "read"
    if method != "POST" or query or paths.is_ambiguous(path) or not set(unquote(path)).isdisjoint(";?#%\\"):
        return ""  # some server would end the path sooner
    return next((kind for end, kind in _CALLS.items() if path.endswith(end)), "")
