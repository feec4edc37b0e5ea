"""Layers into one spec. Later layers add to the network and may only narrow `mountPolicy`, `dns` and `agents`."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from .allow import MAX_RULES, AllowRule, too_many_rules
from .mounts import Mount, MountPolicy, Roots
from .network import Dns, Network, PublishedPort, already_published
from .paths import symbolic
from .problems import Invalid, Problem
from .spec import Console, ProfileSpec, Resources

T = TypeVar("T")
Entry = TypeVar("Entry", AllowRule, Mount)

_EVERYWHERE = PurePosixPath("/")


def merge(layers: Sequence[ProfileSpec]) -> ProfileSpec:
    """Raises Invalid where the layers contradict each other."""
    problems: list[Problem] = []
    agents, agents_origin = _intersect([(layer.agents, layer.agents_origin) for layer in layers], "agents", problems)
    merged = ProfileSpec(
        network=_network([layer.network for layer in layers], problems),
        resources=functools.reduce(lambda base, layer: layer.resources.over(base), layers, Resources()),
        mounts=_entries(layer.mounts for layer in layers),
        mount_policy=_mount_policy([layer.mount_policy for layer in layers], problems),
        console=next((layer.console for layer in reversed(layers) if layer.console.viewer), Console()),
        packages=_union(layer.packages for layer in layers),
        agents=agents,
        agents_origin=agents_origin,
        first_boot_packages=_union(layer.first_boot_packages for layer in layers),
    )
    if problems:
        raise Invalid(problems)
    return merged


def common_roots(layers: Sequence[Roots]) -> tuple[str, ...]:
    """The widest folders that lie under a root of every layer, judged by their names alone."""
    if len(layers) == 1:
        return layers[0].paths
    each = [set(map(symbolic, layer.paths)) for layer in layers]
    common = {path for roots in each for path in roots if all(others & {path, *_above(path)} for others in each)}
    return tuple(sorted(str(path) for path in common if not common & _above(path)))


def _above(path: PurePosixPath) -> set[PurePosixPath]:
    return {*path.parents, _EVERYWHERE} - {path}


def _network(layers: Sequence[Network], problems: list[Problem]) -> Network:
    allow = _entries(layer.allow for layer in layers)
    if len(allow) > MAX_RULES:
        problems.append(Problem.at(allow[MAX_RULES].origin, "network.allow", f"merged, {too_many_rules(len(allow))}"))
    presets = _union(layer.allow_presets for layer in layers)
    own_presets = _union(layer.presets(built_in=False) for layer in layers)
    deny_lan = [layer.deny_lan for layer in layers if layer.deny_lan_given]
    lists = [(layer.dns.servers, layer.dns.origin) for layer in layers]
    servers, origin = _intersect(lists, "network.dns.servers", problems)
    return Network(
        allow=allow,
        allow_presets=presets,
        built_in_presets=tuple(name for name in presets if name not in own_presets),
        deny_lan=deny_lan[-1] if deny_lan else True,
        deny_lan_given=bool(deny_lan),
        ports=_ports(_union(layer.ports for layer in layers), problems),
        dns=Dns(servers, any(layer.dns.disabled for layer in layers), origin),
    )


def _ports(ports: tuple[PublishedPort, ...], problems: list[Problem]) -> tuple[PublishedPort, ...]:
    taken: dict[str, PublishedPort] = {}
    for port in ports:
        if (first := taken.setdefault(port.listener, port)) is not port:
            problems.append(Problem.at(port.origin, "network.ports", already_published(first)))
    return ports


def _mount_policy(layers: Sequence[MountPolicy], problems: list[Problem]) -> MountPolicy:
    roots = _union(layer.allowed_roots for layer in layers)
    if disjoint := next((count for count in range(1, len(roots)) if not common_roots(roots[: count + 1])), 0):
        earlier = " and ".join(layer.origin for layer in roots[:disjoint])
        message = (
            f"has no folder in common with the list at {earlier}; name a folder inside one of those roots,"
            " written the same way (with ~, or from /)"
        )
        problems.append(Problem.at(roots[disjoint].origin, "mountPolicy.allowedRoots", message))
    allow_home = [layer.allow_home for layer in layers if layer.allow_home is not None]
    return MountPolicy(
        allowed_roots=roots,
        deny_paths=_union(layer.deny_paths for layer in layers),
        allow_home=all(allow_home) if allow_home else None,
        create_missing=any(layer.create_missing for layer in layers),
        create_built_in={layer.create_built_in for layer in layers if layer.create_missing} == {True},
    )


def _intersect(
    lists: Iterable[tuple[tuple[str, ...], str]], field: str, problems: list[Problem]
) -> tuple[tuple[str, ...], str]:
    """What all lists share, and where they stand. An empty list places no constraint, so an empty result is wrong."""
    common: tuple[str, ...] = ()
    origins: list[str] = []
    for values, origin in lists:
        if not values:
            continue
        common = tuple(filter(set(values).__contains__, common)) if origins else values
        if not common:
            message = f"has nothing in common with the list at {' and '.join(origins)}; a later layer can only narrow"
            problems.append(Problem.at(origin, field, message))
            break
        origins.append(origin)
    return common, " and ".join(origins)


def _union(lists: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _entries(lists: Iterable[Iterable[Entry]]) -> tuple[Entry, ...]:
    """A union in which an entry stays built-in only if no other layer has it too."""
    kept: dict[Entry, Entry] = {}
    for entries in lists:
        for entry in entries:
            if kept.setdefault(entry, entry).built_in and not entry.built_in:
                kept[entry] = entry
    return tuple(kept.values())
