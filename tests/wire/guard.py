"""A real Guard process, started and driven as systemd and the watchdog do it."""

import contextlib
import http.client
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

from airlock.certificates import new_authority
from airlock.protocol import control, events, login
from tests.unit.guard.new_state import new_state
from tests.unit.policy.helpers import NO_HOST, revision
from tests.wire.world import DEADLINE, OUTSIDE, PUBLIC, eventually

# Puts the descriptors that it is given at 3, 4, ... and becomes Guard.
_LAUNCH = """
import fcntl, os, sys
given = [int(fd) for fd in sys.argv[1:]]
moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 512) for fd in given]
for fd in given:
    os.close(fd)
for place, fd in enumerate(moved, 3):
    os.dup2(fd, place)
os.execv(sys.executable, [sys.executable, "-m", "airlock.guard"])
"""


def placeholder(name):
    return f"airlock-{name}-0f1e2d3c4b5a69788796a5b4"


class GuardProcess:
    """`events` holds all that it has reported. Sockets and the FIFO outlive the process, as they do under systemd."""

    def __init__(self, folder, world_authority):
        self.folder, self.events, self.process = new_state(folder), [], None
        self.authority = new_authority("wire")
        self.beating, self.reading = True, threading.Event()
        self.reading.set()
        self.bundle = folder / "bundle.pem"  # what a guest trusts
        self.bundle.write_text(self.authority.certificate + world_authority.certificate)
        self._world_ca = world_authority.certificate
        self._lock, self._closed, self._control = threading.RLock(), threading.Event(), None
        self._sockets = [_listen(socket.AF_UNIX, str(folder / name)) for name in ("control.sock", "broker.sock")]
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            self._sockets += [_listen(family, (address, port)) for port in (53, 3128, 15001)]
            self._sockets.append(socket.socket(family, socket.SOCK_DGRAM))
            self._sockets[-1].bind((address, 53))
        self._fifo_out, self._fifo_in = os.pipe()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._read_events, self._beat)]
        for thread in self._threads:
            thread.start()

    def start(self, fresh=False):
        """(Re)start it, unconfigured; with `fresh` as a new sandbox, which has spent nothing."""
        with self._lock:
            self.kill()
            if fresh:
                new_state(self.folder)
            passed = [self._fifo_in, *(sock.fileno() for sock in self._sockets)]
            settings = os.environ | {"LISTEN_FDS": str(len(passed)), "STATE_DIRECTORY": str(self.folder)}
            settings[login.VARIABLE] = str(self.folder / "login")
            command = [sys.executable, "-c", _LAUNCH, *map(str, passed)]
            self.process = subprocess.Popen(command, pass_fds=passed, env=settings, group=OUTSIDE)
            with socket.socket(socket.AF_UNIX) as sock:
                sock.settimeout(DEADLINE)
                sock.connect(str(self.folder / "control.sock"))
                self._control = sock.makefile("rwb")

    def kill(self):
        with self._lock:
            if self.process:
                self.process.kill()
                self.process.wait()
                self._control.close()
                self.process = None

    def close(self):
        self._closed.set()
        self.reading.set()
        self.kill()
        os.close(self._fifo_in)
        for thread in self._threads:
            thread.join()
        for sock in self._sockets:
            sock.close()

    def configure(self, guard=None, allow=(), *, secrets=None, canaries=None, proxy_credential="", **options):
        """Apply what an inventory would hold, and beat. `secrets` maps a credential's name to its real value."""
        options["boundary"] = {"public_cidrs": PUBLIC, "ca_bundle": self._world_ca} | options.get("boundary", {})
        guard = {"watchdog_timeout_ms": 60_000} | (guard or {})
        secrets = {
            name: value if isinstance(value, control.Secret) else control.Secret(placeholder(name), value)
            for name, value in (secrets or {}).items()
        }
        self.revision = revision(guard, allow, **options)
        host = options.get("host_network", NO_HOST)
        status = self.command(
            control.Configure(self.revision, host, "stamp", secrets, self.authority, canaries or {}, proxy_credential)
        )
        assert (status.error, status.digest) == ("", self.revision.digest)
        self.command(control.Beat())

    def command(self, command):
        with self._lock:
            self._control.write(command if isinstance(command, bytes) else control.command_line(command))
            self._control.flush()
            return control.parse_status(self._control.readline())

    @property
    def usage(self):
        return self.command(control.Beat()).usage

    @property
    def peak_memory(self):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024

    def found(self, **fields):
        return [event for event in self.events if all(getattr(event, name) == fields[name] for name in fields)]

    def event(self, **fields):
        """Wait for an event with these fields."""
        try:
            return eventually(lambda: self.found(**fields))[0]
        except AssertionError:
            raise AssertionError(f"no event with {fields} among {[event.data() for event in self.events]}") from None

    def trust(self):
        context = ssl.create_default_context(cafile=self.bundle)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def client(self, url):
        """A kept-alive connection from the guest to `http[s]://host[:port]`."""
        scheme, _, authority = url.partition("://")
        if scheme == "https":
            return http.client.HTTPSConnection(authority, timeout=DEADLINE, context=self.trust())
        return http.client.HTTPConnection(authority, timeout=DEADLINE)

    def fetch(self, url, method="GET", body=None, headers=None):
        """The response to one request from the guest, with all of its body in `.body`."""
        scheme, _, authority, *path = url.split("/", 3)
        with contextlib.closing(self.client(f"{scheme}//{authority}")) as client:
            return ask(client, "/" + "".join(path), method, body, headers)

    def run(self, *command, **options):
        """A real client as the guest, trusting both CAs."""
        names = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
        settings = {"PATH": os.environ["PATH"], "HOME": str(self.folder)} | dict.fromkeys(names, str(self.bundle))
        settings |= options.pop("env", {})
        return subprocess.run(command, env=settings, capture_output=True, text=True, timeout=4 * DEADLINE, **options)

    def _read_events(self):
        with os.fdopen(self._fifo_out, "rb") as fifo:
            while self.reading.wait() and (line := fifo.readline()):
                self.events.append(events.parse(line))

    def _beat(self):
        while not self._closed.wait(5):
            with self._lock:
                if self.beating and self.process:
                    self.command(control.Beat())


def ask(client, path="/", method="GET", body=None, headers=None):
    client.request(method, path, body, headers or {})
    response = client.getresponse()
    response.body = response.read()
    return response


def connect(host, port):
    sock = socket.create_connection((host, port), DEADLINE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 18), b""))


def read_until(sock, end):
    data = b""
    while end not in data:
        piece = sock.recv(1 << 16)
        assert piece, f"the stream ended after {data!r}"
        data += piece
    return data


def _listen(family, address):
    return socket.create_server(address, family=family, backlog=4096)
