"""The far side of Guard: a name server, a CA and real servers, all on this namespace's loopback.

The test process is both the guest and the world. nftables sends every connection and DNS question to Guard, as an
airlock does, except those to 127.0.0.0/8 and those from a process in the group OUTSIDE, which Guard is in.
"""

import contextlib
import ctypes
import dataclasses
import http
import json
import socket
import ssl
import struct
import subprocess
import threading
import time

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import h11

from airlock.certificates import Issuer, new_authority

OUTSIDE = 61000
GATE = "198.18.0.1"
NAME_SERVER, OTHER_NAME_SERVER = "203.0.113.53", "203.0.113.54"
ORIGIN, OTHER_ORIGIN, DECOY, ORIGIN6, LAN = "203.0.113.10", "203.0.113.11", "203.0.113.66", "2001:db8::10", "10.9.0.10"
PUBLIC = ["203.0.113.0/24", "2001:db8::/64"]
DEADLINE = 30

_ADDRESSES = [f"{GATE}/30", "28.161.0.0/16", "203.0.113.1/24", f"{LAN}/32", f"{ORIGIN6}/128"]
_RULESET = f"""
table inet wire {{
  # Or a question of the guest's that took the same port as one of Guard's would follow it to the real name server.
  chain untracked {{
    type filter hook output priority raw
    meta skgid {OUTSIDE} udp dport 53 notrack
    ip saddr {{ {NAME_SERVER}, {OTHER_NAME_SERVER} }} udp sport 53 notrack
  }}
  chain divert {{
    type nat hook output priority -100
    meta skgid {OUTSIDE} accept
    ip daddr 127.0.0.0/8 accept
    ip6 daddr ::1 accept
    meta l4proto {{ tcp, udp }} th dport 53 redirect to :53
    ip daddr {GATE} tcp dport 3128 redirect to :3128
    meta l4proto tcp redirect to :15001
  }}
}}
"""


def eventually(probe):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + DEADLINE
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return found


@contextlib.contextmanager
def diverted(folder):
    """The addresses, the ruleset, and a resolv.conf that only this process and its children see."""
    settings = folder / "resolv.conf"
    settings.write_text(f"nameserver {NAME_SERVER}\nsearch corp.test\noptions timeout:5 attempts:1\n")
    assert ctypes.CDLL(None).unshare(0x20000) == 0  # CLONE_NEWNS
    steps = [
        ("mount --make-rprivate /", "true"),
        (f"mount --bind {settings} /etc/resolv.conf", "umount /etc/resolv.conf"),
        *((f"ip address add {address} dev lo", f"ip address del {address} dev lo") for address in _ADDRESSES),
        ("nft -f -", "nft delete table inet wire"),
    ]
    with contextlib.ExitStack() as stack:
        for do, undo in steps:
            subprocess.run(do.split(), input=_RULESET, text=True, check=True)
            stack.callback(subprocess.run, undo.split(), check=True)
        yield


def abort(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class NameServer:
    """`records` maps a name to its addresses, to another name, or to a function that gives addresses."""

    def __init__(self, address):
        self.records, self.asked = {}, []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((address, 53))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.socket.close()

    def _serve(self):
        while (received := self.socket.recvfrom(4096))[0]:
            query = dns.message.from_wire(received[0])
            response = dns.message.make_response(query, recursion_available=True)
            name, kind = query.question[0].name.to_text(True).lower(), dns.rdatatype.to_text(query.question[0].rdtype)
            self.asked.append(name)
            while isinstance(found := self.records.get(name), str):
                response.answer.append(dns.rrset.from_text(f"{name}.", 0, "IN", "CNAME", f"{found}."))
                name = found
            if found is None:
                response.set_rcode(dns.rcode.NXDOMAIN)
            for address in found() if callable(found) else found or ():
                if (":" in address) == (kind == "AAAA"):
                    response.answer.append(dns.rrset.from_text(f"{name}.", 0, "IN", kind, address))
            with contextlib.suppress(OSError):
                self.socket.sendto(response.to_wire(), received[1])


class Server:
    """Runs `talk(socket)` in a thread for each connection."""

    def __init__(self, address, port, talk, context=None):
        self.connections = 0
        self._talk, self._context = talk, context
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family, backlog=2048)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._run, args=(sock,), daemon=True).start()

    def _run(self, sock):
        sock.settimeout(DEADLINE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError, h11.ProtocolError),
            self._context.wrap_socket(sock, server_side=True) if self._context else sock as peer,
        ):
            self._talk(peer)


@dataclasses.dataclass
class Seen:
    """One request as an origin got it, and the means to answer it."""

    method: str
    target: str
    headers: dict
    socket: socket.socket
    body: bytes = b""
    trailers: dict = dataclasses.field(default_factory=dict)
    complete: bool = False

    def reply(self, body=b"", status=200, headers=()):
        self.start(status, {"Content-Length": len(body), **dict(headers)})
        self.socket.sendall(b"" if self.method == "HEAD" else body)

    def start(self, status=200, headers=None):
        """With no `headers` the body is chunked: go on with `chunk`, and end with an empty one."""
        headers = {"Transfer-Encoding": "chunked"} if headers is None else headers
        lines = [f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}", *(f"{n}: {v}" for n, v in headers.items())]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())

    def chunk(self, data):
        self.socket.sendall(b"%x\r\n%s\r\n" % (len(data), data))


def echo_request(seen):
    shown = {"method": seen.method, "target": seen.target, "headers": seen.headers, "length": len(seen.body)}
    seen.reply(json.dumps(shown).encode(), headers={"Content-Type": "application/json"})


class Site:
    """An HTTP/1.1 origin on a parser other than Guard's. `routes` maps a path to a function of a `Seen`."""

    def __init__(self):
        self.routes, self.seen = {}, []

    def __call__(self, sock):
        rest = b""
        while True:
            parser, pieces = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20), []
            while not (rest := rest.lstrip(b"\r\n")):
                if not (rest := sock.recv(1 << 18)):
                    return
            parser.receive_data(rest)
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    parser.receive_data(sock.recv(1 << 18))
                elif isinstance(event, h11.Request):
                    seen = Seen(event.method.decode(), event.target.decode(), _text(event.headers), sock)
                    self.seen.append(seen)
                elif isinstance(event, h11.Data):
                    pieces.append(event.data)
                else:
                    return
            seen.body, seen.trailers, seen.complete = b"".join(pieces), _text(event.headers), True
            self.routes.get(seen.target.partition("?")[0], echo_request)(seen)
            rest = parser.trailing_data[0]


def _text(headers):
    return {name.decode(): value.decode("latin-1") for name, value in headers}


class World:
    def __init__(self, stack):
        self._stack = stack
        self.authority = AUTHORITY
        self.dns = self.name_server(NAME_SERVER)

    def name_server(self, address):
        return self._stack.enter_context(contextlib.closing(NameServer(address)))

    def tls(self, name, protocols=("http/1.1",)) -> ssl.SSLContext:
        """A server's context, with a certificate from the world's CA."""
        return Issuer(self.authority).context(name, tuple(protocols))

    def serve(self, name, port, talk, address=ORIGIN, context=None):
        """A TCP server, and the DNS record that leads to it."""
        self.dns.records[name] = [address]
        return self._stack.enter_context(contextlib.closing(Server(address, port, talk, context)))

    def site(self, name, address=ORIGIN):
        """A Site on ports 80 and 443."""
        site = Site()
        site.servers = [self.serve(name, 80, site, address), self.serve(name, 443, site, address, self.tls(name))]
        return site


AUTHORITY = new_authority("the world")
