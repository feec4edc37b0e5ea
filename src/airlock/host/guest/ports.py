"""What a guest needs for a published port to reach a server on its loopback, where development servers listen.

For 127.0.0.1 the kernel has a setting. It has none for ::1, so a forwarder in the guest carries those connections.
"""

import sys

from airlock.protocol.forwarder import ADDRESS

from .shell import Call, GuestError, Shell, script_text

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


def reach_loopback(shell: Shell) -> bool:
    """Whether both steps worked. A guest in which one fails still serves on its own address, so that fails no play."""
    is_whole = True
    for address, step in calls().items():
        try:
            shell.run(f"lead published ports to {address} in {shell.name}", "ports", *step)
        except GuestError as error:
            sys.stderr.write(f"airlock: {error}\n")
            is_whole = False
    return is_whole


def calls() -> dict[str, tuple[Call, ...]]:
    """By the address that they are for."""
    forwarder = script_text("forwarder.pl")
    return {
        "127.0.0.1": (("reach_ipv4_loopback",),),
        "::1": (("put", _FORWARDER, "644", forwarder), ("start_socket", "airlock-forwarder", _SOCKET, _SERVICE)),
    }
