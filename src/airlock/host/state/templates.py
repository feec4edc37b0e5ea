"""The templates that this host offers: one document each, with the template's secrets. Root alone can read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from airlock.host import files, layout
from airlock.library.profile import Template


@dataclass(frozen=True, repr=False)
class Stored:
    template: Template
    secrets: Mapping[str, str]  # by variable


def stored() -> list[Stored]:
    """Those that can be read. The next play writes the others again."""
    found = (files.unless_damaged(partial(files.load, layout.template(name), Stored)) for name in layout.templates())
    return [each for each in found if each]
