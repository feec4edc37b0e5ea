"""Path rules as people write them: their one spelling, their flaws, and paths that lie under them."""

from __future__ import annotations

from urllib.parse import quote

from ..._profile.node import quoted
from .paths import is_ambiguous, matches

_FRESH = "x7q"  # what a `*` stands for in an example


def parse_rule(text: str) -> str:
    """A rule in its one spelling. The verifier reports those that can never match."""
    if not text or len(text) > 1024 or not text.isprintable():
        raise ValueError("a path has 1 to 1,024 printable characters")
    if "%2a" in text.lower():
        raise ValueError(f"{quoted(text)}: a rule cannot name a literal `*`; write a plain one, which matches it too")
    if "**" in text:
        raise ValueError(
            f"{quoted(text)}: `*` matches within one segment, and a rule covers all below it; write one `*`"
        )
    return text.rstrip("/") or "/"


def flaw(rule: str) -> str:
    """Why no request can match this rule, or nothing."""
    if not rule.startswith("/"):
        return "a path starts with /"
    if "?" in rule or "#" in rule:
        return "a query or fragment is not part of the path"
    if "//" in rule or is_ambiguous(example(rule)):
        return "requests with empty segments, dot segments or broken encoding are refused"
    return ""


def example(rule: str) -> str:
    """The most general path under a rule: another rule that matches it matches all that this one does."""
    return quote(rule.replace("*", _FRESH), safe="/%:@!$&'()+,;=?#")


def rule_of(path: str) -> str:
    """The reverse of `example`."""
    return path.replace(_FRESH, "*")


def common_example(first: str, second: str) -> str | None:
    """A path under both rules, if there is one."""
    longer, shorter = sorted((first.rstrip("/").split("/"), second.rstrip("/").split("/")), key=len, reverse=True)
    merged = [_common_segment(one, other) for one, other in zip(longer, shorter, strict=False)]
    path = example("/".join(merged + longer[len(shorter) :]) or "/")
    return path if matches(first, path) and matches(second, path) else None


def _common_segment(one: str, other: str) -> str:
    if "*" not in one or "*" not in other:
        return other if "*" in one else one
    left, right = one.split("*"), other.split("*")
    return "*".join([max(left[0], right[0], key=len), *left[1:-1], *right[1:-1], max(left[-1], right[-1], key=len)])
