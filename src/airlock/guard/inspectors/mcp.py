"""MCP over HTTP, revisions 2025-03-26 to 2026-07-28. The body decides; headers only have to agree with it."""

import base64
from dataclasses import dataclass, replace
from typing import ClassVar

from airlock.library.policy import Decision, McpRules, Reason, l7

from ..messages import Headers, Request
from ..refusal import Refusal
from .fields import Fields
from .heads import values
from .interface import capped, in_json, unreadable
from .listing import EventListing, Listing
from .message import Message

MAX_BATCH = 100
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32600, -32601, -32602
_OWN_HEADERS = (b"mcp-method", b"mcp-name", b"mcp-session-id")
_BODILESS = ("GET", "HEAD", "OPTIONS", "DELETE")


@dataclass(frozen=True)
class Call:
    id: str | int | None
    method: str | None  # None in the client's answer to a request of the server.
    name: str | None  # The tool, prompt or resource.


class Mcp:
    markers: ClassVar = {
        b"json": rb"""jsonrpc["']?\n?[:=/#]|method["']?\n?(?:[/#]|[:=]\n?["']?\w+/)""",
        b"field": rb"jsonrpc",
    }

    def __init__(self, rules: McpRules) -> None:
        self._rules = rules
        self._lists_tools = False

    def claims(self, head: Request) -> bool:
        return bool(self._rules.paths) or any(name in _OWN_HEADERS for name, _ in head.headers)

    def recognises(self, message: Message) -> bool:
        in_fields = any(fields.has("jsonrpc") or _names_method(fields) for fields in (message.url, message.form))
        return in_fields or any(map(_is_rpc, message.members or ()))

    def may_open(self, text: str) -> bool:
        return False

    def check(self, message: Message) -> None:
        calls = _calls(message)
        _check_headers(message.head.headers, calls)
        self._lists_tools = any(call.method == "tools/list" for call in calls)
        for decision in map(self._decide, calls):
            if not decision.allowed:
                raise replace(_deny(decision, calls, message.is_batch), origin=decision.origin)

    def reword(self, problem: Refusal) -> Refusal:
        detail = f"l7.mcp: {problem.rule}"
        return in_json(Reason.UNINSPECTABLE, detail, problem.status, _error(None, _INVALID_REQUEST, detail))

    def may_list_tools(self, head: Request) -> bool:
        """A result can also arrive on a GET stream, when the client resumes a broken one."""
        listens = head.method == "GET" and "text/event-stream" in ",".join(values(head.headers, b"accept")).lower()
        return self._lists_tools or listens

    def listing(self, headers: Headers) -> Listing | None:
        kind = ",".join(values(headers, b"content-type")).lower()
        if "text/event-stream" in kind:
            return EventListing(self._allows_tool)
        return Listing(self._allows_tool) if self._lists_tools and "json" in kind else None

    def _allows_tool(self, name: str) -> bool:
        return l7.mcp_tool(self._rules, name).allowed

    def _decide(self, call: Call) -> Decision:
        if call.method is None:
            return Decision(Reason.ALLOWED, "an answer to the server calls nothing")
        decision = l7.mcp_method(self._rules, call.method)
        if decision.allowed and call.method == "tools/call":
            return l7.mcp_tool(self._rules, call.name or "")
        return decision


def _names_method(fields: Fields) -> bool:
    """Some servers do not insist on "jsonrpc". A "method" alone is common in other APIs, but not with a slash."""
    return any(isinstance(name, str) and ("/" in name or fields.has("params")) for name in fields.all("method"))


def _is_rpc(member: object) -> bool:
    return isinstance(member, Fields) and (member.has("jsonrpc") or _names_method(member))


def _calls(message: Message) -> list[Call]:
    if message.url.has("jsonrpc", "method", "params") or message.form.has("jsonrpc", "method", "params"):
        raise unreadable("a call must be a JSON body, not a form or a URL")
    if not message.has_body and message.head.method in _BODILESS:
        return []
    if not message.members or len(message.members) > MAX_BATCH:
        raise unreadable(f"the body must be strict JSON: one JSON-RPC message, or a batch of up to {MAX_BATCH}")
    return [_call(member) for member in message.members]


def _call(member: object) -> Call:
    if not isinstance(member, Fields):
        raise unreadable("a JSON-RPC message must be an object")
    _, identifier, method, params = map(member.one, ("jsonrpc", "id", "method", "params"))
    identifier = identifier if isinstance(identifier, str | int) else None
    if not member.has("method") and member.has("result", "error"):
        return Call(identifier, None, None)
    if not isinstance(method, str) or not method.isprintable():
        raise unreadable("a JSON-RPC message needs a method, a result or an error")
    name = params.one("uri" if method.startswith("resources/") else "name") if isinstance(params, Fields) else None
    if method == "tools/call" and not (isinstance(name, str) and name.isprintable()):
        raise unreadable("tools/call needs the tool's name in params.name")
    return Call(identifier, method, name if isinstance(name, str) else None)


def _check_headers(headers: Headers, calls: list[Call]) -> None:
    """A gateway may route on these while the server acts on the body."""
    methods = {call.method for call in calls} or {None}
    names = {call.name for call in calls} or {None}
    if any({value} != methods for value in values(headers, b"mcp-method")):
        raise unreadable("the Mcp-Method header disagrees with the body", status=400)
    # Extensions mirror other parameters in Mcp-Name, such as a task's id.
    unnamed = names == {None} and None not in methods
    if not unnamed and any({_header_text(value)} != names for value in values(headers, b"mcp-name")):
        raise unreadable("the Mcp-Name header disagrees with the body", status=400)


def _header_text(value: str) -> str:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        raise unreadable("the Mcp-Name header is not valid Base64", status=400) from None


def _deny(decision: Decision, calls: list[Call], batch: bool) -> Refusal:
    """With status 200, since 401 starts OAuth and 400, 404 and 405 make clients try another transport."""
    code = _INVALID_PARAMS if decision.reason is Reason.MCP_TOOL else _NO_SUCH_METHOD
    detail = capped(decision.rule)
    errors = [_error(call.id, code, detail) for call in calls if call.method is not None and call.id is not None]
    if not errors:  # Nobody waits for the answer to a notification, so only the status can say no.
        return in_json(decision.reason, detail, 403, _error(None, code, detail))
    return in_json(decision.reason, detail, 200, errors if batch else errors[0])


def _error(identifier: str | int | None, code: int, detail: str) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": f"Denied by Airlock: {detail}"}}
