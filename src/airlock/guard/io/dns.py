"""Answers DNS with synthetic addresses. It forwards nothing, so a question carries nothing out."""

import contextlib

import dns.exception
import dns.message
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict

from ..checks.connection import check_lookup
from ..records.names import SHARED_SLOT
from ..refusal import Refusal
from ..server import Guard

TTL = 60
MAX_QUERY = 1232
_REMEMBERED = 512
_RCODES = {Reason.CUT: dns.rcode.SERVFAIL, Reason.DNS_RATE_LIMIT: dns.rcode.REFUSED}


class Resolver:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._answers: dict[bytes, tuple[bytes, Event]] = {}  # by all of the query but its id
        guard.on_configure.add(self._answers.clear)

    def answer(self, wire: bytes) -> bytes | None:
        """None for what is not a query."""
        if len(wire) > MAX_QUERY:
            return None
        if len(self._answers) >= _REMEMBERED:
            self._answers.clear()
        if known := self._answers.get(wire[2:]):
            with contextlib.suppress(Refusal):  # it comes again below, and is answered there
                self._guard.admit_lookup()
                self._guard.reporter.record(known[1])
                return wire[:2] + known[0]
        try:
            response = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
        except (dns.exception.DNSException, ValueError):
            return None
        event = self._fill(response)
        reply = response.to_wire(max_size=MAX_QUERY, prefer_truncation=True)
        if event is not None:
            self._guard.reporter.record(event)
            self._answers[wire[2:]] = reply[2:], event
        return reply

    def _fill(self, response: dns.message.Message) -> Event | None:
        """The event, if the question is allowed."""
        if response.opcode() != dns.opcode.QUERY or len(response.question) != 1:
            response.question.clear()
            response.set_rcode(dns.rcode.FORMERR if response.opcode() == dns.opcode.QUERY else dns.rcode.NOTIMP)
            return None
        question, config = response.question[0], self._guard.config
        name = question.name.to_text(omit_final_dot=True).lower()
        event = Event(Kind.DNS, Verdict.ALLOW, host=name[:255], method=dns.rdatatype.to_text(question.rdtype))
        try:
            decision = check_lookup(config, name, self._guard.admit_lookup)
        except Refusal as refusal:
            self._guard.refused(event, refusal)
            response.set_rcode(_RCODES.get(refusal.reason, dns.rcode.NXDOMAIN))
            return None
        if (question.rdtype, question.rdclass) == (dns.rdatatype.A, dns.rdataclass.IN):
            address = self._guard.names.address(name, config.names, name in config.listed)
            response.answer.append(dns.rrset.from_text(question.name, TTL, "IN", "A", str(address)))
            if address == config.names[SHARED_SLOT]:
                event = event._replace(detail="No address is left for this name alone; only TLS and HTTP reach it.")
        return event._replace(reason=decision.reason, rule=decision.rule)
