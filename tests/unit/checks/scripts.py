"""Whole exchanges through the pipeline, with no socket. Between them, three hosts have every kind of rule."""

import dataclasses
import json

from airlock.guard.checks.pipeline import Pipeline
from airlock.guard.checks.stage import Listener
from airlock.guard.config import Config
from airlock.guard.counters import Counters
from airlock.guard.inspectors.pktline import FLUSH, packet
from airlock.guard.messages import Chunk, Destination, Request, Response
from airlock.guard.refusal import Refusal
from airlock.protocol.control import Configure, Secret
from tests.unit.inspectors.helpers import MCP
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

MODEL, FORGE, TOOLS = "model.test", "forge.test", "tools.test"
KEY, PLACEHOLDER, CANARY = b"sk-real-9c1d7e55b2a04f6e", b"placeholder-0123456789", b"planted-77c0d2a9e1"
AWS = Secret("aws-stand-in-0123456789", "AKIAREAL0123456789AB", signing_key="wJalr/real+secret")
BUDGET = 10**8
PUSH = "/org/app.git/git-receive-pack"
PUSH_AT_AN_API = "/org/responses/git-receive-pack"
PUSH_TYPE = ((b"content-type", b"application/x-git-receive-pack-request"),)
JSON = ((b"content-type", b"application/json"),)
GUARD = {
    "policy_template": "model_plus_allowlist",
    "model_endpoint": {"host": MODEL, "allowed_paths": ["/v1", "/org"], "allowed_methods": ["GET", "POST"]},
    "credentials": [{"name": "main", "from_env": "KEY", "hosts": [FORGE, TOOLS]}],
    "canaries": {"files": ["~/.netrc"], "hostnames": ["trap.test"]},
    "budget": {"tokens": BUDGET},
    "l7": INTERCEPT | {"mcp": MCP},
}


def settings(key=KEY, allow=(), git="", refs="refs/heads/agent/*", boundary=None, aws="", **guard):
    """`git` gets push rules. The credential is then bound to it alone, as the verifier demands.

    `aws` gets a second credential, which signs.
    """
    if git:
        guard["l7"] = GUARD["l7"] | {"git": [{"host": git, "repository": "org/app", "push": [refs]}]}
        guard["credentials"] = [GUARD["credentials"][0] | {"hosts": [git]}]
    if git == MODEL:
        del guard["l7"]["mcp"]
        guard["model_endpoint"] = {"host": MODEL, "allowed_paths": [PUSH, PUSH.replace("app", "other"), PUSH_AT_AN_API]}
        guard["l7"]["git"].append(guard["l7"]["git"][0] | {"repository": "org/responses"})
    guard = GUARD | guard
    guard = {name: value for name, value in guard.items() if value is not None}
    if aws:
        guard["credentials"] = [*guard["credentials"], {"name": "aws", "type": "aws_sigv4", "hosts": [aws]}]
    built = revision(guard, [f"{FORGE}:443", f"{TOOLS}:443", *allow], boundary=boundary)
    secrets = {"main": Secret(PLACEHOLDER.decode(), key.decode())} | ({"aws": AWS} if aws else {})
    return Configure(built, NO_HOST, secrets=secrets, canaries={"~/.netrc": CANARY.decode()})


def config(**changes):
    return Config(settings(**changes))


def push(ref="refs/heads/agent/a"):
    return packet(b"%s %s %s\0report-status" % (b"1" * 40, b"2" * 40, ref.encode())) + FLUSH + b"PACK"


def rpc(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


@dataclasses.dataclass
class Script:
    """What the guest sends, and what the origin answers if the request reaches it."""

    host: str
    target: str = "/"
    body: bytes = b""
    headers: tuple = ()
    method: str = "POST"
    authority: str = ""
    trailers: tuple = ()
    declared: bool = True
    websocket: bool = False
    listener: Listener = Listener.DIRECT
    scheme: str = "https"
    status: int = 200
    response_headers: tuple = JSON
    response_body: bytes = b"{}"
    response_trailers: tuple = ()

    def begin(self, config, counters=None):
        length = len(self.body) if self.declared and self.body else None
        head = Request(self.method, self.target, self.authority, self.headers, length, self.websocket)
        to = Destination(self.host, 443 if self.scheme == "https" else 80, self.scheme)
        return Pipeline(config, counters or Counters(config.revision.limits), self.listener, to, head)

    def run(self, config, counters=None, piece=1 << 16):
        pipeline = self.begin(config, counters)
        outcome = Outcome(pipeline)
        try:
            self._request(pipeline, outcome, piece)
            head = Response(self.status, self.response_headers, len(self.response_body))
            pipeline.response_head(head)
            outcome.response = head
            for taken in chunks(self.response_body, piece, self.response_trailers):
                for chunk in pipeline.response_body(taken):
                    outcome.shown += chunk.data
                    outcome.shown_trailers = chunk.trailers
        except Refusal as refusal:
            outcome.refusal = refusal
        finally:
            pipeline.close()
        assert (pipeline.counters.held, pipeline.counters.held_for_model, pipeline.quota.held) == (0, 0, 0)
        return outcome

    def _request(self, pipeline, outcome, piece):
        try:
            pipeline.request_head()
        except Refusal:
            pipeline.discard(self.body[:piece])
            raise
        outcome.stages = [type(stage) for stage in pipeline.stages]
        for taken in chunks(self.body, piece, self.trailers):
            if not (chunk := pipeline.request_body(taken)).held:
                if not pipeline.departed:
                    pipeline.depart("")
                    outcome.request = pipeline.request
                outcome.sent += chunk.data
                pipeline.quota.hold(0)


@dataclasses.dataclass
class Outcome:
    pipeline: Pipeline
    stages: list = dataclasses.field(default_factory=list)
    refusal: Refusal | None = None
    request: Request | None = None  # as the origin got it
    sent: bytes = b""
    response: Response | None = None  # as the guest got it
    shown: bytes = b""
    shown_trailers: tuple = ()

    @property
    def reason(self):
        return self.refusal.reason if self.refusal else "allowed"


def chunks(body, piece, trailers=()):
    for at in range(0, max(len(body), 1), piece):
        end = at + piece >= len(body)
        yield Chunk(body[at : at + piece], end, trailers if end else ())
