"""GraphQL over HTTP: JSON bodies and batches, URLs, forms, and a document as the whole body."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from airlock.library.policy import Decision, GraphqlRules, Reason, l7, loose_segments

from ..messages import Request
from ..refusal import Refusal
from .documents import MAX_TOKENS, Operation, looks_like_document, may_open_document
from .fields import Fields, from_json
from .heads import content_type
from .interface import capped, in_json, unreadable
from .message import Message

MAX_BATCH = 100
_STORED = ("documentId", "doc_id", "queryId")  # Ways to name a document that the server keeps.
_NEEDS_TEXT = "a persisted query cannot be checked; send the document itself"


class Graphql:
    markers: ClassVar = {
        b"json": rb"""(?:query|persistedquery|documentid)["']?\n?(?:[/#]|[:=]\n?[^{\n])|sha256hash["':]""",
        b"field": rb"query|operations|extensions|documentid",
    }

    def __init__(self, rules: GraphqlRules) -> None:
        self._rules = rules

    def claims(self, head: Request) -> bool:
        posted_to_endpoint = head.method == "POST" and loose_segments(head.path)[-1:] == ["graphql"]
        return bool(self._rules.paths) or posted_to_endpoint or "application/graphql" in content_type(head)

    def recognises(self, message: Message) -> bool:
        places = (message.url, message.form, *(message.members or ()))
        return _is_document(message) or any(isinstance(each, Fields) and _is_request(each) for each in places)

    def may_open(self, text: str) -> bool:
        return may_open_document(text)

    def check(self, message: Message) -> None:
        for decision in self._decisions(message):
            if not decision.allowed:
                raise replace(_refusal(decision.reason, capped(decision.rule), 403), origin=decision.origin)

    def reword(self, problem: Refusal) -> Refusal:
        # Apollo's clients take these words as their cue to send the document.
        cue = ("PersistedQueryNotSupported",) if problem.rule == _NEEDS_TEXT else ()
        return _refusal(Reason.UNINSPECTABLE, f"l7.graphql: {problem.rule}", problem.status, *cue)

    def _decisions(self, message: Message) -> Iterator[Decision]:
        tokens = MAX_TOKENS  # For the whole batch.
        for request in _requests(message):
            operation = Operation(*_document_and_name(request), max_tokens=tokens)
            if message.url.one("operationName") not in (None, "", operation.name):
                raise unreadable("the URL and the body name different operations")
            tokens -= operation.tokens
            yield l7.graphql_operation(self._rules, operation.name, operation.kind)
            yield from (l7.graphql_field(self._rules, name) for name in operation.root_fields)
            if self._rules.git and operation.kind != "query":
                if message.head.query:
                    raise unreadable("a mutation's URL may have no query, which could replace its variables")
                for name, repository in operation.arguments(request.one("variables"), "input", "repositoryId"):
                    yield l7.github_mutation(self._rules.git, name, repository)


def _is_document(message: Message) -> bool:
    return message.members is None and looks_like_document(message.text)


def _is_request(fields: Fields) -> bool:
    return (
        any(isinstance(text, str) and looks_like_document(text, in_field=True) for text in fields.all("query"))
        or any(_extensions(value).has("persistedQuery") for value in fields.all("extensions"))
        or (fields.has(*_STORED) and fields.has("variables", "operationName"))
    )


def _extensions(value: object) -> Fields:
    """In a URL or a form they are JSON in a string."""
    members = from_json(value) if isinstance(value, str) else [value]
    return members[0] if members and isinstance(members[0], Fields) else Fields()


def _requests(message: Message) -> list[Fields]:
    """Every request that a server could find. Some merge the URL with the body, so only one may hold any."""
    url = message.url
    if url.has("query", "extensions", "id", *_STORED):
        if message.has_body:
            raise unreadable("the request is in both the URL and the body")
        return [url]
    if not message.has_body and message.head.method in ("GET", "HEAD", "OPTIONS"):
        return []
    members = message.members or []
    if "multipart" in content_type(message.head):
        raise unreadable("a multipart request cannot be checked; send JSON")
    if len(members) > MAX_BATCH or not all(isinstance(member, Fields) for member in members):
        raise unreadable(f"a batch holds up to {MAX_BATCH} objects")
    requests = [member for member in members if isinstance(member, Fields)]
    if message.form.has("query", "extensions", "id", *_STORED):
        requests.append(message.form)
    if _is_document(message):
        requests.append(Fields([("query", message.text)]))
    if not requests:
        raise unreadable("the body is not a GraphQL request in strict JSON, a form or a document")
    return requests


def _document_and_name(request: Fields) -> tuple[str, str | None]:
    text, name = request.one("query"), request.one("operationName")
    persisted = _extensions(request.one("extensions")).one("persistedQuery")
    if any(request.one(key) for key in ("id", *_STORED)) or (persisted is not None and not _hashes_to(text, persisted)):
        raise unreadable(_NEEDS_TEXT)
    if not isinstance(text, str) or not isinstance(name, str | None):
        raise unreadable('"query" must be a string, and so must "operationName" if it is given')
    return text, name or None


def _hashes_to(text: object, persisted: object) -> bool:
    """A server may run what it keeps under the hash, and never look at the text beside it."""
    if not isinstance(text, str) or not isinstance(persisted, Fields):
        return False
    return persisted.one("sha256Hash") == hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _refusal(reason: Reason, detail: str, status: int, *cues: str) -> Refusal:
    errors = [{"message": f"Denied by Airlock: {detail}", "extensions": {"code": "FORBIDDEN"}}]
    return in_json(reason, detail, status, {"errors": [*({"message": cue} for cue in cues), *errors]})
