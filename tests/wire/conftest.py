"""These tests open real sockets, so they run only in a network namespace of their own."""

import contextlib
import socket
import subprocess
from pathlib import Path

import pytest

from airlock.protocol import control
from tests.wire.guard import GuardProcess
from tests.wire.world import AUTHORITY, World, diverted


@pytest.fixture(scope="session", autouse=True)
def private_network():
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    if routes:
        links = ", ".join(name for _, name in socket.if_nameindex())
        pytest.exit(f"this namespace has routes ({links}); run: unshare --net pytest tests/wire", returncode=1)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@pytest.fixture(scope="module")
def diverted_network(tmp_path_factory):
    with diverted(tmp_path_factory.mktemp("network")):
        yield


@pytest.fixture
def world(diverted_network):
    with contextlib.ExitStack() as stack:
        yield World(stack)


@pytest.fixture(scope="module")
def guard_process(diverted_network, tmp_path_factory):
    with contextlib.closing(GuardProcess(tmp_path_factory.mktemp("guard"), AUTHORITY)) as process:
        yield process


@pytest.fixture
def guard(guard_process, world):
    """One Guard serves a whole file, and is cut between tests. For unspent budgets: `guard.start(fresh=True)`."""
    if guard_process.process is None:
        guard_process.start()
    guard_process.events.clear()
    yield guard_process
    guard_process.beating = True
    guard_process.reading.set()
    if guard_process.process is not None:
        guard_process.command(control.Cut())
    assert not guard_process.found(reason="internal_error")
