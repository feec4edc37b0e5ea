"""What a reply of a model's provider says that it cost, and a bound where it does not say. No I/O."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

DEFAULT_OUTPUT = 128_000  # for a request that sets no cap, or whose cap cannot be read
HIDDEN_INPUT = 512  # providers add a preamble of their own, to describe tools
STORED_INPUT = 128_000  # for input that a request only refers to, if the provider never says how much it was
UNBOUNDED = 2**60  # fits in no budget
# What a model may write and not show, as reasoning or as text still on its way. No provider promises a figure.
HIDDEN_PER_SECOND = 500
SECONDS_TO_STOP = 2

_INPUT = (
    *("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "prompt_tokens"),
    *("promptTokenCount", "toolUsePromptTokenCount"),
    *("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
)
# A part of the input.
_CACHED = ("cache_read_input_tokens", "cached_tokens", "cachedContentTokenCount", "cacheReadInputTokens")
_OUTPUT = ("output_tokens", "completion_tokens", "candidatesTokenCount", "thoughtsTokenCount", "outputTokens")
_TOTAL = ("total_tokens", "totalTokenCount", "totalTokens")
# A Gemini client can have fields left out of the reply, so there only the total shows that none is missing.
_CONCLUSIVE = (*_TOTAL, "output_tokens", "completion_tokens")

# Only the provider writes at these places. A guest can have "usage" echoed deeper, as a tool's input or schema.
_USAGE_PATHS = {(b"usage",), (b"message", b"usage"), (b"response", b"usage"), (b"usageMetadata",)}
_STOP_KEYS = (b"stop_reason", b"finish_reason", b"finishReason", b"stopReason")
_LAST_EVENTS = (b"response.completed", b"response.incomplete", b"response.failed")
_TEXT_KEYS = {b"text", b"thinking", b"content", b"reasoning", b"reasoning_content"}
_TEXT_KEYS |= {b"partial_json", b"arguments", b"input"}  # of a call to a tool
_TEXT_HOLDERS = ([b"delta"], [b"choices"], [b"candidates"])
_MOST_OUTPUT = 10**7  # no provider takes a request for more, so a larger cap must not swamp the totals
_MAX_DEPTH = 3
_MAX_KEY = 32
_MAX_USAGE = 64 * 1024
# Outside strings, an `n` begins a null.
_TOKEN = re.compile(rb'[{}n]|"(?P<text>(?>[^"\\]++|\\.)*+)(?:(?P<closed>")|(?P<escape>\\?)\Z)', re.DOTALL)


@dataclass(frozen=True)
class Reservation:
    """The most that a request may spend on what it carries, as no token is shorter than a byte."""

    input: int = 0
    output: int = 0
    streams: int = 0  # answers that end when the client hangs up; none if the provider may go on
    stored: int = 0  # not reserved, and charged only in place of a figure that does not come
    metered: bool = True

    @property
    def tokens(self) -> int:
        return self.input + self.output


class Spent(NamedTuple):
    """What is charged, and the parts of it that the provider reported. The fields are those of a journal's record."""

    tokens: int = 0
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0


class Meter:
    """Reads one reply: a JSON document, an array of them, or a stream of events.

    It follows only strings and braces and keeps only the usage object, so a reply of any size takes the same memory.
    Usage that no text follows settles the cost, once the model is said to have stopped or the body has ended.
    """

    def __init__(self, reserved: Reservation) -> None:
        self._reserved = reserved
        self._counts = dict.fromkeys((*_INPUT, *_CACHED, *_OUTPUT, *_TOTAL), 0)
        self._text = 0  # bytes of what the model has shown
        self._stopped = False
        self._conclusive = False  # the event that is being read reports the output
        self._current = False  # an event has, and no text has come since
        self._depth = 0
        self._path: list[bytes] = []  # the key of each open object, down to _MAX_DEPTH
        self._key = b""
        self._open_string = b""
        self._usage: bytearray | None = None
        self._usage_depth = 0

    def feed(self, chunk: bytes) -> None:
        data, unread = self._open_string + chunk, len(self._open_string)
        self._open_string = b""
        for token in _TOKEN.finditer(data):
            if token["text"] is not None:
                self._string(token)
            elif token[0] == b"{":
                if self._enter():
                    unread = token.start()
            elif token[0] == b"}":
                self._leave(data, unread, token.end())
            else:
                self._key = b""
        if self._usage is not None and len(self._usage) < _MAX_USAGE:
            self._usage += data[unread : unread + _MAX_USAGE]

    def spent(self, status: int | None, complete: bool, seconds: float = 0) -> Spent:
        """`status` is None if no reply came, and `seconds` is how long the provider had the request."""
        if not self._reserved.metered:
            return Spent()
        read = self._counts["prompt_tokens"] or sum(self._counts[name] for name in _INPUT)  # gateways give both
        cached = min(max(self._counts[name] for name in _CACHED), read)
        written = sum(self._counts[name] for name in _OUTPUT)
        tokens = max(read + written, *(self._counts[name] for name in _TOTAL))
        refused = status is not None and status >= 300
        if not (refused or (self._current and (self._stopped or complete))):
            most_read = read or self._reserved.input + self._reserved.stored
            tokens = max(tokens, most_read + self._most_written(written, seconds))
        return Spent(tokens, read - cached, cached, written)

    def _most_written(self, reported: int, seconds: float) -> int:
        cap = min(self._reserved.output, _MOST_OUTPUT)
        if not self._reserved.streams:
            return cap
        hidden = self._reserved.streams * HIDDEN_PER_SECOND * (math.ceil(seconds) + SECONDS_TO_STOP)
        return min(max(reported, self._text) + hidden, cap)

    def _string(self, token: re.Match[bytes]) -> None:
        key, is_long = self._key, token.end() - token.start() > _MAX_KEY
        text = b"-" if is_long else token["text"]
        is_text = key == b"delta" or (key in _TEXT_KEYS and self._path[1:2] in _TEXT_HOLDERS)
        if is_text and (is_long or token["closed"]):
            self._text, self._current = self._text + len(token["text"]), False
        if token["closed"]:
            self._key = text
            self._stopped |= self._depth <= 2 and (key in _STOP_KEYS or (key == b"type" and text in _LAST_EVENTS))
        else:
            self._open_string = b'"' + text + token["escape"]

    def _enter(self) -> bool:
        """Whether the object that opens here is a usage object."""
        key, self._key = self._key, b""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            return False
        self._path.append(key)
        if tuple(self._path[1:]) not in _USAGE_PATHS:
            return False
        self._usage, self._usage_depth = bytearray(), self._depth
        return True

    def _leave(self, data: bytes, start: int, end: int) -> None:
        if self._usage is not None and self._depth == self._usage_depth:
            self._record(self._usage + data[start:end])
            self._usage = None
        self._key = b""
        self._depth = max(self._depth - 1, 0)
        del self._path[self._depth :]
        if not self._depth:
            self._current, self._conclusive = self._current or self._conclusive, False

    def _record(self, text: bytearray) -> None:
        try:
            usage = json.loads(text)
        except (ValueError, RecursionError):
            return
        # Anthropic lists the steps of a compacted turn apart, and leaves some of them out of the top figures.
        listed = usage.get("iterations")
        steps = [step for step in listed if isinstance(step, dict)] if isinstance(listed, list) else []
        if isinstance(details := usage.get("input_tokens_details") or usage.get("prompt_tokens_details"), dict):
            usage["cached_tokens"] = details.get("cached_tokens")
        opening = self._path[1] == b"message"  # Anthropic's first event, which always says that one token was written
        self._conclusive = not opening and any(_count(each.get(n)) for each in (usage, *steps) for n in _CONCLUSIVE)
        for name, earlier in self._counts.items():
            # A stream repeats running totals, so the largest is the last.
            in_steps = sum(_count(step.get(name)) for step in steps)
            self._counts[name] = max(earlier, _count(usage.get(name)), in_steps)


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0
