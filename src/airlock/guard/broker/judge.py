"""Whether a request's head may pass, and the head that the origin then gets. No I/O."""

from __future__ import annotations

import re
import string
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote, unquote_plus

from airlock.library.policy import SCHEME_PORTS, Decider, Decision, Reason, canonical_host, destination
from airlock.protocol.events import Event, Kind, Verdict

from .. import inspect
from ..messages import Destination, Headers, Request
from ..patterns import substitutes
from ..refusal import Refused, require
from ..rules import Rules
from .credentials import Swap
from .reply import readable

_REMEMBERED = 32
_MAX_PATH = 512
_AUTHORITY = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{0,5}))?", re.ASCII
)
_URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<rest>.*)", re.IGNORECASE | re.ASCII)
_TARGET = re.compile(r"/[^\x00-\x20\x7f]*|\*")
# Frameworks take these for the request's real method or path, and some take an underscore for a hyphen.
_OVERRIDE = re.compile(rb"x[-_](?:http[-_]method(?:[-_]override)?|method[-_]override|(?:original|rewrite)[-_]ur[il])")
_OVERRIDE_PARAMETER = re.compile(r"[?&;]\s*(?:[_.]method|\$httpmethod)=", re.IGNORECASE)


class Judgement(NamedTuple):
    decision: Decision
    swap: Swap
    inspection: inspect.Inspection | None
    headers: Headers  # for the origin
    size: int  # of the guest's head
    event: Event  # with no address yet


def split_authority(authority: str) -> tuple[str, int | None]:
    parts = _AUTHORITY.fullmatch(authority)
    host = canonical_host(parts["v6"] or parts["name"]) if parts else None
    port = int(parts["port"]) if parts and parts["port"] else None
    if host is None or not (port is None or 0 < port < 65536):
        raise Refused(Reason.BAD_REQUEST, detail="The request does not name one host and port.")
    return host, port


def take_url(request: Request) -> Destination | None:
    """Where a request with a whole URL for its target is going. The request keeps the path and the query."""
    if not (url := _URL.fullmatch(request.target)):
        return None
    (host, port), scheme = split_authority(url["authority"]), url["scheme"].lower()
    request.target = url["rest"] if url["rest"].startswith("/") else "/" + url["rest"]
    request.authority = request.authority or url["authority"]
    return Destination(host, port or SCHEME_PORTS[scheme], scheme)


def judge(rules: Rules, decider: Decider, to: Destination, request: Request) -> Judgement:
    """A head that has just passed, as a model's client sends again and again, is not judged anew."""
    head = (decider, to, request.method, request.target, request.authority, request.headers, request.websocket)
    if (judgement := rules.judged.get(head)) is None:
        as_it_came = request.authority and request.target.startswith("/")  # or else judging completes the request
        judgement = _judge(rules, decider, to, request)
        if len(rules.judged) >= _REMEMBERED:
            rules.judged.clear()
        if as_it_came and judgement.inspection is None:  # an inspection has a state of its own
            rules.judged[head] = judgement
    return judgement


def attempt(kind: Kind, to: Destination, request: Request, reason: str = "", rule: str = "", used: str = "") -> Event:
    path = request.target.partition("?")[0][:_MAX_PATH]
    if not path.startswith("/"):
        path = ""  # a URL may hold a password
    method = request.method[:32]
    return Event(kind, Verdict.ALLOW, reason, to.host, to.port, method=method, path=path, credential=used, rule=rule)


def _judge(rules: Rules, decider: Decider, to: Destination, request: Request) -> Judgement:
    rules.tripwires.check_head(request)
    named = None if request.target.startswith("/") else take_url(request)
    if not _TARGET.fullmatch(request.target):
        raise Refused(Reason.BAD_REQUEST, detail="The request's target is not a path.")
    decision = decider.request(to.host, to.port, to.scheme, request.method, _in_ascii(request.target))
    # A denial of the destination itself says more than a mismatch would.
    route = decision if decision.allowed else decider.connect(to.host, to.port)
    _check_names(rules, to, request, named, route)
    if request.websocket and route.model:
        raise Refused(
            Reason.UPGRADE_REFUSED, "the model takes no WebSocket, so that each request is counted", status=426
        )
    require(decision)
    if request.websocket and decision.read_only:
        raise Refused(Reason.UPGRADE_REFUSED, f"{decision.rule} is read-only")
    if request.websocket and decision.git and decision.credentials:
        raise Refused(Reason.UPGRADE_REFUSED, f"{decision.git[0]} leaves no other way to write to {to.host}")
    if ruled(decision):
        refuse_overrides(request.headers, request.target)
    swap = rules.keyring.swap(request.headers, request.target, decision.credentials)
    if decision.proxied and to.scheme == "http" and rules.proxy_token:
        # A proxy's error page may quote the request.
        swap = replace(swap, echoes={**swap.echoes, **substitutes(rules.proxy_token, b"hidden")})
    inspection = inspect.begin(decision, request)
    must_read = swap.echoes or decision.model or (inspection and inspection.rewrites)
    event = attempt(Kind.REQUEST, to, request, decision.reason, decision.rule, swap.credential)
    return Judgement(
        decision, swap, inspection, readable(swap.headers) if must_read else swap.headers, request.size, event
    )


def ruled(decision: Decision) -> bool:
    return bool(decision.layers or decision.git or decision.mcp or decision.graphql)


def refuse_overrides(headers: Headers, target: str = "") -> None:
    for name, _ in headers:
        if name[:1] == b"x" and _OVERRIDE.fullmatch(name):
            raise Refused(
                Reason.METHOD_OVERRIDE, detail=f"Leave out {name.decode()}, and send the request that is meant."
            )
    if "?" in target and _OVERRIDE_PARAMETER.search(unquote_plus(target)):
        raise Refused(
            Reason.METHOD_OVERRIDE, detail="Leave the method out of the query, and send the request that is meant."
        )


def _in_ascii(target: str) -> str:
    """A server reads a raw byte as it reads its percent-encoding, so the rules must too."""
    return target if target.isascii() else quote(target, safe=string.punctuation, encoding="latin-1")


def _check_names(rules: Rules, to: Destination, request: Request, named: Destination | None, route: Decision) -> None:
    request.authority = request.authority or destination(to.host, to.port)
    claims = [] if request.authority == to.host else [split_authority(request.authority)[0]]
    for claimed in [*claims, named.host] if named else claims:
        if route.allowed:
            rules.check_claim(claimed, to, route.inspected)
        else:
            rules.check_canaries(claimed)
