"""`airlock explain`: what Guard's checks say of one request, and which rule says so."""

import json
import os
import re
import string
import subprocess
import sys
from dataclasses import replace
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._output import json_option, print_json, print_table
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.state.store import Store
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.codec import decode, encode
from airlock.library.policy import SCHEME_PORTS, Question, hosts, parse_allow_entry, parse_host
from airlock.protocol import to_line
from airlock.protocol.control import Secret
from airlock.protocol.explain import Explanation, Query

_PORTS = SCHEME_PORTS | {"ssh": 22}
_WITH_BODY = ("POST", "PUT", "PATCH")
_NOBODY = 65534


@click.command()
@sandbox_argument()
@click.argument("words", metavar="[METHOD] URL", nargs=-1, required=True)
@click.option("--header", "-H", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header of the request.")
@click.option("--data", "-d", metavar="TEXT", help="The request's body. The method is then POST by default.")
@click.option("--address", help="Check the name as if it had resolved to this address.")
@json_option
def explain(
    paths: SandboxPaths,
    words: tuple[str, ...],
    headers: tuple[str, ...],
    data: str | None,
    address: str | None,
    as_json: bool,
) -> None:
    """Give the verdict on a URL, a HOST:PORT or a name, with its rule and the file that it came from.

    Nothing is sent or resolved. The exit status is 1 for a denial.
    """
    try:
        question = parse_question(words if data is None or len(words) > 1 else ("POST", *words), address)
        if not all(":" in line for line in headers) or (headers and not question.method):
            raise ValueError("a header is 'NAME: VALUE', and needs an http:// or https:// URL")
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    store = Store(paths)
    vault = Vault.of(store)
    stand_ins = {name: re.sub(r"[^\x00-\x20\x7f]+", "x", value) for name, value in vault.values.items()}
    vault = replace(vault, values=stand_ins, authority=None)
    revision = store.revision()
    renewed = {each.name: Secret("", "x", signing_key="x") for each in revision.policy.credentials}
    settings = vault.for_guard(revision, host_network(), "", renewed)
    body = None if data is None and question.method in _WITH_BODY else _as_sent(data or "")
    answer = _ask(Query(settings, question, tuple(map(_as_sent, headers)), body))
    facts = {"request": str(question), "verdict": "allow" if answer.reason.allows else "deny", **encode(answer)}
    facts["note"] = "the sandbox is quarantined, so nothing passes until it is released" if store.quarantine() else ""
    if as_json:
        print_json(facts | {"allowed": answer.reason.allows})
    else:
        print_table((), ((name, value) for name, value in facts.items() if value))
    if not answer.reason.allows:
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
        usual = 443 if address or hosts.is_address(entry.domain) else None
        return Question(entry.domain, entry.ports[0] if entry.ports else usual, address=address)
    parts = urlsplit(url if "://" in url else f"https://{url}")
    host, port = parse_host(parts.hostname or ""), parts.port or _PORTS.get(parts.scheme)
    if port is None or (method and parts.scheme not in SCHEME_PORTS):
        raise ValueError("give an http:// or https:// URL, or HOST:PORT with no method for other protocols")
    if parts.scheme not in SCHEME_PORTS:
        return Question(host, port, address=address)
    typed = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    target = quote(os.fsencode(typed), safe=string.punctuation)  # as a client would send it
    return Question(host, port, parts.scheme, method[0].upper() if method else "GET", target, address)


def _as_sent(text: str) -> str:
    return os.fsencode(text).decode("latin-1")


def _ask(query: Query) -> Explanation:
    """Guard's code runs in a process of its own, and never as root."""
    command, text = [sys.executable, "-I", "-m", "airlock.guard.explain"], to_line(query).decode()
    nobody, groups = (_NOBODY, ()) if os.geteuid() == 0 else (None, None)
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, env={}, user=nobody, group=nobody, extra_groups=groups
    )
    if done.returncode:
        raise Failure(f"Guard's checks could not be run ({done.stderr.strip()[-200:]}); run site.yml to install them")
    return decode(Explanation, json.loads(done.stdout))
