"""Removing the prepared images that nothing uses, and all that a killed play or a newer image has left over.

What is used is judged by what the host stores, since a batch may name only some of its sandboxes.
"""

import fcntl
from collections.abc import Collection, Iterable
from contextlib import suppress

from airlock.host import backends, files, layout
from airlock.host.apply import preparing
from airlock.host.operations import agent, builder, images, spares
from airlock.host.state import images as stored_images
from airlock.host.state import templates
from airlock.host.state.images import Image, Recipe, Role, parse_instance
from airlock.host.state.store import Record, Store, load_site
from airlock.library.compiler import Site
from airlock.library.profile import Sandbox

_BACKEND = "incus"  # the only one that has prepared images


def records() -> list[Record]:
    found = (files.unless_damaged(Store(paths).find_record) for paths in layout.sandboxes())
    return [record for record in found if record and not stored_images.is_builder(record.sandbox.name)]


def unused(site: Site, sandboxes: Collection[Record], others: Iterable[Sandbox]) -> list[Image]:
    """`others` have no record, as a template has none. An image that is protected in Incus counts as used."""
    keys = {images.recipe_of(each, site).key for each in sandboxes} | {Recipe.of(each, site).key for each in others}
    awaiting = [record.sandbox for record in sandboxes if record.guest.handed_over and agent.is_due(record)]
    idle = (image for image in stored_images.stored() if image.recipe.key not in keys and not _is_protected(image.name))
    return [image for image in idle if not any(images.has_agent(image, each) for each in awaiting)]


def sweep() -> list[Image]:
    """Gives the images that it removed. It does not wait for a play that is preparing one, which will sweep in turn."""
    with suppress(BlockingIOError), files.locked(preparing.lock(), fcntl.LOCK_EX | fcntl.LOCK_NB):
        builder.remove_abandoned()
        removed = unused(load_site(), records(), (each.template.sandbox for each in templates.stored()))
        for image in removed:
            files.remove(stored_images.document(image.recipe.key))
        _remove_all_but(stored_images.stored(), {image.id for image in spares.wanted()})
        return removed
    return []


def remove_all() -> None:
    if layout.images().exists():
        with preparing.only_play():
            builder.remove_abandoned()
            _remove_all_but([], ())


def _remove_all_but(kept: Collection[Image], with_spares: Collection[str]) -> None:
    """Files go first, so that no document names an instance that is half deleted."""
    shelf, ids = backends.named(_BACKEND).images, {image.id for image in kept}
    assert shelf
    stems = ids | {image.recipe.key for image in kept}
    for path in layout.images().glob("[!.]*"):
        if path.name.partition(".")[0] not in stems:
            path.unlink()
    for name in shelf.instances():
        role, image_id = parse_instance(name) or (None, "")
        is_wanted = image_id in (ids if role is Role.IMAGE else with_spares)
        if role and not is_wanted and not layout.SandboxPaths(name).exists() and not _is_protected(name):
            # One that is being copied this moment is left to the next play.
            with suppress(BlockingIOError), files.locked(images.use_lock(image_id), fcntl.LOCK_EX | fcntl.LOCK_NB):
                backends.named(_BACKEND).delete(name)


def _is_protected(name: str) -> bool:
    shelf = backends.named(_BACKEND).images
    return bool(shelf and shelf.is_protected(name))
