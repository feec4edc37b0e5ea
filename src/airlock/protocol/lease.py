"""What `airlock` asks the watchdog on its root-only socket, and what the watchdog answers: one JSON line each way."""

from dataclasses import dataclass

from airlock.protocol.control import Usage


@dataclass(frozen=True)
class LeaseRequest:
    names: tuple[str, ...]
    wake: bool = False  # check these sandboxes now, rather than at their next heartbeat


@dataclass(frozen=True)
class LeaseStatus:
    open: bool = False
    cause: str = "it has no airlock"  # why it is cut
    stamp: str = ""  # of the stored files that Guard enforces
    link_lost: bool = False
    usage: Usage | None = None
    renewed: float = 0  # Guard has what credentials' commands gave up to this Unix time
