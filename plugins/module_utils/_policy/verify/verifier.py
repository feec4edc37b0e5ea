"""The verifier. It asks the Decider what would happen, and reports where that is not what the documents say."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..decide.decider import Decider
from ..decide.indexed import IndexedDecider
from ..decide.question import Question
from ..decide.reasons import Reason
from ..schema import hosts
from ..schema.boundary import HostNetwork
from ..schema.credentials import Credential
from ..schema.policy import Egress
from ..schema.revision import Revision
from . import downloads, requests, samples
from .contradictions import Contradiction, Kind

_TOTALS = {"max_request_bytes": "bytes_out", "max_response_bytes": "bytes_in"}


def verify(revision: Revision, host_network: HostNetwork) -> list[Contradiction]:
    # Rules must hold by themselves: with no open window to help them, and wherever the agent loop runs.
    decider = IndexedDecider(replace(revision, opened=None, topology="inside", dns_disabled=False), host_network)
    rules = hosts.HostIndex((rule.host, rule.port, rule) for rule in (*revision.policy.egress, *revision.granted))
    return [
        *_destinations(decider, rules),
        *_zones(decider),
        *_credentials(decider, rules),
        *_limits(revision),
        *requests.verify(decider, rules),
        *downloads.verify(decider, rules),
    ]


def _destinations(decider: Decider, rules: hosts.HostIndex[Egress]) -> Iterator[Contradiction]:
    """Each rule at its own host, and at each host within it that something else singles out."""
    revision = decider.revision
    ceiling = hosts.HostIndex((rule.host, rule.port, rule) for rule in revision.boundary.allowed_hosts)
    pairs = [(hosts.example(rule.host), rule) for rule in (*revision.policy.egress, *revision.granted)]
    for host in map(hosts.example, (*revision.boundary.blocked_hosts, *revision.canaries.hostnames)):
        pairs += [(host, rule) for rule in rules.on_some_port(host)]
    for host, rule in dict.fromkeys(pairs):
        port = rule.port or samples.spare_port(
            other.port for other in rules.on_some_port(host) + ceiling.on_some_port(host)
        )
        decision = decider.connect(host, port)
        # The model and a host service have one port each, and "any port" is then that one.
        if decision.allowed or (decision.reason is Reason.PORT_NOT_ALLOWED and rule.port is None):
            continue
        if decision.reason is Reason.CANARY_HOSTNAME:
            kind, message = Kind.CANARY_ALLOWED, f"{rule} is allowed, but {decision.rule}; pick a canary outside it"
        else:
            kind, message = Kind.ALLOWED_AND_BLOCKED, f"{rule} is allowed, but {decision.rule}"
            message += "" if decision.reason is Reason.PRIVATE_ADDRESS else "; remove or narrow the rule"
        yield Contradiction(kind, message, Question(host, port), rule.origin)


def _zones(decider: Decider) -> Iterator[Contradiction]:
    policy = decider.revision.policy
    zones = hosts.index_of("*." + zone for zone in policy.allowed_zones)
    for rule in policy.egress:
        if hosts.is_address(rule.host):
            continue
        if not zones.find(rule.host):
            message = f"{rule.host} is outside every zone, so it would not resolve; add it to dns.allowed_zones"
        elif "A" not in policy.record_types:
            message = f"{rule.host} would not resolve, since Guard's answers are A records; add A to the record types"
        else:
            continue
        yield Contradiction(Kind.HOST_OUTSIDE_ZONES, message, Question(hosts.example(rule.host)), rule.origin)


def _credentials(decider: Decider, rules: hosts.HostIndex[Egress]) -> Iterator[Contradiction]:
    revision = decider.revision
    model, declared = revision.policy.model, set()
    for credential in revision.policy.credentials:
        if credential.name in declared:
            message = f"two different credentials are named {credential.name}; rename one"
            yield Contradiction(Kind.CREDENTIAL_CLASH, message, f"name: {credential.name}", credential.origin)
        declared.add(credential.name)
        for variable in sorted({*credential.variables} & {*revision.canaries.credentials}):
            message = f"{variable} is both a canary and the credential {credential.name}; rename the canary"
            yield Contradiction(Kind.CANARY_ALLOWED, message, f"${variable}", credential.origin)
        if not credential.hosts and not (model and model.credential == credential.name):
            message = f"the credential {credential.name} is bound to nothing; give it hosts, or name it in the model"
            yield Contradiction(Kind.CREDENTIAL_OUTSIDE_POLICY, message, f"${credential.from_env}", credential.origin)
        yield from _bindings(decider, rules, credential)
    if model and model.credential and model.credential not in declared:
        message = f"the model's credential {model.credential} is never declared; add it to credentials, with from_env"
        yield Contradiction(Kind.CREDENTIAL_UNDECLARED, message, f"credential: {model.credential}", model.origin)
    if model and model.credential and model.scheme == "http" and model.host not in revision.boundary.host_services:
        yield _in_the_clear(model.credential, model.host, model.port, model.origin)


def _bindings(decider: Decider, rules: hosts.HostIndex[Egress], credential: Credential) -> Iterator[Contradiction]:
    model = decider.revision.policy.model
    for pattern in credential.hosts:
        host, port = hosts.example(pattern), credential.port
        if not rules.find(pattern, port) or decider.connect(host, port).reason is Reason.PORT_NOT_ALLOWED:
            where = hosts.destination(pattern, port)
            message = f"the credential {credential.name} is bound to {where}, which no rule allows; allow or unbind it"
            yield Contradiction(Kind.CREDENTIAL_OUTSIDE_POLICY, message, Question(host, port), credential.origin)
        plain = model.scheme == "http" if model and model.host == host else port == 80
        if plain and host not in decider.revision.boundary.host_services:
            yield _in_the_clear(credential.name, host, port, credential.origin)


def _in_the_clear(name: str, host: str, port: int, origin: str) -> Contradiction:
    message = f"the credential {name} would go to {host} over plain HTTP; use https, or make it a host service"
    return Contradiction(Kind.SECRET_OVER_PLAIN_HTTP, message, Question(host, port, "http", "POST", "/"), origin)


def _limits(revision: Revision) -> Iterator[Contradiction]:
    policy = revision.policy
    wanted, ceilings, origin = policy.limits.given(), revision.boundary.limits.given(), policy.limits.origin
    for name, value in wanted.items():
        if value > ceilings.get(name, value):
            message = f"limits.{name} is {value}, above the boundary's {ceilings[name]}; lower it"
            yield Contradiction(Kind.LIMIT_ABOVE_BOUNDARY, message, f"{name}: {value}", origin)
        total = (ceilings | wanted).get(_TOTALS.get(name, ""), value)
        if value > total:
            message = f"limits.{name} is {value}, above the lifetime total {_TOTALS[name]} of {total}; lower it"
            yield Contradiction(Kind.LIMIT_ABOVE_TOTAL, message, f"a message of {total + 1} bytes", origin)
    caps = {"max_model_requests": revision.max_model_requests, "budget": revision.budget, "models": revision.models}
    for name, cap in caps.items():
        if cap and policy.egress and not policy.model:
            message = f"{name} limits what the broker carries, and no model is brokered; declare one, or remove the cap"
            yield Contradiction(Kind.LIMIT_WITHOUT_MODEL, message, f"{name} with no model", policy.origin)
