"""Clients for what wrk and curl cannot time. `probes.py NAME [ARGUMENT…]` prints one number."""

import contextlib
import json
import os
import socket
import ssl
import statistics
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

FILES = "files.lab.test"
RESOLVER = ("203.0.113.2", 53)  # Guard, or the peer, takes its questions
TLS = ssl.create_default_context()


def connections(seconds: str, proxy_port: str = "") -> float:
    """New TLS connections a second, eight at a time, with one request on each."""
    address = (socket.gethostbyname(FILES), int(proxy_port or 443))

    def loop(_: int) -> int:
        count = 0
        while time.monotonic() < start + float(seconds):
            with _connect(address) as sock:
                if proxy_port:
                    sock.sendall(f"CONNECT {FILES}:443 HTTP/1.1\r\nHost: {FILES}:443\r\n\r\n".encode())
                    assert sock.recv(4096).startswith(b"HTTP/1.1 200")
                with TLS.wrap_socket(sock, server_hostname=FILES) as tls:
                    tls.sendall(f"GET /1k HTTP/1.1\r\nHost: {FILES}\r\nConnection: close\r\n\r\n".encode())
                    assert tls.makefile("rb").read().startswith(b"HTTP/1.1 200")
            count += 1
        return count

    start = time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        return sum(threads.map(loop, range(8))) / (time.monotonic() - start)


def dns() -> float:
    """Median microseconds for an answer, one question at a time."""
    times = []
    with _resolver() as sock:
        for _ in range(3000):
            question, start = _question(FILES), time.perf_counter()
            sock.send(question)
            answer = sock.recv(512)
            times.append(time.perf_counter() - start)
            assert (answer[:2], answer[6:8]) == (question[:2], b"\0\1")
    return statistics.median(times) * 1e6


def token(key: str) -> float:
    """Median microseconds from the model's writing a token, which holds the time, to its arrival."""
    host = "api.anthropic.com"
    body = json.dumps({"stream": True, "max_tokens": 999, "messages": ["TICK[200]"]})
    head = f"POST /v1/messages HTTP/1.1\r\nHost: {host}\r\nx-api-key: {key}\r\nContent-Length: {len(body)}\r\n"
    with TLS.wrap_socket(_connect((host, 443)), server_hostname=host) as tls:
        tls.sendall(f"{head}Connection: close\r\n\r\n{body}".encode())
        lines = [(time.time(), line) for line in tls.makefile("rb") if b'"tick"' in line]
    assert len(lines) == 200
    return statistics.median(at - json.loads(line.removeprefix(b"data:"))["tick"] for at, line in lines) * 1e6


def canary(name: str) -> float:
    """Milliseconds from a canary's look-up to the last byte of a download that runs at full speed."""
    with TLS.wrap_socket(_connect((FILES, 443)), server_hostname=FILES) as tls, _resolver() as sock:
        tls.sendall(f"GET /huge HTTP/1.1\r\nHost: {FILES}\r\n\r\n".encode())
        for _ in range(5000):
            assert tls.recv(1 << 16)
        tls.settimeout(3)  # the link may be down before the reset has crossed it
        asked = last = time.perf_counter()
        sock.send(_question(name))
        with contextlib.suppress(OSError):
            while tls.recv(1 << 16):
                last = time.perf_counter()
    return (last - asked) * 1e3


def _connect(address: tuple[str, int]) -> socket.socket:
    sock = socket.create_connection(address, 30)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _resolver() -> socket.socket:
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.settimeout(5)
    sock.connect(RESOLVER)
    return sock


def _question(name: str) -> bytes:
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return os.urandom(2) + struct.pack("!5H", 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 1, 1)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
