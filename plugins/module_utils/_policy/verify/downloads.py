"""The verifier's checks on `guard.download_only`: nothing contradicts it, and no rule or grant leads round it.

A download-only host is inspected on every port, whichever rule opens the port. What is left is the same server under
another name: its address, or the name at which a forge takes SSH.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..decide.decider import Decider
from ..decide.question import Question
from ..schema import github, hosts
from ..schema.policy import Egress
from .contradictions import Contradiction, Kind

_SSH_PORT = 22
_FORGE_PORTS = (_SSH_PORT, 443)


def verify(decider: Decider, rules: hosts.HostIndex[Egress]) -> Iterator[Contradiction]:
    revision = decider.revision
    patterns, model = revision.l7.download_only, revision.policy.model
    for pattern in patterns:
        if model and hosts.covers(pattern, model.host):
            message = f"download_only covers {model}, whose calls are no downloads; take {pattern} out of it"
            call = Question(model.host, model.port, model.scheme, "POST", "/")
            yield Contradiction(Kind.DOWNLOAD_ONLY_CLASH, message, call, model.origin)
        for git in (git for git in revision.l7.git if git.push and hosts.covers(pattern, git.host)):
            message = (
                f"{git} can never match, since {git.host} is download-only; take it, or its preset, out of"
                " download_only, and this rule still refuses every other push"
            )
            push = Question(git.host, 443, "https", "POST", f"/{git.repository}.git/git-receive-pack")
            yield Contradiction(Kind.DOWNLOAD_ONLY_CLASH, message, push, git.origin)
        for git in (git for git in revision.l7.git if git.pull_requests and hosts.covers(pattern, github.API)):
            message = f"{git} can open none, since {github.API} is download-only; keep one of the two"
            call = Question(github.API, 443, "https", "POST", github.pulls_path(git.repository))
            yield Contradiction(Kind.DOWNLOAD_ONLY_CLASH, message, call, git.origin)
        if not hosts.is_address(pattern):
            yield from _second_names(decider, pattern)
    for rule in (*revision.policy.egress, *revision.granted):
        if hosts.is_address(rule.host):
            yield from _by_address(decider, rules, rule)


def _second_names(decider: Decider, pattern: str) -> Iterator[Contradiction]:
    for prefix, port in product(("ssh", "altssh"), _FORGE_PORTS):
        host = f"{prefix}.{hosts.apex(pattern)}"
        if (route := decider.connect(host, port)).allowed and not route.inspected:
            message = (
                f"{pattern} is download-only, but {host}:{port} is allowed and could take a push over SSH;"
                f" narrow that rule, or add {host} to download_only"
            )
            yield Contradiction(Kind.DOWNLOAD_ONLY_BYPASS, message, Question(host, port), route.origin)


def _by_address(decider: Decider, rules: hosts.HostIndex[Egress], rule: Egress) -> Iterator[Contradiction]:
    """Nothing tells whose an address is, so each that a download-only name may lead to counts as that name's."""
    patterns = decider.revision.l7.download_only
    names = {*patterns, *(host for host in decider.revision.listed if any(hosts.covers(p, host) for p in patterns))}
    for name in sorted(name for name in names if not hosts.is_address(name)):
        host = hosts.example(name)
        own_ports = {each.port or 443 for each in rules.on_some_port(host)}
        if not any(decider.dial(host, port, rule.host).allowed for port in own_ports):
            continue
        for port in sorted({*own_ports, *_FORGE_PORTS}):
            route = decider.connect(rule.host, port)
            if rule.port in (None, port) and route.allowed and not route.inspected:
                message = (
                    f"{rule} is carried unread, and could be an address of {name}, which is download-only;"
                    " allow that server by its name, or on other ports"
                )
                yield Contradiction(Kind.DOWNLOAD_ONLY_BYPASS, message, Question(rule.host, port), rule.origin)
                return
