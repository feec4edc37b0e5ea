"""Answers DNS with synthetic addresses. It forwards nothing, so a question carries nothing out.

Each question is checked and answered by itself. Only the record of denials is by attempt; see `records/attempts.py`.
"""

import re
from functools import partial
from ipaddress import IPv4Address, IPv4Network

import dns.rcode
import dns.rdataclass
from dns.rdatatype import RdataType

from airlock.library.policy import Reason, hosts
from airlock.protocol.events import Event, Kind, Verdict
from airlock.protocol.guard_state import SHARED

from ..checks.connection import check_lookup, check_name
from ..inspectors import dns_query
from ..records.attempts import Attempts
from ..refusal import Refusal
from ..server import Guard

TTL = 60
MAX_QUERY = 1232
_NO_ADDRESS = "No address is left for this name alone; only TLS and HTTP reach it."
_RCODES = {Reason.CUT: dns.rcode.SERVFAIL, Reason.DNS_RATE_LIMIT: dns.rcode.REFUSED}
_WEB_SERVICE = re.compile(r"^_https?\._tcp\.")
_REVERSE = re.compile(r"(\d+)\.(\d+)\.(\d+)\.(\d+)\.in-addr\.arpa")


class Resolver:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._attempts = guard, Attempts()

    def answer(self, wire: bytes) -> bytes | None:
        """None for what is not a query."""
        if len(wire) > MAX_QUERY or (query := dns_query.read(wire)) is None:
            return None
        return query.reply(query.fault) if query.fault else self._answer(query)

    def _answer(self, query: dns_query.Query) -> bytes:
        guard, config, name, kind = self._guard, self._guard.config, query.name, RdataType.to_text(query.rdtype)
        host = _WEB_SERVICE.sub("", name) if kind == "SRV" else name  # apt asks this before it asks for the host
        judged = hosts.INTERNAL if kind == "PTR" and _is_own_address(guard, name) else host
        try:
            if judged != name:
                check_name(config, name)
            decision = check_lookup(config, judged, partial(guard.admit_lookup, config.share(host)))
        except Refusal as refusal:
            reason = refusal.reason
            if reason.is_canary or self._attempts.is_new(host, kind, query.identifier, query.edns, reason):
                guard.refused(Event(Kind.DNS, Verdict.DENY, host=host[:255], method=kind), refusal)
            return query.reply(_RCODES.get(reason, dns.rcode.NXDOMAIN))
        packed, detail = b"", ""
        if (kind, query.rdclass) == ("A", dns.rdataclass.IN):
            address = guard.names.address(name, name in config.listed or name == config.model_host)
            packed, detail = address.packed, _NO_ADDRESS if guard.names.host_at(str(address)) == SHARED else ""
        event = Event(Kind.DNS, Verdict.ALLOW, decision.reason, host, method=kind, rule=decision.rule, detail=detail)
        guard.reporter.record(event)
        return query.reply(dns.rcode.NOERROR, packed, TTL)


def _is_own_address(guard: Guard, reverse_name: str) -> bool:
    """Whether a reverse look-up is about the guest's link or a synthetic address, and so about Guard itself."""
    if not (octets := _REVERSE.fullmatch(reverse_name)):
        return False
    try:
        address = IPv4Address(".".join(reversed(octets.groups())))
    except ValueError:
        return False
    return guard.names.is_synthetic(address) or address in IPv4Network(guard.config.revision.link.cidr)
