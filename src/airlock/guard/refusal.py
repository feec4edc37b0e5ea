"""The one way in which Guard says no, and how that reads to an HTTP client."""

from __future__ import annotations

import json
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

from airlock.library.policy import INTERNAL, Decision, Reason
from airlock.protocol import events

from .messages import GuestSide, Response

_STATUS = {
    Reason.BAD_REQUEST: 400,
    Reason.REQUEST_TOO_LARGE: 413,
    Reason.RESPONSE_TOO_LARGE: 413,
    Reason.BYTES_IN_LIMIT: 413,
    Reason.BYTES_OUT_LIMIT: 413,
    Reason.RATE_LIMIT: 429,
    Reason.CONCURRENCY_LIMIT: 429,
    Reason.TOKEN_BUDGET: 429,
    Reason.INTERNAL_ERROR: 500,
    Reason.RESOLVE_FAILED: 502,
    Reason.UPSTREAM_UNREACHABLE: 502,
    Reason.UPSTREAM_TLS: 502,
    Reason.UPSTREAM_FAILED: 502,
    Reason.UNREADABLE_RESPONSE: 502,
    Reason.SECRET_MISSING: 503,
    Reason.CUT: 503,
}
_ERROR_TYPES = {403: "permission_error", 413: "request_too_large", 429: "rate_limit_error"}
_GRPC_STATUS = {400: b"3", 413: b"8", 429: b"8"}
_GOOGLE_STATUS = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED"}
HOW_TO_PROPOSE = (
    f"To propose a change, which an operator must approve: curl http://{INTERNAL}/proposals "
    """-d '{"allow": ["HOST:PORT"], "reason": "WHY"}'"""
)
_HOW_TO_LOOK = f"See this sandbox's policy, and how to propose a change, at http://{INTERNAL}/"


@dataclass(frozen=True)
class Answer:
    """A whole response of Guard's own."""

    status: int
    content_type: str
    body: bytes
    headers: tuple[tuple[bytes, bytes], ...] = ()
    after_body: bool = False  # for a client that misreads an answer which comes while it is still sending

    async def send(self, guest: GuestSide) -> None:
        while self.after_body and not guest.ended:
            await guest.wait()
            guest.take()
        headers = ((b"content-type", self.content_type.encode()), *self.headers)
        guest.respond(Response(self.status, headers, len(self.body)))
        await guest.send(self.body, True)


class Refused(Exception):
    """`rule` and `detail` go to the journal and to the guest, so they hold no header value, query or body."""

    def __init__(
        self,
        reason: Reason,
        rule: str = "",
        *,
        detail: str = "",
        address: str = "",
        status: int = 0,
        retry_after: int = 0,
        answer: Answer | None = None,
    ) -> None:
        self.reason, self.rule, self.detail, self.address = reason, rule, detail, address
        self.status = answer.status if answer else status or _STATUS.get(reason, 403)
        self._retry_after, self._answer = retry_after, answer

    @property
    def verdict(self) -> events.Verdict:
        return events.Verdict.ERROR if self.status in (500, 502) else events.Verdict.DENY

    def answer(self, model: bool = False, grpc: bool = False) -> Answer:
        """In the shape that the client will show: text, a model provider's error, or a gRPC status."""
        if self._answer is not None:
            return self._answer
        # A guest must not learn which of its values are canaries.
        reason = Reason.CUT if self.reason.is_canary else self.reason
        headers = [(b"x-airlock-reason", reason.encode())]
        if self._retry_after:
            headers.append((b"retry-after", b"%d" % self._retry_after))
        if reason is Reason.TOKEN_BUDGET and self._retry_after > 60:
            headers.append((b"x-should-retry", b"false"))
        lines = [f"Airlock refused this request ({reason}). {reason.sentence}"]
        if reason is self.reason:
            lines += filter(None, (self.rule and f"Rule: {self.rule}.", self.detail, self._advice()))
        if grpc:
            headers.append((b"grpc-status", _GRPC_STATUS.get(self.status, b"14" if self.status >= 500 else b"7")))
            headers.append((b"grpc-message", quote(" ".join(lines), safe=" :/,()", errors="replace").encode()))
            return Answer(HTTPStatus.OK, "application/grpc", b"", tuple(headers))
        if model:
            body = _provider_error(self.status, reason, " ".join(lines))
            return Answer(self.status, "application/json", body, tuple(headers))
        body = "\n".join([*lines, ""]).encode(errors="replace")
        return Answer(self.status, "text/plain; charset=utf-8", body, tuple(headers))

    def _advice(self) -> str:
        if self.reason in (Reason.HOST_NOT_ALLOWED, Reason.PORT_NOT_ALLOWED):
            return HOW_TO_PROPOSE
        return _HOW_TO_LOOK if self.status == HTTPStatus.FORBIDDEN else ""


def require(verdict: Decision, address: str = "") -> Decision:
    if not verdict.allowed:
        raise Refused(verdict.reason, verdict.rule, address=address)
    return verdict


def _provider_error(status: int, reason: Reason, message: str) -> bytes:
    """One document that Anthropic's, OpenAI's and Google's clients each read as their own, on any host."""
    kind, google = ("api_error", "UNAVAILABLE") if status >= 500 else ("invalid_request_error", "INVALID_ARGUMENT")
    error = {
        "type": _ERROR_TYPES.get(status, kind),
        "message": message,
        "param": None,
        "code": status,
        "status": _GOOGLE_STATUS.get(status, google),
        "reason": reason,
    }
    return json.dumps({"type": "error", "error": error}).encode()
