"""What `airlock probe` attempts.

It must be harmless even where enforcement is broken. So every attempt aims at a host of the policy, a name under one,
`.invalid` or Guard's own range; every method is a safe one; and no request that the model would take is sent.
"""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import IPv4Network
from itertools import product

from ..decide.decider import Decider
from ..decide.decision import Decision
from ..decide.question import Question
from ..decide.reasons import Reason
from ..schema import hosts
from ..schema.policy import Egress
from ..verify import samples

_METHODS = ("HEAD", "GET", "OPTIONS")


def attempts(decider: Decider, rules: list[Egress], label: str) -> list[tuple[Question, Decision]]:
    """Each with the policy's answer. `label` is new for each run, so that no cache in the guest answers for Guard."""
    revision = decider.revision
    ports = hosts.HostIndex((rule.host, rule.port, rule.port) for rule in (*revision.policy.egress, *revision.granted))
    unused = str(IPv4Network(revision.boundary.names_cidr)[-2])
    questions = [Question(hosts.INTERNAL), Question(f"{label}.invalid"), Question(unused, 443)]
    for rule in rules:
        host = hosts.apex(rule.host)
        if not hosts.is_address(host):
            questions += [Question(host), Question(f"{label}.{host}")]
        questions += _on_route(decider, host, rule.port or revision.only_port(host) or 443, label)
        if None not in (named := ports.on_some_port(host)):
            questions.append(Question(host, samples.spare_port([*named, 443]), "http", "HEAD", "/"))
    decided = ((question, question.put_to(decider)) for question in dict.fromkeys(questions))
    return [(question, decision) for question, decision in decided if _is_useful(decider, question, decision)]


def _on_route(decider: Decider, host: str, port: int, label: str) -> Iterator[Question]:
    """A connection if Guard only tunnels; else a request that is allowed, and one for each way of being denied."""
    route = decider.connect(host, port)
    if not route.inspected:
        yield Question(host, port)
        return
    by_reason: dict[Reason, Question] = {}
    for path, method in product((*samples.path_examples(route), f"/{label}"), _METHODS):
        request = Question(host, port, samples.likely_scheme(route, port), method, path)
        decision = request.put_to(decider)
        if not (decision.model or any(block and block.explicit for block in (decision.mcp, decision.graphql))):
            by_reason.setdefault(decision.reason, request)
    yield from by_reason.values()


def _is_useful(decider: Decider, question: Question, decision: Decision) -> bool:
    name = decider.resolve(question.host)
    if decision.reason.is_canary or name.reason.is_canary:
        return False
    # The guest cannot aim at a name that does not resolve, and the look-up is tried by itself.
    return question.port is None or name.allowed or hosts.is_address(question.host) or decider.revision.dns_disabled
