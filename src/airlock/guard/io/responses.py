"""How a refusal reads to an HTTP client, and sending a response of Guard's own."""

import json
from http import HTTPStatus
from urllib.parse import quote

from airlock import briefing
from airlock.library.policy import Reason, hosts, model_apis

from ..inspectors import aws
from ..inspectors.heads import is_grpc
from ..messages import Request, Response
from ..refusal import LocalResponse, Refusal
from .sides import GuestSide

_ERROR_TYPES = {403: "permission_error", 413: "request_too_large", 429: "rate_limit_error"}
_GRPC_STATUS = {400: b"3", 413: b"8", 429: b"8"}
_GOOGLE_STATUS = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED"}
HOW_TO_PROPOSE = (
    f"To propose a change, which an operator must approve: curl http://{hosts.INTERNAL}/proposals "
    """-d '{"allow": ["HOST:PORT"], "reason": "WHY"}'"""
)
_HOW_TO_LOOK = f"See this sandbox's policy, and how to propose a change, at http://{hosts.INTERNAL}/"


async def send(guest: GuestSide, response: LocalResponse) -> None:
    while response.after_body and not guest.ended:
        await guest.wait()
        guest.take()
    headers = ((b"content-type", response.content_type.encode()), *response.headers)
    guest.respond(Response(response.status, headers, len(response.body)))
    await guest.send(response.body, True)


def of_refusal(refusal: Refusal, model: bool = False, head: Request | None = None) -> LocalResponse:
    """In the shape that the client will show: text, a model provider's or AWS's error, or a gRPC status."""
    if refusal.response is not None:
        return refusal.response
    # A guest must not learn which of its values are canaries.
    reason, status = Reason.CUT if refusal.reason.is_canary else refusal.reason, refusal.status
    headers = [(b"x-airlock-reason", reason.encode())]
    if refusal.retry_after:
        headers.append((b"retry-after", b"%d" % refusal.retry_after))
    if reason is Reason.TOKEN_BUDGET and refusal.retry_after > 60:
        headers.append((b"x-should-retry", b"false"))
    lines = [f"Airlock refused this request ({reason}). {reason.sentence}"]
    if reason is refusal.reason:
        lines += filter(None, (refusal.rule and f"Why: {refusal.rule}.", refusal.detail, _advice(refusal)))
    if head and is_grpc(head.headers):
        headers.append((b"grpc-status", _GRPC_STATUS.get(status, b"14" if status >= 500 else b"7")))
        headers.append((b"grpc-message", quote(" ".join(lines), safe=" :/,()", errors="replace").encode()))
        return LocalResponse(HTTPStatus.OK, "application/grpc", b"", tuple(headers))
    if model:
        if status == HTTPStatus.FORBIDDEN and head and model_apis.is_cloud_call(head.path):
            status = HTTPStatus.BAD_REQUEST  # Claude Code takes a cloud's 403 for an old key, and retries for minutes
        body = _provider_error(status, reason, " ".join(lines))
        return LocalResponse(status, "application/json", body, tuple(headers))
    if head and (error := aws.error(head, reason, " ".join(lines))):
        return LocalResponse(status, *error, tuple(headers))
    if reason is Reason.DOWNLOAD_ONLY:  # npm and pnpm show this header, and no body that is not JSON
        headers.append((b"npm-notice", lines[0].encode()))
    body = "\n".join([*lines, ""]).encode(errors="replace")
    return LocalResponse(status, "text/plain; charset=utf-8", body, tuple(headers))


def _advice(refusal: Refusal) -> str:
    if refusal.reason in briefing.ASKABLE:
        return HOW_TO_PROPOSE
    if refusal.reason is Reason.DOWNLOAD_ONLY:
        return "No proposal lifts this. Leave publishing to the sandbox's owner, or have that list changed."
    if refusal.reason in (Reason.MODEL_TOOL, Reason.MODEL_NOT_ALLOWED):
        return ""  # no proposal can change those
    return _HOW_TO_LOOK if refusal.status == HTTPStatus.FORBIDDEN else ""


def _provider_error(status: int, reason: Reason, message: str) -> bytes:
    """One document that Anthropic's, OpenAI's, Google's and AWS's clients each read as their own, on any host."""
    kind, google = ("api_error", "UNAVAILABLE") if status >= 500 else ("invalid_request_error", "INVALID_ARGUMENT")
    error = {
        "type": _ERROR_TYPES.get(status, kind),
        "message": message,
        "param": None,
        "code": status,
        "status": _GOOGLE_STATUS.get(status, google),
        "reason": reason,
    }
    return json.dumps({"type": "error", "error": error, "message": message}).encode()
