"""The world's DNS server. It follows edits to /etc/lab/zones at once, and prints `CLIENT TYPE NAME` for each question.

A name whose first label is `rotating` gets one of its addresses at a time, in turn.
"""

import functools
import socket
import socketserver
import sys
import threading
from collections import Counter
from pathlib import Path

import dns.exception
import dns.message
import dns.name
import dns.node
import dns.query
import dns.rcode
import dns.rrset
import dns.zone
from dns.rdataclass import IN
from dns.rdatatype import CNAME, RdataType

ADDRESS = ("203.0.113.2", 53)
ZONES = Path("/etc/lab/zones")
LONGEST_CHAIN = 8

turns: Counter[tuple[str, dns.name.Name, RdataType]] = Counter()


@functools.lru_cache(maxsize=256)
def parse(text: str) -> dns.zone.Zone:
    """Parse one zone file. A broken one counts as empty, so that it spoils nobody else's names."""
    try:
        return dns.zone.from_text(f"$TTL 60\n{text}\n", origin=".", relativize=False, check_origin=False)
    except dns.exception.DNSException as error:
        sys.stderr.write(f"ignoring a zone file: {error}\n")
        return dns.zone.Zone(".", relativize=False)


def find(name: dns.name.Name) -> dns.node.Node | None:
    """Return the records of `name`, or of the nearest wildcard above it."""
    zones = [parse(file.read_text()) for file in sorted(ZONES.glob("*.zone"))]
    wildcards = (dns.name.Name((b"*", *name.labels[depth:])) for depth in range(1, len(name)))
    return next((zone[owner] for owner in (name, *wildcards) for zone in zones if owner in zone.nodes), None)


def answer(query: dns.message.Message, client: str) -> dns.message.Message:
    """Answer as a recursive resolver would, with the whole CNAME chain."""
    name, kind = query.question[0].name, query.question[0].rdtype
    sys.stdout.write(f"{client} {RdataType.to_text(kind)} {name.to_text(omit_final_dot=True).lower()}\n")
    sys.stdout.flush()
    response = dns.message.make_response(query, recursion_available=True)
    for _ in range(LONGEST_CHAIN):
        node = find(name)
        if node is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
            break
        found = node.get_rdataset(IN, kind) or node.get_rdataset(IN, CNAME)
        if not found:
            break
        records = list(found)
        if name.labels[0].lower() == b"rotating":
            turns[client, name, kind] += 1
            records = [records[turns[client, name, kind] % len(records)]]
        response.answer.append(dns.rrset.from_rdata_list(name, found.ttl, records))
        if found.rdtype == kind:
            break
        name = records[0].target
    return response


class Datagram(socketserver.BaseRequestHandler):
    """One question over UDP."""

    def handle(self) -> None:
        """Answer it."""
        wire, sender = self.request
        sender.sendto(answer(dns.message.from_wire(wire), self.client_address[0]).to_wire(), self.client_address)


class Stream(socketserver.BaseRequestHandler):
    """Questions over TCP."""

    def handle(self) -> None:
        """Answer until the client closes."""
        while self.request.recv(1, socket.MSG_PEEK):
            query, _ = dns.query.receive_tcp(self.request)
            dns.query.send_tcp(self.request, answer(query, self.client_address[0]))


if __name__ == "__main__":
    socketserver.ThreadingTCPServer.allow_reuse_address = True
    threading.Thread(target=socketserver.ThreadingTCPServer(ADDRESS, Stream).serve_forever, daemon=True).start()
    socketserver.UDPServer(ADDRESS, Datagram).serve_forever()
