"""Asking the watchdog whether sandboxes hold their leases."""

import json
import socket
import time
from collections.abc import Callable, Collection

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.library.codec import decode
from airlock.protocol import to_line
from airlock.protocol.lease import LeaseRequest, LeaseStatus

WAIT_SECONDS = 90  # long enough for the watchdog to replace a Guard that hangs


def lease_statuses(names: Collection[str], wake: bool = False) -> dict[str, LeaseStatus]:
    try:
        with socket.socket(socket.AF_UNIX) as watchdog:
            watchdog.settimeout(3)
            watchdog.connect(str(layout.watchdog_socket()))
            watchdog.sendall(to_line(LeaseRequest(tuple(names), wake)))
            answer = json.loads(watchdog.makefile("rb").readline())
    except (OSError, ValueError):
        silent = LeaseStatus(cause="the watchdog does not answer; see `systemctl status airlock-watchdog`")
        return dict.fromkeys(names, silent)
    return {name: decode(LeaseStatus, status) for name, status in answer.items()}


def wait_for(name: str, done: Callable[[LeaseStatus], bool], goal: str) -> None:
    began = time.monotonic()
    while not done(status := lease_statuses([name], wake=True)[name]):
        if (waited := time.monotonic() - began) > WAIT_SECONDS:
            raise Failure(f"{name} did not {goal}: {status.cause}; see `journalctl -u airlock-guard@{name}`")
        time.sleep(min(0.01 + waited / 50, 0.1))  # each question costs the watchdog a look at every sandbox
