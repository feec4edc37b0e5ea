"""Sends a request through the real Decider and the inspectors, as the exchange does."""

import dataclasses
import json

from airlock.guard import inspect
from airlock.guard.messages import Request
from tests.unit.policy.helpers import INTERCEPT, decider

HOST = "api.example.com"
MCP = {
    "allowed_methods": ["tools/list", "tools/call"],
    "allowed_tools": ["read_file", "search"],
    "denied_tools": ["delete_repository", "deploy", "rotate_key"],
}
GRAPHQL = {"allow_mutations": False, "operations": ["ReadRepo"], "root_fields": ["repository", "viewer"]}
JSON = {"content-type": "application/json"}
FORM = {"content-type": "application/x-www-form-urlencoded"}


@dataclasses.dataclass
class Outcome:
    inspection: inspect.Inspection | None
    forwarded: bytes | None = None  # None while not even the head has gone.
    refusal: inspect.Refusal | None = None
    most_held: int = 0

    @property
    def reason(self):
        return self.refusal.reason if self.refusal else "allowed"

    @property
    def answer(self):
        return json.loads(self.refusal.body)


class Route:
    def __init__(self, **l7):
        self._decider = decider({"l7": {**INTERCEPT, "http": [{"host": HOST}], **l7}}, [f"{HOST}:443"])

    def begin(self, method="POST", target="/api", headers=JSON, websocket=False):
        decision = self._decider.request(HOST, 443, "https", method, target)
        assert decision.allowed
        pairs = headers.items() if isinstance(headers, dict) else headers
        encoded = [(name.encode(), value.encode()) for name, value in pairs]
        return inspect.begin(decision, Request(method, target, HOST, encoded, None, websocket))

    def send(self, body=b"", piece=1 << 16, **head):
        body = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        outcome, sent = Outcome(self.begin(**head)), bytearray()
        if outcome.inspection is None:
            return Outcome(None, body)
        for at in [-piece, *range(0, len(body), piece)]:
            fed = min(at + piece, len(body))
            result = outcome.inspection.feed(body[max(at, 0) : fed], fed == len(body))
            if isinstance(result, inspect.Refusal):
                outcome.refusal = result
                return outcome
            if result is not None:
                sent += result
                outcome.forwarded = sent
            outcome.most_held = max(outcome.most_held, fed - len(sent))
        assert outcome.forwarded == body
        return outcome


def rpc(method, identifier=1, **params):
    return {"jsonrpc": "2.0", "id": identifier, "method": method, "params": params}


def call(tool, identifier=1, **arguments):
    return rpc("tools/call", identifier, name=tool, arguments=arguments)
