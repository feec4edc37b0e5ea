"""A registry that only a first boot can find out has a stand-in name until then."""

from __future__ import annotations

import re

from ..._profile.registries import Registry

UNDISCOVERED = "to-be-discovered.invalid"
_STAND_IN = re.compile(rf"(\w+)\.{re.escape(UNDISCOVERED)}(:443)?")


def stand_in(preset: str) -> Registry:
    return Registry((f"https://{preset}.{UNDISCOVERED}",))


def in_words(line: str) -> str:
    return _STAND_IN.sub(r"the \1 registry that the image is set to", line)
