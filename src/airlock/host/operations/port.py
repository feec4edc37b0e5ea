"""Publishing one TCP port of a guest for as long as a command runs.

It starts the relay that serves the inventory's ports, inside the airlock, so the lease covers every byte. The listener
is bound with the caller's rights. The relay alone holds it, and ends when its socket to this process closes, so
nothing stays open however this process ends.
"""

import errno
import os
import select
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from airlock.host import files
from airlock.host.guest import ports
from airlock.host.guest.shell import Shell
from airlock.host.journal import EventType, HostEvent, JournalError
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status, netns
from airlock.host.operations import lifecycle
from airlock.host.operations.instance import Instance
from airlock.host.state.states import Step
from airlock.library.backend import Failure

ADDRESS = "127.0.0.1"


@dataclass(frozen=True)
class Published:
    paths: SandboxPaths
    host_port: int
    airlock: int  # the inode of the namespace that the relay is in
    lifeline: socket.socket

    def remarks(self) -> str:
        """What the relay has said since the last call."""
        with suppress(BlockingIOError):
            return self.lifeline.recv(4096, socket.MSG_DONTWAIT).decode()
        return ""

    def why_ended(self, seconds: float) -> str:
        """Nothing, if it goes on after waiting that long. A cut does not end it: the kernel resets its connections."""
        watcher = select.poll()
        watcher.register(self.lifeline, select.POLLHUP)
        if watcher.poll(seconds * 1000):
            return "its relay has ended"
        if files.exists(self.paths.quarantine):
            return f"{self.paths.name} was quarantined or paused"
        with suppress(FileNotFoundError):
            if self.paths.namespace.stat().st_ino == self.airlock:
                return ""
        return f"{self.paths.name} was stopped"


@contextmanager
def publish(paths: SandboxPaths, host_port: int, guest_port: int, uid: int, actor: str) -> Iterator[Published]:
    """A `host_port` of 0 is any free one. `uid` is the user who binds it."""
    with ExitStack() as stack:
        with lifecycle.holding(paths) as instance, listen(host_port, uid) as listener:
            instance.require(Step.ENTER)
            _admit_relay(instance)
            store, host_port = instance.store, listener.getsockname()[1]
            route = f"{ADDRESS}:{host_port} to the guest's port {guest_port}"
            store.log(HostEvent(EventType.PORT_OPENED, route, actor))
            stack.callback(_log_end, instance, HostEvent(EventType.PORT_CLOSED, route, actor))
            lifeline = stack.enter_context(relay(paths, listener, store.revision().link.guest, guest_port))
            published = Published(paths, host_port, paths.namespace.stat().st_ino, lifeline)
        ports.reach_loopback(Shell(instance.backend, paths.name))  # with no lock: a guest may drag it out
        yield published


def listen(port: int, uid: int) -> socket.socket:
    own = os.geteuid()
    os.seteuid(uid)
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = "something else listens there" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        raise Failure(f"cannot listen on {ADDRESS}:{port}: {cause}; give another HOSTPORT, or 0 for any") from None
    finally:
        os.seteuid(own)


@contextmanager
def relay(paths: SandboxPaths, listener: socket.socket, guest: str, guest_port: int) -> Iterator[socket.socket]:
    """Gives this process's end of their socket. The relay has neither the caller's terminal nor their environment."""
    route = f"tcp:{listener.getsockname()[1]}:{guest_port}"
    command = [sys.executable, "-I", "-m", "airlock.relay", "--until-eof", guest, route]
    ours, its = socket.socketpair()
    with ours:
        given = [(os.POSIX_SPAWN_DUP2, end.fileno(), number) for end, number in ((its, 0), (its, 1), (listener, 3))]
        actions = [*given, (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        with its, netns.entered(paths):
            child = os.posix_spawn(command[0], command, {"LISTEN_FDS": "1"}, file_actions=actions, setsid=True)
        try:
            yield ours
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _admit_relay(instance: Instance) -> None:
    """Until a port is published, the ruleset lets nothing in the airlock open a connection to the guest."""
    if not instance.paths.published.exists():
        instance.paths.published.touch()
    stamp = instance.store.stamp()
    lease_status.wait_for(instance.name, lambda lease: lease.stamp == stamp or not lease.open, "open the port")


def _log_end(instance: Instance, event: HostEvent) -> None:
    with suppress(JournalError):
        instance.store.log(event)
