"""Path rules. A request is forwarded as it came, so it must lie under the rule however a server reads it.

Servers differ in how often they decode, in what ends a segment, and in which segments they drop. So a path that
climbs under any reading is refused whole, and within the rule's own segments a `*` never stands for a delimiter.

A stray byte is one that is no text in UTF-8, as in `caf%E9` or in `50%25ab` decoded twice. Some servers keep it and
some drop it, so both readings count.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from urllib.parse import unquote

_MAX_DECODINGS = 3

# What some server takes for the end of a segment; a `%` left after one decoding may hide any of them.
_DELIMITER = re.compile("([/\\\\;?#%\uff0f\uff3c])")
_STRAYS = "\x10-\x1f\udc80-\udcff"
_STRAY, _LASTING = re.compile(f"[{_STRAYS}]"), re.compile(f"[^. {_STRAYS}]")
_OVERLONG = "[\udcc0\udcc1]|[\udce0\udcf0\udcf8\udcfc][\udc80-\udc8f]"  # how UTF-8's forbidden long forms begin
_UNSAFE = re.compile(rf"[\x00-\x0f\x7f]|%[uU][0-9a-fA-F]{{4}}|{_OVERLONG}")
# Windows drops trailing dots and spaces; Tomcat drops `;x`.
_DOTS = re.compile(rf"[/\\](?:[. ]+|(?:[ {_STRAYS}]*\.){{2}}[. {_STRAYS}]*)(?:[/\\;?#]|$)")
_SCOPED = re.compile(r"(@[^/]+)/([^/]+)")


def path_of(target: str) -> str:
    return target.partition("?")[0]


def is_ambiguous(path: str) -> bool:
    """Whether some server could take this path out of the folder that it starts in."""
    decoded = _fully_decoded(path)
    return decoded is None or not path.startswith("/") or "#" in path or " " in path or bool(_DOTS.search(decoded))


def matches(rule: str, path: str) -> bool:
    """Whether every reading of `path` lies at or below `rule`."""
    if rule == "/":
        return path.startswith("/")
    if "%" not in path + rule and not path.startswith(rule.partition("*")[0]):
        return False  # the usual answer, found without splitting
    wanted, given = _rule_segments(rule), _segments(path)
    for index, pattern in enumerate(wanted):
        if index >= len(given):
            return False
        # npm asks for @scope/name as one segment. Only a rule that names a scope takes it for two.
        if pattern.startswith("@") and "/" not in pattern and (scoped := _SCOPED.fullmatch(given[index])):
            given[index : index + 1] = scoped.groups()
        if not _segment_matches(pattern, given[index], last=index == len(wanted) - 1):
            return False
    return rule.startswith("/") and not is_ambiguous(path)


def within(rules: tuple[str, ...], path: str) -> bool:
    """No rules is any path."""
    return not rules or any(matches(rule, path) for rule in rules)


def may_match(rule: str, path: str) -> bool:
    """Whether any reading of `path` lies at or below `rule`: the test for rules that restrict."""
    if is_ambiguous(path) or matches(rule, path):
        return True
    readings = ((loose_segments(rule, stray), loose_segments(path, stray)) for stray in ("", "\ufffd"))
    return any(len(given) >= len(wanted) and all(map(_may_be, wanted, given)) for wanted, given in readings)


def _may_be(pattern: str, segment: str) -> bool:
    return glob(pattern, segment) or glob(pattern + ".*", segment)  # some routers also take /mcp.json for /mcp


def _segments(path: str) -> list[str]:
    return [unquote(segment, errors="surrogateescape") for segment in path.split("/")[1:]]


@functools.lru_cache(maxsize=4096)
def _rule_segments(rule: str) -> tuple[str, ...]:
    return tuple(_segments(rule))


def loose_segments(path: str, stray: str = "") -> list[str]:
    """The segments as the most lenient server reads them, with `stray` for each stray byte."""
    segments = re.split(r"[/\\]", re.split("[?#]", _STRAY.sub(stray, _fully_decoded(path) or ""))[0].casefold())
    return [kept for segment in segments if (kept := segment.partition(";")[0].strip(" ").rstrip("."))]


def _fully_decoded(path: str) -> str | None:
    """None for overlong UTF-8, control characters and encodings nested too deep."""
    for _ in range(_MAX_DECODINGS + 1):
        decoded = unicodedata.normalize("NFKC", unquote(path, errors="surrogateescape"))
        if _UNSAFE.search(kept := _STRAY.sub("", decoded)) or (kept != decoded and unquote(kept) != kept):
            return None  # another decoding could join a stray byte to the next, or be steered by dropping it
        if decoded == path:
            return None if _UNSAFE.search(path) else path
        path = decoded
    return None


def _segment_matches(pattern: str, segment: str, *, last: bool) -> bool:
    wanted, given = _DELIMITER.split(pattern), _DELIMITER.split(segment)
    if last and pattern.endswith("*"):
        given = given[: len(wanted)]  # whatever a delimiter makes of the rest, it lies below the rule
    if not _LASTING.search("".join(given)):  # a server may drop it, and what follows would take its place
        return segment == pattern != ""
    return len(wanted) == len(given) and all(map(glob, wanted, given))


def glob(pattern: str, text: str) -> bool:
    """`*` is any run of characters. Linear, where a regular expression could be made to backtrack."""
    first, *rest = pattern.split("*")
    if not rest or not text.startswith(first):
        return text == pattern
    position = len(first)
    for piece in rest[:-1]:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(rest[-1])
