"""The templates that this host offers: one document each, with the template's secrets. Root alone can read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from airlock.host import files, layout
from airlock.host.state.offers import Offer
from airlock.library.policy import Revision
from airlock.library.profile import Template


@dataclass(frozen=True, repr=False)
class Stored:
    template: Template
    secrets: Mapping[str, str]  # by variable
    offer: Offer = field(default_factory=Offer)
    revision: Revision = field(default_factory=Revision)  # only for the next plan: each sandbox has its own


def load(name: str) -> Stored | None:
    """One that is lost counts as never stored, and the next play writes it again."""
    return files.unless_damaged(lambda: files.load(layout.template(name), Stored))


def stored() -> list[Stored]:
    return list(filter(None, map(load, layout.templates())))
