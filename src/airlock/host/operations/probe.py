"""Makes one attempt from inside a guest, and holds what the guest and the journal show against the policy."""

import enum
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, ip_address
from pathlib import Path

from airlock.host.guest.shell import Shell
from airlock.host.journal import Reader
from airlock.host.journal.chain import Record
from airlock.library.policy import Decision, Question, Reason, Revision, hosts, link
from airlock.protocol.events import COUNTED

_RECORD_SECONDS = 10
_DIAL_SECONDS = 50  # a tunnel is recorded only once Guard has dialled, or has given up
_BUSY = (Reason.RATE_LIMIT, Reason.CONCURRENCY_LIMIT)


class Status(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    status: Status
    attempt: str
    expected: str
    observed: str


class Probe:
    def __init__(self, shell: Shell, revision: Revision, journal: Path, given: Collection[IPv4Address] = ()) -> None:
        """`given` are the addresses that Guard has given so far. The guest's cache may hold one of an earlier range."""
        self._shell, self._revision, self._journal, self._given = shell, revision, Reader(journal), given

    def attempt(self, question: Question, expected: Decision) -> Finding:
        for _ in self._journal.read():
            pass
        output = self._shell.run("probe", "probe", self._call(question))
        if output.strip() == "no-client":
            status, observed = Status.SKIPPED, "the guest has no client for this"
        elif question.port is None:
            status, observed = self._check_look_up(expected, output)
        else:
            status, observed = self._check_traffic(question, expected, output)
        return Finding(status, str(question), "allowed" if expected.allowed else "denied", observed)

    def _call(self, question: Question) -> tuple[str, ...]:
        if question.port is None:
            return ("look_up", question.host + ".")
        where, gate = hosts.destination(question.host, question.port), self._revision.link.gate
        proxy = hosts.destination(gate, link.PROXY_PORT) if self._revision.dns_disabled else ""
        head = f" HTTP/1.1\r\nHost: {where}\r\nUser-Agent: airlock-probe\r\nConnection: close\r\n\r\n"
        request = f"{question.method} {question.target}{head}" if question.method else ""
        if question.scheme == "https":
            return ("send_tls", where, question.method, question.target, request, proxy)
        if not proxy:
            return ("send", question.host, str(question.port), request)
        start = f"{question.method} http://{where}{question.target}" if request else f"CONNECT {where}"
        return ("send", gate, str(link.PROXY_PORT), start + head)

    def _check_look_up(self, expected: Decision, output: str) -> tuple[Status, str]:
        try:
            address = ip_address(output.split()[0])
        except (IndexError, ValueError):
            return _status(not expected.allowed), "no answer"
        if address not in IPv4Network(self._revision.boundary.names_cidr) and address not in self._given:
            return Status.FAILED, f"answered with {address}, which is not an address of Guard's"
        return _status(expected.allowed), f"answered with {address}"

    def _check_traffic(self, question: Question, expected: Decision, output: str) -> tuple[Status, str]:
        """Guard takes every connection before it decides, so only its journal tells a refusal from a dead server."""
        answer = re.match(r"(?:HTTP/1\.1 200 Connection established\s+)?HTTP/1\.[01] (\d{3})", output)
        record = self._recorded(question, _RECORD_SECONDS if question.method else _DIAL_SECONDS)
        if record is None:
            return Status.FAILED, "Guard never saw it" + (f", and something answered {answer[1]}" if answer else "")
        if "host" not in record:
            return Status.FAILED, "the guest is denied so much that denials are only counted; probe when that has ended"
        reason = record.get("reason", "")
        if reason in _BUSY:
            return Status.SKIPPED, f"the sandbox is at a limit ({reason})"
        if record["verdict"] == "deny":
            if answer and "x-airlock-reason" not in output.lower():
                return Status.FAILED, f"Guard recorded a denial, but something else answered {answer[1]}"
            return _status(not expected.allowed), f"denied ({reason})"
        if record["verdict"] == "error":
            return _status(expected.allowed), f"allowed, but the destination failed ({reason})"
        answered = f", and answered {answer[1]}" if answer and question.method else ""
        return _status(expected.allowed), f"allowed{answered}"

    def _recorded(self, question: Question, seconds: float) -> Record | None:
        """The sandbox's own traffic goes on meanwhile, so the record must be this attempt's in every field."""
        wanted = {"host": question.host, "port": question.port, "kind": "connect"}
        if question.method:
            wanted |= {"kind": "request", "method": question.method, "path": question.target}
        deadline, counted = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            for record in self._journal.read():
                if wanted.items() <= record.items():
                    return record
                if (record["kind"], record.get("detail")) == (wanted["kind"], COUNTED):
                    counted = record  # the attempt may be among these
            time.sleep(0.02)
        return counted


def _status(as_expected: bool) -> Status:
    return Status.OK if as_expected else Status.FAILED
