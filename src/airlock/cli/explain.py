"""`airlock explain`: what the policy in force says of one request, and which rule says so."""

from __future__ import annotations

from ipaddress import ip_address
from urllib.parse import urlsplit

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._output import json_option, print_json, print_table
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.state.store import Store
from airlock.library.policy import SCHEME_PORTS, Decider, Decision, Question, is_address, parse_allow_entry, parse_host

_PORTS = SCHEME_PORTS | {"ssh": 22}


@click.command()
@sandbox_argument()
@click.argument("words", metavar="[METHOD] URL", nargs=-1, required=True)
@click.option("--address", help="Judge the name as if it had resolved to this address.")
@json_option
def explain(paths: SandboxPaths, words: tuple[str, ...], address: str | None, as_json: bool) -> None:
    """Give the verdict on a URL, a HOST:PORT or a name, with its rule and the file that it came from.

    Nothing is sent or resolved. The exit status is 1 for a denial.
    """
    try:
        question = parse_question(words, address)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    store = Store(paths)
    decision = Decider(store.revision(), host_network()).decide(question)
    facts = {
        "request": str(question),
        "verdict": "allow" if decision.allowed else "deny",
        "reason": decision.reason.value,
        "rule": decision.rule,
        "origin": decision.origin,
        "carried": _carriage(question, decision),
        "note": "the sandbox is quarantined, so nothing passes until it is released" if store.quarantine() else "",
    }
    if as_json:
        print_json(facts | {"allowed": decision.allowed})
    else:
        print_table((), ((name, value) for name, value in facts.items() if value))
    if not decision.allowed:
        raise SystemExit(1)


def parse_question(words: tuple[str, ...], address: str | None) -> Question:
    *method, url = words
    address = str(ip_address(address)) if address else ""
    if len(method) > 1:
        raise ValueError("give one URL, with at most a method before it")
    if "://" not in url and not method and "/" not in url:
        entry = parse_allow_entry(url)
        if len(entry.ports) > 1:
            raise ValueError("give one port")
        usual = 443 if address or is_address(entry.domain) else None
        return Question(entry.domain, entry.ports[0] if entry.ports else usual, address=address)
    parts = urlsplit(url if "://" in url else f"https://{url}")
    host, port = parse_host(parts.hostname or ""), parts.port or _PORTS.get(parts.scheme)
    if port is None or (method and parts.scheme not in SCHEME_PORTS):
        raise ValueError("give an http:// or https:// URL, or HOST:PORT with no method for other protocols")
    if parts.scheme not in SCHEME_PORTS:
        return Question(host, port, address=address)
    return Question(host, port, parts.scheme, method[0].upper() if method else "GET", parts.path or "/", address)


def _carriage(question: Question, decision: Decision) -> str:
    if not decision.allowed or question.port is None:
        return ""
    read = "brokered as the model" if decision.model else "decrypted" if decision.decrypt else "read as plain HTTP"
    inspectors = {"MCP": decision.mcp, "GraphQL": decision.graphql, "git": decision.git}
    parts = [
        read if decision.inspected else "tunnelled",
        *(f"with the credential {item.name}" for item in decision.credentials),
        *(f"its body subject to the {name} rules" for name, rules in inspectors.items() if rules),
        f"to the host service {decision.service}" if decision.service else "",
        "through the upstream proxy" if decision.proxied else "",
    ]
    return ", ".join(filter(None, parts))


COMMANDS = [explain]
