"""The relay as `airlock port` starts it, in a real airlock whose guest is a second network namespace."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from airlock.host.network import netns
from airlock.host.operations import port
from airlock.library.backend import Failure
from tests.lab.driver import eventually
from tests.wire.test_relay import AIRLOCK, GUEST, LINK, gate  # noqa: F401

NOBODY = 65534


@pytest.fixture
def server(gate):  # noqa: F811
    with netns.entered(GUEST):
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        listener.settimeout(60)
        yield listener


def is_open(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def test_a_user_gets_only_a_port_that_she_could_bind_herself():
    with pytest.raises(Failure, match=r"127\.0\.0\.1:80: Permission denied"):
        port.listen(80, NOBODY)
    with port.listen(80, 0), port.listen(0, NOBODY) as hers:
        assert (hers.getsockname()[0], os.geteuid()) == ("127.0.0.1", 0)
        with pytest.raises(Failure, match="something else listens there"):
            port.listen(hers.getsockname()[1], NOBODY)


def test_the_relay_has_no_privilege_and_ends_with_a_command_that_is_killed(server):
    with port.listen(0, NOBODY) as listener:
        address = listener.getsockname()
        if not (command := os.fork()):
            try:
                with port.relay(AIRLOCK, listener, LINK.guest, server.getsockname()[1]):
                    listener.close()
                    signal.pause()
            finally:
                os._exit(1)
    try:
        client = socket.create_connection(address, timeout=60)
        guest = server.accept()[0]
        guest.sendall(b"hello")
        assert client.recv(99) == b"hello"
        (relay,) = subprocess.check_output(["ip", "netns", "pids", AIRLOCK.namespace.name], text=True).split()
        status = dict(line.split(":\t") for line in Path(f"/proc/{relay}/status").read_text().splitlines())
        assert set(status["Uid"].split()) == {str(NOBODY)}
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Groups"].strip()) == (0, "1", "")
        assert Path(f"/proc/{relay}/fd").stat().st_uid == 0, "another process of nobody's could take its sockets"
    finally:
        os.kill(command, signal.SIGKILL)
        os.waitpid(command, 0)
    with client, guest, pytest.raises(ConnectionResetError):
        client.recv(99)
    eventually(lambda: not is_open(address))
