"""Asking the watchdog how sandboxes are, on its root-only socket: one JSON line each way."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from airlock.control import Usage
from airlock.host import paths
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import decode

PATIENCE = 90  # seconds; long enough for the watchdog to replace a Guard that hangs


@dataclass(frozen=True)
class Pulse:
    open: bool = False
    cause: str = "it has no airlock"  # why it is cut
    stamp: str = ""  # of the stored files that Guard enforces
    link_lost: bool = False
    usage: Usage | None = None


def pulses(names: Collection[str], wake: bool = False) -> dict[str, Pulse]:
    """`wake` has the watchdog look at these sandboxes now, rather than at their next heartbeat."""
    request = {"names": list(names), "wake": wake}
    try:
        with socket.socket(socket.AF_UNIX) as watchdog:
            watchdog.settimeout(3)
            watchdog.connect(str(paths.watchdog_socket()))
            watchdog.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(watchdog.makefile().readline())
    except (OSError, ValueError):
        silent = Pulse(cause="the watchdog does not answer; see `systemctl status airlock-watchdog`")
        return dict.fromkeys(names, silent)
    return {name: decode(Pulse, data) for name, data in answer.items()}


def wait_for(name: str, done: Callable[[Pulse], bool], goal: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done(pulse := pulses([name], wake=True)[name]):
        if time.monotonic() > deadline:
            raise Failure(f"{name} did not {goal}: {pulse.cause}; see `journalctl -u airlock-guard@{name}`")
        time.sleep(0.05)
