"""GitHub's API gives a token for cloning with each private repository that it describes, at any depth of an answer.

REST has one name for it, and its value is dropped as the answer streams. That leaves what a public repository has.
GraphQL answers under any name that the query likes, so there the query is refused.
"""

import re

from airlock.library.policy import Reason, is_ambiguous, loose_segments

from ..messages import Request
from ..refusal import Refusal
from .heads import coding
from .interface import unreadable

_API_HOST = re.compile(r"api\.(github|[\w-]+\.ghe)\.com")
_ENTERPRISE_PATHS = (["api", "v3"], ["api", "graphql"])
_A_FILE = re.compile(r"(/api/v3)?/repos/[\w.-]+/[\w.-]+/(contents|readme|git/blobs)(/.*)?")
_BEFORE_VALUE = re.compile(rb'"temp_clone_token" {0,8}: {0,8}"')
# Any letter may be escaped, as JSON or a form does it.
_IN_QUERY = re.compile(rb"".join(rb"(?:%c|(?:\\u00|%%)(?i:%x))" % (letter, letter) for letter in b"tempCloneToken"))
_LONGEST_MATCH = 128


class CloneTokens:
    """Those of one exchange."""

    def __init__(self, host: str, head: Request) -> None:
        segments, unclear = loose_segments(head.path), is_ambiguous(head.path)
        is_api = bool(_API_HOST.fullmatch(host)) or segments[:2] in _ENTERPRISE_PATHS
        is_api |= unclear and "api" in segments
        self._is_graphql = is_api and (unclear or any(each.startswith("graphql") for each in segments[:2]))
        self._describes = is_api and (unclear or not _A_FILE.fullmatch(head.path))
        self._is_compressed = bool(coding(head.headers))
        self._asked, self._answered = head.query.encode("latin-1"), b""
        self._in_value = False

    def read_call(self, data: bytes) -> None:
        if not self._is_graphql:
            return
        if self._is_compressed:
            raise unreadable("a compressed query could ask GitHub for a token; send it plain")
        if _IN_QUERY.search(text := self._asked + data):
            raise Refusal(Reason.CREDENTIAL_WITHHELD, "the query asks for tempCloneToken", "Leave that field out.")
        self._asked = text[-_LONGEST_MATCH:]

    def feed(self, data: bytes) -> bytes:
        """Nothing is held back, since the name comes before the value."""
        if not self._describes:
            return data
        text, at, kept = self._answered + data, len(self._answered), []
        starts = [found.end() for found in _BEFORE_VALUE.finditer(text) if found.end() > at]
        for start in [at] * self._in_value + starts:
            kept.append(text[at:start])
            end = text.find(b'"', start)
            at, self._in_value = len(text) if end < 0 else end, end < 0
        self._answered = text[-_LONGEST_MATCH:]
        return b"".join([*kept, text[at:]])
