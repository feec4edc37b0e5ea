"""Spares: for each template's image, one stopped copy that has had its first start.

Copying an image takes about a second, and the copy's first start can take several. `lifecycle.create` takes a spare by
renaming it, and has neither cost. A spare is made under another name, so one that can be seen is whole. It never has a
network device, and no service of the guest's has run in it.
"""

import fcntl
import subprocess
from contextlib import suppress

from airlock.host import backends, files, layout
from airlock.host.operations import images
from airlock.host.state import templates
from airlock.host.state.images import Image, Recipe, Role
from airlock.host.state.store import load_site


def refill_later() -> None:
    """Returns at once, and never fails: without a spare, the next sandbox is only slower to make."""
    options = ("--quiet", "--no-block", "--collect", "--nice=10", "--unit=airlock-spares")  # so only one runs
    with suppress(OSError):
        command = ["systemd-run", *options, layout.COMMAND, "host", "spares"]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def refill() -> None:
    """Looks again after each, since one may have been taken meanwhile."""
    while image := next(filter(is_lacking, wanted()), None):
        fill(image)


def wanted() -> list[Image]:
    site = load_site()
    return list(filter(None, (images.find(Recipe.of(each.template.sandbox, site)) for each in templates.stored())))


def is_lacking(image: Image) -> bool:
    return not backends.named(image.recipe.backend).power(Role.SPARE.of(image.id))


def fill(image: Image) -> None:
    backend, draft = backends.named(image.recipe.backend), Role.DRAFT.of(image.id)
    assert backend.images
    with files.locked(layout.RUN / ".refill.lock"), files.locked(images.use_lock(image.id), fcntl.LOCK_SH):
        if backend.power(image.name) and is_lacking(image):
            backend.delete(draft)  # left by a refill that was killed
            backend.images.make_spare(image.name, draft, Role.SPARE.of(image.id))
