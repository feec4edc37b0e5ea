"""Named values from JSON objects, forms and query strings, read so that no server can see another value than we do."""

import functools
import json
import re
from urllib.parse import unquote_to_bytes

from .interface import unreadable

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class Fields(tuple[tuple[str, object], ...]):
    """Name and value pairs in order, repeats included."""

    @functools.cached_property
    def _loose_names(self) -> list[str]:
        return [_loose(key) for key, _ in self]

    def all(self, name: str) -> list[object]:
        """Every value that some server would take for `name`."""
        wanted = _loose(name)
        return [value for key, (_, value) in zip(self._loose_names, self, strict=True) if key == wanted]

    def has(self, *names: str) -> bool:
        return any(_loose(name) in self._loose_names for name in names)

    def one(self, name: str) -> object:
        """The value of `name`, or None. Servers disagree about repeats and other spellings, so those are refused."""
        found = self.all(name)
        if len(found) != sum(key == name for key, _ in self) or len(found) > 1:
            raise unreadable(f'"{name}" is given twice, or in another spelling')
        return found[0] if found else None


def _loose(name: str) -> str:
    # Go ignores case, and PHP, Rack and Express drop brackets and blanks.
    return _NOT_ALPHANUMERIC.sub("", name.casefold())


def from_form(text: str) -> Fields:
    """Older servers split at semicolons too, so a pair that holds one is also given in its parts."""
    parts = [part for pair in text.split("&") for part in (pair, *pair.split(";")[1:])]
    return Fields((_unquoted(name), _unquoted(value)) for name, _, value in (part.partition("=") for part in parts))


def _unquoted(text: str) -> str:
    # Not unquote_plus, which takes seconds over the binary that curl labels as a form by default.
    return unquote_to_bytes(text.replace("+", " ")).decode(errors="replace")


def from_json(text: str) -> list[object] | None:
    """The members of a batch, or the one value; objects become Fields. None if the text is not strict JSON."""
    try:
        value = json.loads(text, object_pairs_hook=Fields)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list) else [value]
