"""A playbook's part in prepared images: deciding when one is to be prepared.

An image is prepared when a template needs it, or a sandbox that is about to be made or to get another agent. It is
prepared again when they find it too old, or made from a base image that is no longer the one they ask for. One lock
lets a single play at a time prepare or remove. Whoever has it knows that each builder it finds was left by a dead play.
"""

import fcntl
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from airlock.host import backends, files, layout, progress
from airlock.host.apply.change import REFUSALS
from airlock.host.guest.discovery import discover_registries
from airlock.host.journal import Journal
from airlock.host.operations import agent, builder, images
from airlock.host.state import images as stored_images
from airlock.host.state.images import Recipe
from airlock.host.state.store import Record, load_site
from airlock.library.backend import Failure
from airlock.library.compiler import Site, unresolved
from airlock.library.profile import Sandbox

_TOO_OLD = "it is older than sandbox_image_max_age"


@dataclass(frozen=True, repr=False)
class Want:
    """An image, and who wants it."""

    recipe: Recipe
    sandbox: Sandbox
    fallback: str = ""  # if it is only to give an existing guest its agent: what happens without it

    @classmethod
    def for_agent(cls, record: Record, site: Site) -> "Want":
        """A guest keeps the base image that it was made from, which it may no longer be possible to prepare."""
        name = record.sandbox.name
        fallback = agent.keeping(name) if record.origin else f"{name} installs its agent under its own policy"
        return cls(images.recipe_of(record, site), record.sandbox, fallback)


def applies_to(recipe: Recipe) -> bool:
    """Any other guest is made from its base image, and provisioned in place."""
    return bool(recipe.software and backends.named(recipe.backend).images)


class Preparer:
    """For one run of a module. It tries each recipe once, and plans each once."""

    def __init__(self, check: bool, site: Site | None) -> None:
        """`site` is what a plan's own guard_config would have stored."""
        self.check, self._site = check, site if check else None
        self.is_whole_plan = self._site is not None
        self._planned: set[str] = set()
        self._failures: dict[str, Exception] = {}
        self._started = time.time()
        self._warnings: dict[str, list[str]] = {}  # by failure: what comes of it

    @property
    def site(self) -> Site:
        self._site = self._site or load_site()
        return self._site

    def plan(self, want: Want) -> str:
        """What `prepare` would do, in words; or nothing."""
        if not applies_to(want.recipe):
            return ""
        if want.recipe.key in self._planned or (cause := self._cause(want)) is None:
            return ""
        if self.check:
            self._planned.add(want.recipe.key)
        return f"prepare an image of {want.recipe}" + (f" again, since {cause}" if cause else "")

    def prepare(self, want: Want, secrets: Mapping[str, str], journal: Journal | None = None) -> None:
        """A failure is only a warning if there is a fallback, or an image that is merely old."""
        with only_play():
            if (cause := self._cause(want)) is None:
                return  # another play has just prepared it
            try:
                self._build(want, secrets, journal)
            except REFUSALS as failure:
                if not (want.fallback or cause == _TOO_OLD):
                    raise
                self._warnings.setdefault(str(failure), []).append(want.fallback or "the old image stays in use")

    def take_warning(self) -> str:
        warnings, self._warnings = self._warnings, {}
        return "\n".join(
            f"{'; '.join(effects)}. No new image could be prepared: {failure}" for failure, effects in warnings.items()
        )

    def _build(self, want: Want, secrets: Mapping[str, str], journal: Journal | None) -> None:
        key = want.recipe.key
        if key in self._failures:
            raise self._failures[key]
        builder.remove_abandoned()
        try:
            image = builder.prepare(want.recipe, want.sandbox, secrets, journal)
        except REFUSALS as failure:
            self._failures[key] = failure
            raise
        with suppress(Failure):  # those that the old image knew will do
            found = discover_registries(want.sandbox.name, image.host_registries)
            stored_images.save(replace(image, host_registries=found))

    def _cause(self, want: Want) -> str | None:
        """Why it is to be prepared again: nothing if there is none yet, and None if the one that is there will do."""
        if want.fallback and images.with_agent(want.sandbox, self.site):
            return None
        if not (image := images.find(want.recipe)):
            return ""
        shelf = backends.named(want.recipe.backend).images
        assert shelf
        if not images.is_trusted(image, want.sandbox, self.site):
            return "none of guard.image_signatures is for the base of the one that is there"
        if shelf.local_digest(want.recipe.image) not in ("", image.base):
            return f"{want.recipe.image} has changed"
        if image.prepared >= self._started:
            return None
        if want.fallback:
            return "its agent's files are missing"
        return None if 0 <= time.time() - image.prepared < self.site.image_max_age else _TOO_OLD


def unknown_registries(sandbox: Sandbox, site: Site) -> list[str]:
    """Those that a template's policy names, and its image does not know yet."""
    image = images.find(Recipe.of(sandbox, site))
    return unresolved(sandbox, {**(images.registries_for(sandbox, image) if image else {}), **site.registries})


def find_registries(sandbox: Sandbox, site: Site) -> None:
    """Asking the host's clients takes the network, for which `airlock run` must not wait."""
    with only_play():
        if (image := images.find(Recipe.of(sandbox, site))) and (unknown := unknown_registries(sandbox, site)):
            found = discover_registries(sandbox.name, unknown)
            stored_images.save(replace(image, host_registries={**image.host_registries, **found}))


@contextmanager
def only_play() -> Iterator[None]:
    with ExitStack() as stack:
        take = partial(files.locked, lock())
        try:
            stack.enter_context(take(fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            progress.tell("waiting for another play, which is preparing an image")
            stack.enter_context(take())
        yield


def lock() -> Path:
    return layout.RUN / ".images.lock"
