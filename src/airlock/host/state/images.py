"""The prepared images that this host has: one document for each recipe, which names the instance that holds it.

The document is written last, so an image exists only once it is whole, and one write replaces an older one. An instance
that no document names is left over. A document that is lost counts as never written: the next play prepares it again.
"""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from airlock.host import files, layout
from airlock.host.state.store import Build
from airlock.library.agents import AGENTS
from airlock.library.codec import encode
from airlock.library.compiler import Site
from airlock.library.profile import Registry, Sandbox


class Role(StrEnum):
    """Of an instance that belongs to an image."""

    BUILDER = "build"  # the sandbox in which it is prepared
    IMAGE = "image"
    DRAFT = "draft"  # a spare that is being made
    SPARE = "spare"

    def of(self, image_id: str) -> str:
        """Its name, which is too long for a sandbox's."""
        return f"airlock-{self}-{image_id}"


def new_id() -> str:
    """Random, so that two members of a cluster never choose the same names."""
    return secrets.token_hex(16)


def parse_instance(name: str) -> tuple[Role, str] | None:
    """Its role and its image's id, or None for any other instance."""
    found = re.fullmatch(rf"airlock-({'|'.join(Role)})-([0-9a-f]{{32}})", name)
    return (Role(found[1]), found[2]) if found else None


def is_builder(name: str) -> bool:
    return (found := parse_instance(name)) is not None and found[0] is Role.BUILDER


@dataclass(frozen=True)
class Recipe:
    """All that decides an image's content. Its builder is given nothing else of the sandbox that asked for it."""

    backend: str
    type: str
    image: str
    packages: tuple[str, ...]
    agent: str
    agent_version: str
    setup: str
    registries: Mapping[str, Registry]  # the site's
    dns_servers: tuple[str, ...]  # these two decide where a registry's name leads
    deny_lan: bool
    disk: int | None  # a VM's alone, since no copy of it can have a smaller one
    # With require_signed_image. All who share an image accept the same bases, so none can replace it with another's.
    signatures: tuple[str, ...] = ()

    @classmethod
    def of(cls, sandbox: Sandbox, site: Site, tools: Iterable[str] = ()) -> Recipe:
        """`tools` are the packages that its workspace needs."""
        network, guard = sandbox.profile.network, sandbox.guard
        agent_tools = AGENTS[sandbox.agent].tools if sandbox.agent else ()
        return cls(
            backend=sandbox.backend,
            type=sandbox.type,
            image=sandbox.image,
            packages=tuple(sorted({*sandbox.profile.new_guest_packages, *tools, *agent_tools})),
            agent=sandbox.agent,
            agent_version=sandbox.agent_version,
            setup=sandbox.setup,
            registries=site.registries,
            dns_servers=network.dns.servers,
            deny_lan=network.deny_lan,
            disk=Build.of(sandbox).disk if sandbox.type == "virtual-machine" else None,
            signatures=tuple(sorted({*guard.image_signatures})) if guard.require_signed_image else (),
        )

    @property
    def key(self) -> str:
        """It names a stored document, so having no signatures must leave no trace in it."""
        fields = {name: value for name, value in encode(self).items() if value or name != "signatures"}
        return hashlib.sha256(files.render(fields).encode()).hexdigest()

    @property
    def software(self) -> list[str]:
        """In words. With none, there is nothing to prepare."""
        agent = f"{self.agent} {self.agent_version}".strip()
        return list(filter(None, (*self.packages, agent, self.setup and "its setup")))

    def __str__(self) -> str:
        return f"{self.image} with {', '.join(self.software)}"


@dataclass(frozen=True)
class Image:
    recipe: Recipe
    id: str
    base: str  # the digest of the image that it was made from
    prepared: float
    discovered: Mapping[str, Registry] = field(default_factory=dict)  # as its builder found them
    host_registries: Mapping[str, Registry] = field(default_factory=dict)  # others, which templates' policies name
    tools: tuple[str, ...] = ()  # those that it has, of the programs that a workspace may need

    @property
    def name(self) -> str:
        return Role.IMAGE.of(self.id)


def document(key: str) -> Path:
    return layout.images() / f"{key}.json"


def agent_archive(image_id: str) -> Path:
    """The agent's files, for guests that exist already. The host never unpacks it."""
    return layout.images() / f"{image_id}.tar"


def load(key: str) -> Image | None:
    image = files.unless_damaged(lambda: files.load(document(key), Image))
    return image if image and image.recipe.key == key else None


def stored() -> list[Image]:
    keys = {path.name.partition(".")[0] for path in layout.images().glob("[!.]*.json*")}
    return list(filter(None, map(load, sorted(keys))))


def save(image: Image) -> None:
    files.save(document(image.recipe.key), image)
