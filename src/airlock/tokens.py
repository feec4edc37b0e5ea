"""What a model request may cost, and what its reply says that it did, for Anthropic, OpenAI and Gemini. No I/O."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

DEFAULT_OUTPUT = 128_000  # for a request that sets no cap, or whose cap cannot be read
HIDDEN_INPUT = 512  # providers add a preamble of their own, to describe tools
UNBOUNDED = 2**60  # fits in no budget

_COUNTING_ONLY = re.compile(
    r"(/v1/messages/count_tokens|/v1/responses/input_tokens|/v1\w*/models/[\w.-]+:countTokens)(\?.*)?"
)
_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_CHOICES = ("n", "best_of", "candidateCount", "candidate_count")

_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "prompt_tokens", "promptTokenCount")
_OUTPUT = ("output_tokens", "completion_tokens", "candidatesTokenCount", "thoughtsTokenCount")
_TOTAL = ("total_tokens", "totalTokenCount")
# A Gemini client can have fields left out of the reply, so there only the total shows that none is missing.
_CONCLUSIVE = (*_TOTAL, "output_tokens", "completion_tokens")

# Only the provider writes at these places. A guest can have "usage" echoed deeper, as a tool's input or schema.
_USAGE_PATHS = {(b"usage",), (b"message", b"usage"), (b"response", b"usage"), (b"usageMetadata",)}
_MAX_DEPTH = 3
_MAX_KEY = 32
_MAX_USAGE = 64 * 1024
_TOKEN = re.compile(rb'[{}]|"(?P<text>(?:[^"\\]++|\\.)*+)(?:(?P<closed>")|(?P<escape>\\?)\Z)', re.DOTALL)


@dataclass(frozen=True)
class Reservation:
    input: int = 0
    output: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output


class Spent(NamedTuple):
    """What is charged, and the parts of it that the provider reported. The fields are those of a journal's record."""

    tokens: int = 0
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0


def reservation(target: str, body: bytes | None, length: int) -> Reservation:
    """The most that a request may spend on what it carries, as no token is shorter than a byte.

    `length` is the size of the decoded body, and `body` is None if it was not kept.
    """
    if not length or _COUNTING_ONLY.fullmatch(target):
        return Reservation()
    if "batch" in unquote(target).lower():  # it runs after the reply, so its cost is never reported
        return Reservation(length, UNBOUNDED)
    return Reservation(length + HIDDEN_INPUT, _output_cap(body or b""))


def _output_cap(body: bytes) -> int:
    try:
        request = json.loads(body, object_pairs_hook=tuple)  # pairs, so that a repeated key hides nothing
    except (ValueError, RecursionError):
        return DEFAULT_OUTPUT
    fields = list(request) if isinstance(request, tuple) else []
    for key, value in tuple(fields):
        if key in ("generationConfig", "generation_config") and isinstance(value, tuple):
            fields += value

    def largest(names: tuple[str, ...], default: int) -> int:
        values = [value for key, value in fields if key in names]
        return max((_count(value) or default for value in values), default=default)

    return largest(_OUTPUT_CAPS, DEFAULT_OUTPUT) * largest(_CHOICES, 1)


class Meter:
    """Reads one reply: a JSON document, an array of them, or server-sent events.

    It follows only strings and braces and keeps only the usage object, so a reply of any size takes the same memory.
    """

    def __init__(self, reserved: Reservation) -> None:
        self._reserved = reserved
        self._counts: dict[str, int] = {}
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
            else:
                self._leave(data, unread, token.end())
        if self._usage is not None and len(self._usage) < _MAX_USAGE:
            self._usage += data[unread : unread + _MAX_USAGE]

    def spent(self, status: int | None, complete: bool) -> int:
        """Tokens to charge; `status` is None if no reply came. What was not reported is charged as reserved."""
        read = sum(self._counts.get(name, 0) for name in _INPUT)
        written = sum(self._counts.get(name, 0) for name in _OUTPUT)
        reported = max(read + written, *(self._counts.get(name, 0) for name in _TOTAL))
        refused = status is not None and status >= 300
        whole = complete and any(self._counts.get(name) for name in _CONCLUSIVE)
        if refused or whole:
            return reported
        return max(reported, (read or self._reserved.input) + self._reserved.output)

    def _string(self, token: re.Match[bytes]) -> None:
        text = token["text"] if token.end() - token.start() <= _MAX_KEY else b"-"
        if token["closed"]:
            self._key = text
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

    def _record(self, text: bytearray) -> None:
        try:
            usage = json.loads(text)
        except (ValueError, RecursionError):
            return
        # Anthropic lists the steps of a compacted turn apart, and leaves some of them out of the top figures.
        listed = usage.get("iterations")
        steps = [step for step in listed if isinstance(step, dict)] if isinstance(listed, list) else []
        for name in (*_INPUT, *_OUTPUT, *_TOTAL):
            # A stream repeats running totals, so the largest is the last.
            in_steps = sum(_count(step.get(name)) for step in steps)
            self._counts[name] = max(self._counts.get(name, 0), _count(usage.get(name)), in_steps)


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0
