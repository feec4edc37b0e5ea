"""Asking the watchdog how sandboxes are, on its root-only socket: one JSON line each way."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.library.policy import decode
from airlock.protocol.control import Usage

PATIENCE = 90  # seconds; long enough for the watchdog to replace a Guard that hangs


@dataclass(frozen=True)
class LeaseStatus:
    open: bool = False
    cause: str = "it has no airlock"  # why it is cut
    stamp: str = ""  # of the stored files that Guard enforces
    link_lost: bool = False
    usage: Usage | None = None


def lease_statuses(names: Collection[str], wake: bool = False) -> dict[str, LeaseStatus]:
    """`wake` has the watchdog look at these sandboxes now, rather than at their next heartbeat."""
    request = {"names": list(names), "wake": wake}
    try:
        with socket.socket(socket.AF_UNIX) as watchdog:
            watchdog.settimeout(3)
            watchdog.connect(str(layout.watchdog_socket()))
            watchdog.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(watchdog.makefile().readline())
    except (OSError, ValueError):
        silent = LeaseStatus(cause="the watchdog does not answer; see `systemctl status airlock-watchdog`")
        return dict.fromkeys(names, silent)
    return {name: decode(LeaseStatus, data) for name, data in answer.items()}


def wait_for(name: str, done: Callable[[LeaseStatus], bool], goal: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done(pulse := lease_statuses([name], wake=True)[name]):
        if time.monotonic() > deadline:
            raise Failure(f"{name} did not {goal}: {pulse.cause}; see `journalctl -u airlock-guard@{name}`")
        time.sleep(0.05)
