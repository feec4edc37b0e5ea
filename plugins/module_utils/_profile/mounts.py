"""A profile's `mounts` and `mountPolicy`, as written. The host gives the paths their meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from .node import Node
from .paths import parse_guest_path, parse_host_path, parse_inner_path, parse_root

MAX_PATHS = 256  # in any one list: they are compared in pairs


@dataclass(frozen=True)
class Mount:
    host_path: str
    guest_path: str = ""  # the host path, if empty
    writable: bool = False
    read_only_paths: tuple[str, ...] | None = None  # if None, the checkouts' .git
    origin: str = field(default="", compare=False)
    built_in: bool = field(default=False, compare=False)
    must_exist: bool = field(default=False, compare=False)  # whatever createMissing says


@dataclass(frozen=True)
class Roots:
    """One layer's `allowedRoots`."""

    paths: tuple[str, ...]
    origin: str = field(default="", compare=False)


@dataclass(frozen=True)
class MountPolicy:
    # Kept apart by layer: a later layer's root may be a link that leads out of an earlier layer's.
    allowed_roots: tuple[Roots, ...] = ()
    deny_paths: tuple[str, ...] = ()
    allow_home: bool | None = None
    create_missing: bool = False
    create_built_in: bool = field(default=False, compare=False)  # no person wrote create_missing


def read_mounts(node: Node) -> tuple[Mount, ...]:
    return tuple(dict.fromkeys(map(_read_mount, node.at_most(MAX_PATHS, _too_many).items())))


def read_mount_policy(node: Node) -> MountPolicy:
    fields = node.fields("allowedRoots", "denyPaths", "allowHome", "createMissing")
    roots = _read_paths(fields["allowedRoots"], parse_root)
    return MountPolicy(
        allowed_roots=(Roots(roots, fields["allowedRoots"].origin),) if roots else (),
        deny_paths=_read_paths(fields["denyPaths"], parse_host_path),
        allow_home=fields["allowHome"].flag() if fields["allowHome"].given else None,
        create_missing=fields["createMissing"].flag(),
    )


def read_inner_paths(node: Node) -> tuple[str, ...] | None:
    return _read_paths(node, parse_inner_path) if node.given else None


def _read_mount(node: Node) -> Mount:
    fields = node.fields("hostPath", "guestPath", "writable", "readOnlyPaths", required=["hostPath"])
    return Mount(
        host_path=fields["hostPath"].parsed(parse_host_path, ""),
        guest_path=fields["guestPath"].parsed(lambda text: text and parse_guest_path(text), ""),
        writable=fields["writable"].flag(),
        read_only_paths=read_inner_paths(fields["readOnlyPaths"]),
        origin=node.origin,
    )


def _read_paths(node: Node, parse: Callable[[str], str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.at_most(MAX_PATHS, _too_many).each(parse)))


def _too_many(count: int) -> str:
    return f"has {count:,} entries, and the limit is {MAX_PATHS}; name a folder that holds several"
