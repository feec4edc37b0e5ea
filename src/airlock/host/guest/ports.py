"""What a guest needs for a published port to reach a server on its loopback, where development servers listen.

For 127.0.0.1 the kernel has a setting. It has none for ::1, so a forwarder in the guest carries those connections.
"""

from contextlib import suppress
from importlib.resources import files

from airlock.protocol.forwarder import ADDRESS

from .shell import Call, GuestError, Shell

_FORWARDER = "/etc/airlock/forwarder.pl"
_SOCKET = f"""\
[Unit]
Description=Airlock's way from published ports to servers on ::1
ConditionFileIsExecutable=/usr/bin/perl

[Socket]
ListenStream={ADDRESS[0]}:{ADDRESS[1]}
"""
_SERVICE = f"""\
[Service]
ExecStart=/usr/bin/perl {_FORWARDER}
StandardInput=socket
StandardOutput=journal
User=nobody
"""


def reach_loopback(shell: Shell) -> None:
    """A guest in which this fails still serves on its own address, so it fails no play."""
    with suppress(GuestError):
        shell.run("open the guest's loopback to published ports", "ports", *calls())


def calls() -> tuple[Call, ...]:
    return (
        ("reach_ipv4_loopback",),
        ("put", _FORWARDER, "644", (files(__package__) / "scripts" / "forwarder.pl").read_text()),
        ("start_socket", "airlock-forwarder", _SOCKET, _SERVICE),
    )
