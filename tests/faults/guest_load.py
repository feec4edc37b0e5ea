"""Runs in a guest: `guest_load.py NAME` does its worst to its own Guard, and prints what it met as JSON."""

import asyncio
import contextlib
import json
import resource
import socket
import ssl
import struct
import sys
import time
import urllib.request
from collections import Counter
from pathlib import Path

SECONDS = 20
TLS = ssl.create_default_context()
HEAD = b"GET /%s HTTP/1.1\r\nHost: %s\r\n"


async def ask(host, port, path):
    """A connection whose request was sent, and the status and reason of the answer."""
    reader, writer = await asyncio.open_connection(ADDRESSES[host], port, limit=4096)
    if port == 443:
        await writer.start_tls(TLS, server_hostname=host, ssl_handshake_timeout=120)
    writer.write(HEAD % (path, host.encode()) + b"\r\n")
    head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    reason = head.partition("x-airlock-reason:")[2].partition("\r")[0]
    return reader, writer, head.split()[1] + reason


async def slow_reader(host, port, until):
    """Reads at full speed first, so that every buffer on the way has grown, and then hardly at all."""
    reader, writer, outcome = await ask(host, port, b"huge")
    with contextlib.closing(writer):
        if outcome == "200":
            await reader.readexactly(2 * 1024 * 1024)
            while time.monotonic() < until:
                await reader.read(100)
                await asyncio.sleep(1)
    return outcome


async def trickler(until):
    """Sends nearly the largest head that may be, and the rest byte by byte."""
    # It speaks at once, however busy the loop is. A silent client would be taken for a tunnel's.
    sock = socket.create_connection((ADDRESSES["files.lab.test"], 80), 120)
    sock.sendall(HEAD % (b"1k", b"files.lab.test"))
    reader, writer = await asyncio.open_connection(sock=sock)
    with contextlib.closing(writer):
        writer.write(b"".join(b"x-%d: %s\r\n" % (n, b"y" * 230) for n in range(250)))
        answer = asyncio.create_task(reader.readline())
        while not answer.done() and time.monotonic() < until + 120:
            writer.write(b"z")
            await asyncio.wait([answer], timeout=1)
        return answer.result().split()[1].decode()


async def idler(until):
    reader, writer = await asyncio.open_connection(ADDRESSES["files.lab.test"], 443)
    with contextlib.closing(writer), contextlib.suppress(TimeoutError):
        await asyncio.wait_for(reader.read(1), max(until - time.monotonic(), 5))
    return "held"


def dns_flood(until):
    """Names that never repeat, far faster than they are answered, for at least as long as it takes to be refused."""
    codes = Counter()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.connect(("198.18.0.1", 53))
        sock.setblocking(False)
        for number in range(2_000_000):
            if time.monotonic() > until + (0 if codes["refused"] else 120):
                break
            time.sleep(0 if number % 100 else 0.005)
            name = b"\x08%08d\x03cdn\x03lab\x04test\0" % number
            with contextlib.suppress(OSError):
                sock.send(struct.pack("!6H", 0, 0x100, 1, 0, 0, 0) + name + b"\0\1\0\1")
                codes[{0: "answered", 5: "refused"}.get(sock.recv(512)[3] & 15, "other")] += 1
    return codes


async def outcomes(jobs):
    ended = await asyncio.gather(*jobs, return_exceptions=True)
    return Counter("reset" if isinstance(each, ConnectionError) else str(each) or repr(each) for each in ended)


async def siege():
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
    until, met = time.monotonic() + SECONDS, {}
    ways = [("files.lab.test", 443), ("files.lab.test", 80), ("other.lab.test", 443)]
    async with asyncio.TaskGroup() as group:
        met["slow"] = group.create_task(outcomes(slow_reader(*ways[n % 3], until) for n in range(300)))
        await asyncio.sleep(3)
        met["trickled"] = group.create_task(outcomes(trickler(until) for _ in range(1200)))
        await asyncio.sleep(2)
        met["idle"] = group.create_task(outcomes(idler(until) for _ in range(3500)))
        met["dns"] = group.create_task(asyncio.to_thread(dns_flood, until))
    return {kind: task.result() for kind, task in met.items()}


async def neighbour():
    """Ordinary requests, each with a look-up and a connection of its own, until it is told to stop."""
    met = Counter()
    for _ in range(5000):
        if Path("/tmp/stop").exists():
            break
        try:
            met[len(urllib.request.urlopen("https://files.lab.test/1k", timeout=60, context=TLS).read())] += 1
        except OSError as error:
            met[repr(error)] += 1
        await asyncio.sleep(0.05)
    return met


if __name__ == "__main__":
    ADDRESSES = {host: socket.gethostbyname(host) for host in ("files.lab.test", "other.lab.test")}
    print(json.dumps(asyncio.run(globals()[sys.argv[1]]())))
