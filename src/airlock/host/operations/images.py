"""Finding the prepared image that a sandbox is made from, and keeping it from being removed meanwhile.

Nothing here installs or uses the network, so `airlock run` may call all of it.
"""

import fcntl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from airlock.host import backends, files, layout
from airlock.host.operations import signatures
from airlock.host.state import images
from airlock.host.state.images import Image, Recipe
from airlock.host.state.store import Record, load_site
from airlock.library.backend import Failure
from airlock.library.compiler import Site, unresolved
from airlock.library.profile import Registry, Sandbox

CURE = "ask the operator to run site.yml, or wait for it to end"


def recipe_of(record: Record, site: Site) -> Recipe:
    """A template has one image, whatever each user's folder needs."""
    return Recipe.of(record.sandbox, site, () if record.origin else record.tools)


def find(recipe: Recipe) -> Image | None:
    image = images.load(recipe.key)
    return image if image and backends.named(recipe.backend).power(image.name) else None


def require_ready(record: Record) -> None:
    """Raises Failure unless this sandbox of a template, stored or not, can be made without installing."""
    assert record.origin
    site, sandbox, template = load_site(), record.sandbox, record.origin.template
    image = find(recipe := recipe_of(record, site))
    if image is None or unresolved(sandbox, {**registries_for(sandbox, image), **site.registries}):
        raise Failure(f"the image of the template {template} is not prepared yet; {CURE}")
    if missing := sorted(set(record.tools) - {*image.tools, *recipe.packages}):
        raise Failure(
            f"a copy of {record.origin.folder} needs {', '.join(missing)}, which the template {template} lacks;"
            " ask the operator to add that to its packages, or use --live"
        )
    if not is_trusted(image, sandbox, site):
        raise Failure(f"no trusted signer has signed the base image of the template {template}; {CURE}")


def registries_for(sandbox: Sandbox, image: Image) -> Mapping[str, Registry]:
    """The guest's clients are pointed at each, so it gets none that only another's policy names."""
    named = unresolved(sandbox, image.discovered)
    return {name: found for name, found in image.host_registries.items() if name in named} | dict(image.discovered)


def is_trusted(image: Image, sandbox: Sandbox, site: Site) -> bool:
    guard, signers = sandbox.guard, site.boundary.image_signers
    return not guard.require_signed_image or bool(signatures.signer_of(image.base, guard.image_signatures, signers))


def has_agent(image: Image, sandbox: Sandbox) -> bool:
    """Whether it has this sandbox's agent, installed on the same system. Its other software does not matter."""
    ours, same = image.recipe, ("backend", "type", "image", "agent", "agent_version")
    return all(getattr(ours, name) == getattr(sandbox, name) for name in same)


def with_agent(sandbox: Sandbox, site: Site) -> Image | None:
    """The newest image from which an existing guest can get its agent."""
    found = (image for image in images.stored() if has_agent(image, sandbox) and is_trusted(image, sandbox, site))
    whole = (image for image in found if images.agent_archive(image.id).exists())
    return max(whole, key=lambda image: image.prepared, default=None)


@contextmanager
def using(record: Record) -> Iterator[Image | None]:
    """Its image, which stays for the length of the block. None for a guest that is to be provisioned in place."""
    recipe = recipe_of(record, load_site())
    with ExitStack() as locks:
        image = None
        while (found := find(recipe)) != image:  # a play may replace it until its lock is held
            if image := found:
                locks.enter_context(files.locked(use_lock(image.id), fcntl.LOCK_SH))
        if image and record.origin:
            require_ready(record)
        yield image


def use_lock(image_id: str) -> Path:
    """Shared by those who copy the image, and held alone to remove it."""
    return layout.RUN / f".image.{image_id}.lock"
