"""Reads a model request, once: what it asks the provider to do, which models it names, and what it may cost.

The body is held until all of it has passed. A compressed one goes on inflated, so the provider gets the very bytes
that were read.
"""

import base64
import re
from dataclasses import replace
from urllib.parse import unquote, unquote_plus

from airlock.library.policy import Reason, Revision, glob, model_apis
from airlock.tokens import Reservation

from ..messages import Request
from ..refusal import Refusal
from . import clouds, providers
from .api import Api
from .coding import Inflater
from .heads import coding, values
from .json_values import ROOT, Fields, JsonValues, NotJson, Place, Unreadable, Value
from .price import Price

APIS = providers.APIS | clouds.APIS
MAX_WRAPPED = 8 * 1024 * 1024  # of a request inside another, which is in memory several times over
MAX_BODY = 32 * 1024 * 1024  # once inflated; the providers take no more
MAX_INFLATED_PARTS = 3_000_000  # keys, values and brackets. One read can bring them all, and Guard does nothing else.
_SLICE = 512 * 1024  # the parser starts an unfinished string anew with each, and keeps an event for each part in it

# Providers read a body as JSON under these, or not at all. curl sends the form's type unless it is told another.
_JSON_TYPE = re.compile(r'((application/(json|x-www-form-urlencoded)|text/plain)(\s*;\s*charset="?utf-?8"?)?;?)?', re.I)
_MODEL_KEYS = ("model", "model_name", "auto_mode")  # the last lets Vertex choose, and so names none
_UNKNOWN = Api({}, (), caps=("max_tokens", "max_completion_tokens", "max_output_tokens"), choices=("n", "best_of"))


def api_of(head: Request) -> str:
    try:
        api = model_apis.api_of(head.path)
    except ValueError:
        raise Refusal(Reason.AMBIGUOUS_PATH, detail="Write the path as the provider does.") from None
    if api and head.websocket:
        raise Refusal(Reason.UPGRADE_REFUSED, "a model's requests cannot be read in a WebSocket", status=426)
    return api


def require_tool(revision: Revision, tool: str, where: str) -> None:
    if tool not in revision.model_tools:
        detail = f"It is asked for in {where}. Leave that out, or have the operator add {tool} to guard.model_tools."
        raise Refusal(Reason.MODEL_TOOL, f"guard.model_tools does not have {tool}", detail)


class ModelRequest:
    """At an API that Guard does not know, only the model and the cost are looked for, and the body need not be JSON."""

    model = ""  # the first choice
    size = 0  # of the body so far, inflated

    def __init__(self, head: Request, api: str, revision: Revision) -> None:
        self._head, self._revision = replace(head), revision
        self._known, self._api = api in APIS, APIS.get(api, _UNKNOWN)
        self._json: JsonValues | None = JsonValues(self._api.place if self._known else _place_in_unknown)
        self._inflater: Inflater | None = None
        self._price = Price(self._api, head.path)
        self._request: Fields = {}
        self._slices, self._unparsed = list[bytes](), bytearray()
        self.price = Reservation(metered=not self._known)  # with no body, a reply only repeats an earlier one's usage
        _check_size(head.length or 0)
        if api == "search":
            require_tool(revision, "web_search", "the path")
        if (allowed := self._api.parameters) is not None and not _names_in(head.query) <= set(allowed):
            raise _unreadable(f"its query may have only {', '.join(allowed)}; put the rest in the body")
        if self._known and (named := self._api.model_in_path.search(unquote(head.path))):
            self.model = self._check_model(name := named[1] or named[2])
            if where := self._api.other_in_head(head, name):
                require_tool(revision, "other", where)

    def feed(self, data: bytes, end: bool) -> None:
        try:
            if data and not (self.size or self._inflater):
                self._begin()
            for piece in self._inflater.feed(data, end) if self._inflater else (data,):
                self.size += len(piece)
                _check_size(self.size)
                self._unparsed += piece
                while len(self._unparsed) >= _SLICE:
                    self._parse(end=False)
            if end and self.size:
                self._parse(end=True)
                self._finish()
        except ValueError as error:
            raise _unreadable(str(error)) from None

    def release(self) -> bytes:
        """The body that has passed. Nothing of it stays here."""
        body, self._slices = b"".join(self._slices), []
        self._json = self._inflater = None
        return body

    def _begin(self) -> None:
        if self._known and not all(map(_JSON_TYPE.fullmatch, values(self._head.headers, b"content-type"))):
            raise Unreadable("its Content-Type is not application/json in UTF-8")
        if coded := coding(self._head.headers):
            self._inflater = Inflater(coded)

    def _parse(self, end: bool) -> None:
        self._slices.append(data := bytes(memoryview(self._unparsed)[:_SLICE]))
        del self._unparsed[:_SLICE]
        if self._json is None:
            return
        if self._inflater and self._json.parts > MAX_INFLATED_PARTS:
            raise Unreadable(f"it inflates to over {MAX_INFLATED_PARTS:,} keys and values; send it uncompressed")
        try:
            for place, value in self._json.feed(data, end):
                self._check(place, value)
        except NotJson:
            if self._known:
                raise
            self._json = None

    def _check(self, place: Place, value: Value) -> None:
        if self._known and (tool := self._api.needs(place.name, value)):
            require_tool(self._revision, tool, place.name or "a field of the request, or the lack of one")
        if place.whole:
            self._check_wrapped(self._api.wraps[place.name], value)
        if place.name in _MODEL_KEYS or (place.name == "fallbacks" and not isinstance(value, dict)):
            self._check_model(value)
        if place is ROOT and isinstance(value, dict):
            self._request = value
        self._price.see(place, value)

    def _check_wrapped(self, api: str, value: Value) -> None:
        if not isinstance(value, str) or len(value) > MAX_WRAPPED:
            raise Unreadable(f"the request inside it is not base64 of at most {MAX_WRAPPED >> 20} MiB")
        inner = ModelRequest(replace(self._head, headers=(), length=None), api, self._revision)
        inner.feed(base64.b64decode(value, validate=True), end=True)

    def _check_model(self, value: Value | None) -> str:
        """The name, if it is fit for the journal."""
        name = value.removeprefix("models/") if isinstance(value, str) else ""
        name = name if model_apis.MODEL_NAME.fullmatch(name) else ""
        if (allowed := self._revision.models) and not (name and any(glob(pattern, name) for pattern in allowed)):
            asked = f"The request names {name}." if name else "Guard finds no model's name in the request."
            raise Refusal(Reason.MODEL_NOT_ALLOWED, f"guard.models is {', '.join(allowed)}", asked)
        return name

    def _finish(self) -> None:
        request = self._request if self._json else {}
        if not self.model and not (self._known and self._price.is_batch):  # there each request has its own
            self.model = self._check_model(request.get("model"))
        self.price = self._price.reservation(request, self.size)


def _place_in_unknown(parent: str, key: str) -> Place:
    """Only the top level is read. Servers in Go take `Model` for `model`."""
    name = "model" if key[:6].lower() == "model" else key[:128]
    is_read = not parent and name in (*_UNKNOWN.caps, *_UNKNOWN.choices, "model", "stream", "background")
    return Place(name, wanted=name == "model", free_form=not is_read)


def _names_in(query: str) -> set[str]:
    return {unquote_plus(pair.partition("=")[0]) for pair in re.split("[&;]", query) if pair}


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise _unreadable(f"it is over {MAX_BODY >> 20} MiB", status=413)


def _unreadable(why: str, status: int = 400) -> Refusal:
    return Refusal(Reason.UNINSPECTABLE, detail=f"The model request cannot be checked: {why}.", status=status)
