"""Sends a request through the real pipeline, to a host that has layer 7 rules."""

import dataclasses
import json

from airlock.guard.config import Config
from airlock.guard.messages import Chunk
from airlock.guard.refusal import Refusal
from airlock.protocol.control import Configure
from tests.unit.guard.helpers import begin
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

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
    pipeline: object = None
    forwarded: bytes | None = None  # None while not even the head has gone.
    refusal: Refusal | None = None
    most_held: int = 0

    @property
    def reason(self):
        return self.refusal.reason if self.refusal else "allowed"

    @property
    def answer(self):
        return json.loads(self.refusal.response.body)


class Route:
    def __init__(self, **l7):
        rules = revision({"l7": {**INTERCEPT, "http": [{"host": HOST}], **l7}}, [f"{HOST}:443"])
        self._config = Config(Configure(rules, NO_HOST))

    def begin(self, method="POST", target="/api", headers=JSON, websocket=False):
        pairs = headers.items() if isinstance(headers, dict) else headers
        encoded = [(name.encode(), value.encode()) for name, value in pairs]
        return begin(self._config, HOST, method, target, encoded, websocket=websocket)

    def send(self, body=b"", piece=1 << 16, **head):
        body = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        outcome, sent = Outcome(), bytearray()
        try:
            outcome.pipeline = self.begin(**head)
            for at in [-piece, *range(0, len(body), piece)]:
                fed = min(at + piece, len(body))
                chunk = outcome.pipeline.request_body(Chunk(body[max(at, 0) : fed], fed == len(body)))
                if not chunk.held:
                    sent += chunk.data
                    outcome.forwarded = sent
                outcome.most_held = max(outcome.most_held, fed - len(sent))
        except Refusal as refusal:
            assert refusal.response, "only an inspector may refuse here"
            outcome.refusal = refusal
            return outcome
        assert outcome.forwarded == body
        return outcome


def rpc(method, identifier=1, **params):
    return {"jsonrpc": "2.0", "id": identifier, "method": method, "params": params}


def call(tool, identifier=1, **arguments):
    return rpc("tools/call", identifier, name=tool, arguments=arguments)
