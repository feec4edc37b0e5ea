"""Works out the most that a model request may cost, from its path and the values that are read from its body."""

import re
from decimal import Decimal
from urllib.parse import unquote

from airlock.library.policy import loose_segments
from airlock.tokens import DEFAULT_OUTPUT, HIDDEN_INPUT, STORED_INPUT, UNBOUNDED, Reservation

from .api import Api
from .json_values import Fields, Place, Unreadable, Value

_NUMBER = re.compile(r"\s*[+-]?\d{1,30}(\.\d*)?([eE][+-]?\d{1,2})?\s*", re.ASCII)
_STORED = {"previous_response_id", "conversation", "file_id", "file_uri", "cached_content", "s3Location"}
# By how a known API's path ends.
_COUNTS = (
    "/messages/count_tokens",
    "/responses/input_tokens",
    ":counttokens",
    "/count-tokens",
    "/count-tokens:rawpredict",
)
_ONLY_READS = ("/embeddings", ":embedcontent", ":batchembedcontents", "/alpha/search")
_STREAMS = (":streamgeneratecontent", "/invoke-with-response-stream", "/converse-stream")
_NEVER_STREAMS = ("/invoke", ":rawpredict")


class Price:
    def __init__(self, api: Api, path: str) -> None:
        self._api, self._path = api, unquote(path).lower().removesuffix("/")
        self._names_batch = any("batch" in segment for segment in loose_segments(path))
        self._cap = self._choices = self._fallbacks = self._fallback_cap = 0
        self._stored = False

    @property
    def is_batch(self) -> bool:
        """It runs after the reply, so its cost is never reported."""
        named = self._names_batch or "batch" in self._path
        return named and self._api.batches and not self._path.endswith(_ONLY_READS)

    def see(self, place: Place, value: Value) -> None:
        self._stored |= place.name in _STORED
        if place.name == "fallbacks":  # each may read the input again, and answer in full
            self._fallbacks += 1
            self._fallback_cap = max(self._fallback_cap, _largest(value, self._api.caps))
        elif place.name == self._api.settings and place.top:
            self._cap = max(self._cap, _largest(value, self._api.caps))
            self._choices = max(self._choices, _largest(value, self._api.choices))

    def reservation(self, request: Fields, size: int) -> Reservation:
        if self.is_batch:
            return Reservation(size, UNBOUNDED, metered=False)
        if self._path.endswith(_COUNTS):
            return Reservation()
        attempts = 1 + self._fallbacks
        read = (size + HIDDEN_INPUT) * attempts
        if self._path.endswith(_ONLY_READS):
            return Reservation(read)
        cap, choices = max(self._cap or DEFAULT_OUTPUT, self._fallback_cap), self._choices or 1
        streams = self._path.endswith(_STREAMS) or (not self._api.settings and request.get("stream") is True)
        streams &= request.get("background") in (None, False) and not self._path.endswith(_NEVER_STREAMS)
        return Reservation(read, cap * choices * attempts, choices if streams else 0, STORED_INPUT * self._stored)


def _largest(value: Value, keys: tuple[str, ...]) -> int:
    """0 if none is set. Providers take a number in quotes too."""
    fields = value if isinstance(value, dict) else {}
    given = [str(fields[key]) for key in keys if fields.get(key) is not None]
    if not all(map(_NUMBER.fullmatch, given)):
        raise Unreadable(f"{' or '.join(keys)} is not a number")
    return max([0, *(int(Decimal(text)) for text in given)])
