"""`python -m airlock.guard.explain`: runs Guard's checks on one question, for `airlock explain`.

It is a process of its own, with no privileges, because root runs none of Guard's code. Nothing has been spent in it.
"""

import json
import sys

from airlock.library.codec import decode
from airlock.library.policy import Decision, Question, Reason, hosts
from airlock.protocol import to_line
from airlock.protocol.explain import Explanation, Query

from .checks import connection
from .checks.pipeline import Pipeline
from .checks.stage import Listener
from .config import Config
from .counters import Counters
from .inspectors.first_bytes import FirstBytes, Protocol
from .io.http1.guest import request_of
from .io.http1.parser import Parser
from .messages import Chunk, Destination, Request
from .refusal import Refusal, require


def explain(query: Query) -> Explanation:
    config, question = Config(query.settings), query.question
    try:
        if question.port is None:
            decision = connection.check_lookup(config, question.host, lambda _: None)
        else:
            decision = _check(config, Destination(question.host, question.port, question.scheme), query)
    except Refusal as refusal:
        return Explanation(refusal.reason, refusal.rule, refusal.origin, refusal.detail)
    return Explanation(decision.reason, decision.rule, decision.origin, carried=_carried(question, decision))


def _check(config: Config, to: Destination, query: Query) -> Decision:
    tls = FirstBytes(Protocol.TLS, "" if hosts.is_address(to.host) else to.host)
    if to.scheme == "http" or (to.scheme and connection.choose(config, to, tls, b"") is connection.Handling.DECRYPT):
        pipeline = Pipeline(config, Counters(config.revision.limits), Listener.DIRECT, to, _head(query))
        pipeline.request_head()
        if query.body is not None:
            pipeline.request_body(Chunk(query.body.encode("latin-1"), end=True))
        decision = pipeline.decision
    else:
        decision = require(config.guest.connect(to.host, to.port))
    require(config.guest.dial(to.host, to.port, query.question.address))
    return decision


def _head(query: Query) -> Request:
    """As Guard's own parser reads it."""
    question, parser = query.question, Parser(requests=True)
    given = {line.partition(":")[0].lower() for line in query.headers}
    usual = {"host": hosts.destination(question.host, question.port), "content-length": len(query.body or "")}
    lines = [f"{question.method} {question.target} HTTP/1.1", *query.headers]
    lines += [f"{name}: {value}" for name, value in usual.items() if name not in given and value]
    parser.feed("\r\n".join([*lines, "", ""]).encode("latin-1", "replace"))
    if not parser.messages or question.method == "CONNECT":
        raise Refusal(Reason.BAD_REQUEST, detail=parser.error or "CONNECT is for the proxy's port.")
    return request_of(parser.messages[0])


def _carried(question: Question, decision: Decision) -> str:
    if question.port is None:
        return ""
    plain = question.scheme == "http" or (decision.inspected and not decision.decrypt)
    read = "read as plain HTTP" if plain else "decrypted" if decision.decrypt else "tunnelled"
    inspectors = {"MCP": decision.mcp, "GraphQL": decision.graphql, "git": decision.git}
    parts = [
        "brokered as the model" if decision.model else read,
        "for downloads only" if decision.download_only else "",
        *(f"with the credential {item.name}" for item in decision.credentials),
        *(f"its body subject to the {name} rules" for name, rules in inspectors.items() if rules),
        f"to the host service {decision.service}" if decision.service else "",
        "through the upstream proxy" if decision.proxied else "",
    ]
    return ", ".join(filter(None, parts))


if __name__ == "__main__":
    sys.stdout.buffer.write(to_line(explain(decode(Query, json.load(sys.stdin)))))
