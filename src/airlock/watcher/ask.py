"""One request to the model, and its reply boiled down to an Answer. This runs with no privileges."""

import base64
import contextlib
import http.client
import json
import ssl
from urllib.parse import urlsplit

from airlock.library.policy import ACTIONS
from airlock.tokens import HIDDEN_INPUT, Meter, Reservation
from airlock.watcher.channel import FAILED, FINE, MAX_REMARK, MAX_REPLY_TOKENS, TIMEOUT, Answer, Question

MAX_REPLY = 1024 * 1024


def most_tokens(question: Question) -> Reservation:
    return Reservation(len(question.body.encode()) + HIDDEN_INPUT, MAX_REPLY_TOKENS)


def ask(question: Question) -> Answer:
    """It follows no redirect, so the key goes to the configured URL alone."""
    url = urlsplit(question.url)
    with contextlib.closing(_connection(question)) as connection:
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            return Answer(FAILED, f"cannot connect to {url.netloc}: {error}"[:MAX_REMARK], 0)
        try:
            target = url._replace(scheme="", netloc="", fragment="").geturl()
            connection.request("POST", target, question.body.encode(), _headers(question))
            response = connection.getresponse()
            return read_reply(question, response.status, response.read(MAX_REPLY))
        except (OSError, ValueError, http.client.HTTPException) as error:
            # Only the error's type is told: its text can quote the key.
            return Answer(FAILED, f"the request failed ({type(error).__name__})", most_tokens(question).tokens)


def read_reply(question: Question, status: int, body: bytes) -> Answer:
    meter = Meter(most_tokens(question))
    meter.feed(body)
    tokens = meter.spent(status, complete=True).tokens
    if status != 200:
        return Answer(FAILED, f"the endpoint answered with status {status}", tokens)
    try:
        text = _text(question.api, body)
        verdict = json.loads(text[text.index("{") : text.rindex("}") + 1])  # models like to add a code fence
        action, reason = verdict["action"], str(verdict.get("reason", ""))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        action = reason = ""
    if action not in (FINE, *ACTIONS):
        return Answer(FAILED, "the reply is not a verdict", tokens)
    return Answer(action, (reason.replace(question.key, "[key]") if question.key else reason)[:MAX_REMARK], tokens)


def _text(api: str, body: bytes) -> str:
    reply = json.loads(body)
    if api == "anthropic":
        return "".join(block["text"] for block in reply["content"] if block["type"] == "text")
    return str(reply["choices"][0]["message"]["content"])


def _headers(question: Question) -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if question.api == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
    if question.key:
        headers |= (
            {"x-api-key": question.key} if question.api == "anthropic" else {"Authorization": f"Bearer {question.key}"}
        )
    return headers


def _connection(question: Question) -> http.client.HTTPConnection:
    url = urlsplit(question.url)
    if url.scheme == "http":
        return http.client.HTTPConnection(url.netloc, timeout=TIMEOUT)
    context = ssl.create_default_context()
    if question.ca_bundle:
        context.load_verify_locations(cadata=question.ca_bundle)
    connection = http.client.HTTPSConnection(question.proxy or url.netloc, timeout=TIMEOUT, context=context)
    if question.proxy:
        login = base64.b64encode(question.proxy_credential.encode()).decode()
        connection.set_tunnel(url.netloc, headers={"Proxy-Authorization": f"Basic {login}"} if login else {})
    return connection
