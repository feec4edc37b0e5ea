"""Paths as profiles write them: with ~ for the owner's home and {{.Name}} for the sandbox's name."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath

from .node import quoted

_NAME = re.compile(r"\{\{\s*\.Name\s*\}\}")


def parse_host_path(text: str) -> str:
    _check(text)
    if re.match(r"~[^/]", text):
        raise ValueError(f"{quoted(text)} names another user's home; write ~/ for the owner's, or an absolute path")
    return text


def parse_root(text: str) -> str:
    if not parse_host_path(text).startswith("/") and ".." in PurePosixPath(text).parts:
        raise ValueError(f"{quoted(text)} cannot be compared with other roots; write it without ..")
    return text


def parse_guest_path(text: str) -> str:
    _check(text)
    if not text.startswith("/"):
        raise ValueError(f"{quoted(text)} is not absolute; start it with /")
    return text


def parse_inner_path(text: str) -> str:
    _check(text)
    path = PurePosixPath(text)
    if path.is_absolute() or not path.parts or path.parts[0] == "~" or ".." in path.parts:
        raise ValueError(f"{quoted(text)} is not inside the mount; write a relative path, such as .git/hooks")
    return text


def with_name(text: str, name: str) -> str:
    return _NAME.sub(lambda _: name, text)


def expand(text: str, name: str, home: str) -> PurePosixPath:
    """An absolute, clean path. A relative one starts in the home folder, as it would over SSH."""
    path = with_name(text, name)
    if path == "~" or path.startswith("~/"):
        path = "." + path[1:]
    return PurePosixPath("/" + posixpath.normpath(posixpath.join(home, path)).lstrip("/"))


def symbolic(root: str) -> PurePosixPath:
    """A root in one spelling, for comparing where neither the home folder nor the name is known."""
    path = expand(root, "{{.Name}}", "/")
    return path if root.startswith("/") else "~" / path.relative_to("/")


def _check(text: str) -> None:
    if not text.strip():
        raise ValueError("is empty; give a path")
    if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text):
        raise ValueError(f"{quoted(text)} holds a control character; remove it")
    if "{{" in _NAME.sub("", text):
        raise ValueError(f"{quoted(text)} has an unknown template field; the only one is {{{{.Name}}}}")
