"""Answers DNS with synthetic addresses. It forwards nothing, so a question carries nothing out.

Each question is checked and answered by itself. Only the record of denials is by attempt; see `records/attempts.py`.
"""

import contextlib
import re
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

import dns.exception
import dns.message
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from airlock.library.policy import Decision, Reason, hosts
from airlock.protocol.events import Event, Kind, Verdict
from airlock.protocol.guard_state import SHARED

from ..checks.connection import check_lookup, check_name
from ..counters import Share
from ..records.attempts import Attempts
from ..refusal import Refusal
from ..server import Guard

TTL = 60
MAX_QUERY = 1232
_REMEMBERED = 512
_RCODES = {Reason.CUT: dns.rcode.SERVFAIL, Reason.DNS_RATE_LIMIT: dns.rcode.REFUSED}
_WEB_SERVICE = re.compile(r"^_https?\._tcp\.")
_REVERSE = re.compile(r"(\d+)\.(\d+)\.(\d+)\.(\d+)\.in-addr\.arpa")


class _Allowed(NamedTuple):
    event: Event
    share: Share
    decision: Decision


class Resolver:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._attempts = guard, Attempts()
        self._answers: dict[bytes, tuple[bytes, _Allowed]] = {}  # by all of the query but its id
        guard.on_configure.add(self._answers.clear)

    def answer(self, wire: bytes) -> bytes | None:
        """None for what is not a query."""
        if len(wire) > MAX_QUERY:
            return None
        if len(self._answers) >= _REMEMBERED:
            self._answers.clear()
        if known := self._answers.get(wire[2:]):
            with contextlib.suppress(Refusal):  # it comes again below, and is answered there
                self._guard.admit_lookup(known[1].share, known[1].decision)
                self._guard.reporter.record(known[1].event)
                return wire[:2] + known[0]
        try:
            response = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
        except (dns.exception.DNSException, ValueError):
            return None
        allowed = self._fill(response)
        reply = response.to_wire(max_size=MAX_QUERY, prefer_truncation=True)
        if allowed is not None:
            self._guard.reporter.record(allowed.event)
            self._answers[wire[2:]] = reply[2:], allowed
        return reply

    def _fill(self, response: dns.message.Message) -> _Allowed | None:
        if response.opcode() != dns.opcode.QUERY or len(response.question) != 1:
            response.question.clear()
            response.set_rcode(dns.rcode.FORMERR if response.opcode() == dns.opcode.QUERY else dns.rcode.NOTIMP)
            return None
        question, config = response.question[0], self._guard.config
        name = question.name.to_text(omit_final_dot=True).lower()
        kind = dns.rdatatype.to_text(question.rdtype)
        host = _WEB_SERVICE.sub("", name) if kind == "SRV" else name  # apt asks this before it asks for the host
        judged = hosts.INTERNAL if kind == "PTR" and _is_own_address(self._guard, name) else host
        event, share = Event(Kind.DNS, Verdict.ALLOW, host=host[:255], method=kind), config.share(host)
        try:
            if judged != name:
                check_name(config, name)
            decision = check_lookup(config, judged, partial(self._guard.admit_lookup, share))
        except Refusal as refusal:
            if refusal.reason.is_canary or self._attempts.is_new(
                host, kind, response.id, response.edns >= 0, refusal.reason
            ):
                self._guard.refused(event, refusal)
            response.set_rcode(_RCODES.get(refusal.reason, dns.rcode.NXDOMAIN))
            return None
        if (question.rdtype, question.rdclass) == (dns.rdatatype.A, dns.rdataclass.IN):
            address = self._guard.names.address(name, name in config.listed or name == config.model_host)
            response.answer.append(dns.rrset.from_text(question.name, TTL, "IN", "A", str(address)))
            if self._guard.names.host_at(str(address)) == SHARED:
                event = event._replace(detail="No address is left for this name alone; only TLS and HTTP reach it.")
        return _Allowed(event._replace(reason=decision.reason, rule=decision.rule), share, decision)


def _is_own_address(guard: Guard, reverse_name: str) -> bool:
    """Whether a reverse look-up is about the guest's link or a synthetic address, and so about Guard itself."""
    if not (octets := _REVERSE.fullmatch(reverse_name)):
        return False
    try:
        address = IPv4Address(".".join(reversed(octets.groups())))
    except ValueError:
        return False
    return guard.names.is_synthetic(address) or address in IPv4Network(guard.config.revision.link.cidr)
