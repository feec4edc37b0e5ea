"""Reads a model request, once: what it asks the provider to do, which models it names, and what it may cost.

The body is held until all of it has passed. A compressed one goes on inflated, so the provider gets the very bytes
that were read.
"""

import re
from decimal import Decimal
from urllib.parse import unquote, unquote_plus

from airlock.library.policy import Reason, Revision, glob, model_apis
from airlock.tokens import DEFAULT_OUTPUT, HIDDEN_INPUT, UNBOUNDED, Reservation

from ..messages import Request, coding, values
from ..refusal import Refusal
from .api import Api
from .coding import Inflater
from .json_values import ROOT, Fields, JsonValues, NotJson, Place, Unreadable, Value
from .providers import APIS

MAX_BODY = 32 * 1024 * 1024  # once inflated; the providers take no more
_SLICE = 512 * 1024  # the parser starts an unfinished string anew with each, and keeps an event for each value in it

# Providers read a body as JSON under these, or not at all. curl sends the form's type unless it is told another.
_JSON_TYPE = re.compile(r'((application/(json|x-www-form-urlencoded)|text/plain)(\s*;\s*charset="?utf-?8"?)?;?)?', re.I)
_MODEL_IN_PATH = re.compile(r"/([^/]+):(\w+)/?$")
_COUNTING_ONLY = re.compile(r"/v1/messages/count_tokens|/v1/responses/input_tokens|/v1\w*/models/[\w.-]+:countTokens")
_NUMBER = re.compile(r"\s*[+-]?\d{1,30}(\.\d*)?([eE][+-]?\d{1,2})?\s*", re.ASCII)
_ANY_CAP = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_UNKNOWN = Api({}, (), _ANY_CAP, ("n", "best_of"))
_TOP_LEVEL = {*_UNKNOWN.caps, *_UNKNOWN.choices, "stream", "background"}


def require_tool(revision: Revision, tool: str, where: str) -> None:
    if tool not in revision.model_tools:
        detail = f"It is asked for in {where}. Leave that out, or have the operator add {tool} to guard.model_tools."
        raise Refusal(Reason.MODEL_TOOL, f"guard.model_tools does not have {tool}", detail)


class ModelRequest:
    """With no `api`, only the model's name and the cost are looked for, and the body need not be JSON."""

    model = ""  # the first choice
    price = Reservation()

    def __init__(self, head: Request, api: str, revision: Revision) -> None:
        self._head, self._revision, self._known, self._api = head.copy(), revision, api in APIS, APIS.get(api, _UNKNOWN)
        self._json: JsonValues | None = JsonValues(self._api.place if self._known else _place_in_any)
        self._inflater: Inflater | None = None
        self.body, self._parsed = bytearray(), 0
        self._request: Fields = {}
        self._cap = self._choices = self._fallbacks = self._fallback_cap = 0
        self._streams: bool | None = None  # if the path says
        self._check_size(head.length or 0)
        if self._api.parameters is not None:
            self._check_query(self._api.parameters)
        if api == "gemini" and (call := _MODEL_IN_PATH.search(unquote(head.path))):
            self.model, self._streams = self._check_model(call[1]), call[2] == "streamGenerateContent"

    def feed(self, data: bytes, end: bool) -> None:
        try:
            if data and not self.body and self._inflater is None:
                self._begin()
            for piece in self._inflater.feed(data, end) if self._inflater else (data,):
                self._check_size(len(self.body) + len(piece))
                self.body += piece
                while len(self.body) - self._parsed >= _SLICE:
                    self._parse(end=False)
            if end and self.body:
                self._parse(end=True)
                self._finish()
        except ValueError as error:
            raise _unreadable(str(error)) from None

    def release(self) -> bytes:
        """The body that has passed. Nothing of it stays here."""
        body, self.body, self._json, self._inflater, self._request = bytes(self.body), bytearray(), None, None, {}
        return body

    def _begin(self) -> None:
        types = values(self._head.headers, b"content-type")
        if self._known and not all(map(_JSON_TYPE.fullmatch, types)):
            raise Unreadable("its Content-Type is not application/json in UTF-8")
        if coded := coding(self._head.headers):
            self._inflater = Inflater(coded)

    def _parse(self, end: bool) -> None:
        data = bytes(memoryview(self.body)[self._parsed : self._parsed + _SLICE])
        self._parsed += len(data)
        try:
            for place, value in self._json.feed(data, end) if self._json else ():
                self._check(place, value)
        except NotJson:
            if self._known or self._revision.models:
                raise
            self._json = None

    def _check(self, place: Place, value: Value) -> None:
        if self._known and (tool := self._api.needs(place.name, value)):
            require_tool(self._revision, tool, place.name)
        if place.name == "model":
            self._check_model(value)
        elif place.name == "fallbacks":  # each may read the input again, and answer in full
            self._fallbacks += 1
            if isinstance(value, dict):
                self._fallback_cap = max(self._fallback_cap, _largest(value, self._api.caps))
            else:
                self._check_model(value)  # `default` leaves the choice to the provider
        if place.name == self._api.settings and place.top and isinstance(value, dict):
            self._cap = max(self._cap, _largest(value, self._api.caps))
            self._choices = max(self._choices, _largest(value, self._api.choices))
        if place is ROOT and isinstance(value, dict):
            self._request = value

    def _check_model(self, value: Value | None) -> str:
        """The name, if it is fit for the journal."""
        name = value.removeprefix("models/") if isinstance(value, str) else ""
        name = name if model_apis.MODEL_NAME.fullmatch(name) else ""
        if (allowed := self._revision.models) and not (name and any(glob(pattern, name) for pattern in allowed)):
            asked = f"The request names {name}." if name else "Guard finds no model's name in the request."
            raise Refusal(Reason.MODEL_NOT_ALLOWED, f"guard.models is {', '.join(allowed)}", asked)
        return name

    def _finish(self) -> None:
        request, is_batch = self._request, "batch" in unquote(self._head.path).lower()
        if not self.model and not (self._known and is_batch):  # there each request has its own
            self.model = self._check_model(request.get("model"))
        if is_batch:  # it runs after the reply, so its cost is never reported
            self.price = Reservation(len(self.body), UNBOUNDED)
        elif not _COUNTING_ONLY.fullmatch(self._head.path):
            cap, choices = max(self._cap or DEFAULT_OUTPUT, self._fallback_cap), self._choices or 1
            streams = request.get("stream") is True if self._streams is None else self._streams
            streams &= request.get("background") in (None, False)
            read, attempts = len(self.body) + HIDDEN_INPUT, 1 + self._fallbacks
            self.price = Reservation(read * attempts, cap * choices * attempts, choices if streams else 0)

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY:
            raise _unreadable(f"it is over {MAX_BODY >> 20} MiB", status=413)

    def _check_query(self, allowed: tuple[str, ...]) -> None:
        if any(
            unquote_plus(pair.partition("=")[0]) not in ("", *allowed) for pair in re.split("[&;]", self._head.query)
        ):
            raise _unreadable(f"its query may have only {', '.join(allowed)}; put the rest in the body")


def _place_in_any(parent: str, key: str) -> Place:
    name = key[:128]
    return Place(name, wanted=name == "model", free_form=bool(parent) or name not in (*_TOP_LEVEL, "model"))


def _largest(fields: Fields, keys: tuple[str, ...]) -> int:
    """0 if none is set. Providers take a number in quotes too."""
    given = [str(fields[key]) for key in keys if fields.get(key) is not None]
    if not all(map(_NUMBER.fullmatch, given)):
        raise Unreadable(f"{' or '.join(keys)} is not a number")
    return max([0, *(int(Decimal(text)) for text in given)])


def _unreadable(why: str, status: int = 400) -> Refusal:
    return Refusal(Reason.UNINSPECTABLE, detail=f"The model request cannot be checked: {why}.", status=status)
