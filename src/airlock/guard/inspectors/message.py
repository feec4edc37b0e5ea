"""A request read in every way that a server might read it, whatever its Content-Type claims."""

import codecs
import json
import re
from typing import ClassVar, Protocol

from ..messages import Request
from ..refusal import Refusal
from .fields import Fields, from_form, from_json
from .heads import may_be_form


class Message:
    def __init__(self, head: Request, body: bytes | None) -> None:
        """`body` is None when there is one that will not be read."""
        self.head, self.has_body = head, body != b""
        self.url = from_form(head.query)
        self.text = as_text(body or b"")  # Empty when the body is binary, or too large to hold.
        self.members = from_json(self.text)
        self.form = from_form(self.text) if self.members is None or may_be_form(head) else Fields()

    @property
    def is_batch(self) -> bool:
        return self.text.lstrip().startswith("[")


class Inspector(Protocol):
    """The rules of one protocol whose calls are whole requests."""

    # What gives the protocol away in a body that cannot be parsed. They match text as `watch.Watch` flattens it.
    markers: ClassVar[dict[bytes, bytes]]

    def claims(self, head: Request) -> bool:
        """Whether the head alone says that this is the protocol, so that any other body is refused."""

    def recognises(self, message: Message) -> bool: ...

    def may_open(self, text: str) -> bool:
        """Whether a body that starts so may be a call in a form that has no markers."""

    def check(self, message: Message) -> None:
        """Refuses a message that is recognised or claimed, unless the rules allow it."""

    def reword(self, problem: Refusal) -> Refusal:
        """Give a refusal of what cannot be read in the protocol's own words."""


def as_text(body: bytes) -> str:
    """JSON may come in UTF-8, 16 or 32, and libraries tell which from the first bytes."""
    return body.decode(json.detect_encoding(body), "replace").lstrip("\ufeff")


def is_binary(start: bytes) -> bool:
    """Whether these first bytes already rule out text in any of those encodings."""
    if len(start) < 4:
        return False
    encoding = json.detect_encoding(start)
    opening = codecs.getincrementaldecoder(encoding)("replace").decode(start[:16])
    # With no byte order mark, a gRPC message's length can pass for one wide character, but not for two.
    checked = opening[: 2 if encoding.endswith(("-be", "-le")) else 1]
    return re.fullmatch(r"[\s!-~\ufeff]*", checked) is None
