"""What Guard knows of one model API, and how it finds a key's place in that."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..messages import Request
from .json_values import Place, Unreadable, Value

Rule = Callable[[Value], str]  # gives the entry of guard.model_tools that a value needs, or nothing

_KEY = re.compile(r"[!-~]{1,128}")
_URL_KEY = re.compile(r"ur[li]s?(prefix)?$")
_INLINE = re.compile(r"data:([\w.+-]+/[\w.+-]+)?[;,]|\Z", re.ASCII)
_MODEL_IN_PATH = re.compile(r"/([^/]+):\w+/?$|/deployments/([^/]+)/", re.I)  # Gemini's, and Azure's
_READ_BY_RULES = ("type", "name", "url", "environment", "execution", "enabled", "stream", "background")


@dataclass(frozen=True, eq=False)
class Api:
    rules: Mapping[str, Rule]
    free_form: tuple[str, ...]
    caps: tuple[str, ...]  # the keys that limit the output
    choices: tuple[str, ...] = ()  # and those that multiply it
    counted: tuple[str, ...] = ()  # keys with no rule that bear on the cost, or choose a model
    settings: str = ""  # the object that has them, if it is not the request itself
    camel_case: bool = False  # every key may be spelled that way too
    parameters: tuple[str, ...] | None = None  # all that the query may have, if the API also takes fields there
    model_in_path: re.Pattern[str] = _MODEL_IN_PATH
    other_in_head: Callable[[Request, str], str] = lambda head, model: ""  # says where, if the head needs `other`
    batches: bool = True  # False: the word in a path is only a part of some name
    wraps: Mapping[str, str] = field(default_factory=dict)  # by key: the API of a whole request there, in base64

    def needs(self, name: str, value: Value) -> str:
        """For a value at a place that is wanted."""
        return self._rules.get(name, needs_url)(value)

    @functools.cached_property
    def _rules(self) -> dict[str, Rule]:
        return {**self.rules, **dict.fromkeys((*self.counted, *self.wraps), lambda _: "")}

    @functools.cached_property
    def place(self) -> Callable[[str, str], Place]:
        return functools.lru_cache(maxsize=1024)(self._place)

    @functools.cached_property
    def _wanted(self) -> set[str]:
        return {*self.rules, *self.counted, *self.wraps, self.settings}

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        names = (*self._wanted, *self.free_form, *self.caps, *self.choices, *_READ_BY_RULES)
        return {_loosely(part): part for name in names for part in name.split(".")}

    def _place(self, parent: str, key: str) -> Place:
        """Servers differ on whether `Type` is `type`, so a key that only some would read is refused."""
        if not _KEY.fullmatch(key):
            raise Unreadable("a key is empty, long, or not plain ASCII")
        name = re.sub(r"(?<=[a-z])[A-Z]", lambda letter: f"_{letter[0].lower()}", key) if self.camel_case else key
        if (usual := self._spellings.get(_loosely(name), name)) != name:
            raise Unreadable(f"the key {usual} is not spelled as the provider spells it")
        if name in self.free_form or f"{parent}.{name}" in self.free_form:
            return Place(name, free_form=True)
        wanted = name in self._wanted or bool(_URL_KEY.search(_loosely(name)))
        return Place(name, wanted, top=not parent, whole=name in self.wraps)


def needs_url(value: Value) -> str:
    """An object passes here, since its own `url` comes in its turn."""
    return "url_inputs" if isinstance(value, str) and not _INLINE.match(value) else ""


def _loosely(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
