"""One sandbox's latest denials, with repeats folded, and the allow entry that would end each. No I/O."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from airlock.cli._watch.snapshot import Denial
from airlock.host.journal import Record
from airlock.host.journal.wording import describe, destination
from airlock.host.operations.learning import GUESSED_PORT
from airlock.library.policy import AllowRule, Decider, Reason, hosts, parse_allow_entry, parse_host

MAX_DENIALS = 50

_NOT_ALLOWED = (Reason.HOST_NOT_ALLOWED, Reason.PORT_NOT_ALLOWED)
_BEFORE_CONNECTING = ("A", "AAAA", "HTTPS")


class Denials:
    def __init__(self, sandbox: str, created: float) -> None:
        self._sandbox, self._created = sandbox, created
        self._by_id: dict[str, Denial] = {}  # the oldest first

    def add(self, record: Record) -> None:
        entry, reason = _entry(record), record.get("reason", "")
        place = destination(record) + record.get("path", "")
        method = record.get("method") if record["kind"] == "request" else ""
        target = entry or " ".join(filter(None, (method, place))) or record.get("detail", "")
        key = entry or f"{reason} {target}"
        earlier = self._by_id.pop(key, None)
        self._by_id[key] = Denial(
            sandbox=self._sandbox,
            created=self._created,
            id=key,
            time=datetime.fromisoformat(record["time"]).timestamp(),
            count=record.get("count", 1) + (earlier.count if earlier else 0),
            entries=(entry,) if entry else (),
            reason=reason,
            target=target,
            said=describe(record),
            port_guessed=bool(entry) and not record.get("port"),
        )
        if len(self._by_id) > MAX_DENIALS:
            del self._by_id[next(iter(self._by_id))]

    def rows(self, decider: Decider | None) -> Iterator[Denial]:
        """The newest first."""
        for denial in reversed(self._by_id.values()):
            rules = map(parse_allow_entry, denial.entries)
            if decider and any(decider.connect(rule.domain, rule.ports[0]).allowed for rule in rules):
                yield replace(denial, entries=(), allowed_now=True)
            else:
                yield denial


def _entry(record: Record) -> str:
    """Always one host and one port. So no name that a guest asks about is read as a wildcard, a list or a preset."""
    host = hosts.canonical_host(record.get("host", ""))
    port = (
        GUESSED_PORT if record["kind"] == "dns" and record.get("method") in _BEFORE_CONNECTING else record.get("port")
    )
    with suppress(ValueError):  # a name that DNS takes and an allow entry does not
        if host and port and record.get("reason") in _NOT_ALLOWED:
            return str(AllowRule(parse_host(host), (port,)))
    return ""
