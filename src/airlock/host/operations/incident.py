"""Telling people about a quarantine: a report in plain text, and the operator's webhook."""

import errno
import json
import os
import socket
import ssl
import struct
import time
import urllib.request
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path

from airlock.host import files
from airlock.host.journal import EventType, HostEvent, Reader, wording
from airlock.host.state.store import Store, load_site
from airlock.library.profile import with_name
from airlock.protocol.quarantine import QuarantineRecord
from airlock.text import printable

LAST_RECORDS = 50
RETRY_PAUSES = (0, 1, 4)  # seconds before each try of the webhook
_LOST = "unknown: its file is damaged"
_ACL_OWNER, _ACL_USER, _ACL_GROUP, _ACL_MASK, _ACL_OTHER = 0x01, 0x02, 0x04, 0x10, 0x20


def report_path(store: Store, quarantine: QuarantineRecord) -> Path:
    return store.paths.incidents / f"{quarantine.incident}.txt"


def write_report(store: Store, quarantine: QuarantineRecord, steps: Sequence[str]) -> None:
    record, revision, name = files.unless_damaged(store.record), files.unless_damaged(store.revision), store.name
    last = deque(Reader(store.paths.journal).read(), maxlen=LAST_RECORDS)
    mounts = record.sandbox.profile.mounts if record else ()
    written = [with_name(mount.host_path, name) for mount in mounts if mount.writable]
    lines = [
        f"The sandbox {name} on {socket.gethostname()} was quarantined at {_time(quarantine)}.",
        "",
        f"Incident  {quarantine.incident}",
        f"Cause     {quarantine.cause}",
        f"By        {quarantine.actor}",
        f"Owner     {record.owner.name if record else _LOST}",
        f"Image     {record.sandbox.image if record else _LOST}",
        f"Policy    {revision.hash if revision else _LOST}",
        "",
        "What was done",
        *(f"  {step}" for step in steps),
        "",
        "What to do",
        f"  Read the whole journal with `airlock logs {name}`, and check it with `airlock audit {name}`.",
        *(f"  Check {folder} before you run anything in it: the guest could write there." for folder in written),
        f"  `airlock release {name}` lets it go on. To remove it, release it and set `state: absent`.",
        "",
        "The journal's last records (names and paths are the guest's words)",
        *(f"  {entry['time']}  {wording.outcome(entry):8} {wording.describe(entry)}" for entry in last),
    ]
    files.write(report_path(store, quarantine), "".join(f"{printable(line)}\n" for line in lines))
    shared_report(store, quarantine)


def shared_report(store: Store, quarantine: QuarantineRecord) -> Path:
    """The report's path, once the sandbox's owner may read it. It holds nothing that `airlock logs` does not show."""
    path, record = report_path(store, quarantine), files.unless_damaged(store.record)
    if record and record.owner.name != "root":
        with suppress(OSError):  # it is not written yet, or the disk is full: the quarantine must go on
            _let_read(path, record.owner.uid)
    return path


def _let_read(path: Path, uid: int) -> None:
    """By an ACL, so that the report stays root's. Only a file system that has none makes it the user's own."""
    entries = ((_ACL_OWNER, 6, -1), (_ACL_USER, 4, uid), (_ACL_GROUP, 0, -1), (_ACL_MASK, 4, -1), (_ACL_OTHER, 0, -1))
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", tag, mode, who % 2**32) for tag, mode, who in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        os.chown(path, uid, -1)
        path.chmod(0o400)


def announce(store: Store, quarantine: QuarantineRecord) -> None:
    """Once an incident, however often containing it is tried."""
    record, announced = files.unless_damaged(store.record), store.paths.state / "announced"
    url = record.sandbox.guard.webhook if record else ""
    if not url or files.read(announced) == quarantine.incident.encode():
        return
    if problem := _deliver(url, store, quarantine):
        store.log(HostEvent(EventType.WEBHOOK_FAILED, problem, subject=quarantine.incident))
    files.write(announced, quarantine.incident)


def _deliver(url: str, store: Store, quarantine: QuarantineRecord) -> str:
    """What went wrong at the last try, in words that do not quote the URL, which is often a secret."""
    problem = ""
    for pause in RETRY_PAUSES:
        time.sleep(pause)
        try:
            status = _post(url, store, quarantine)
        except (OSError, HTTPException) as error:
            problem = type(error).__name__
            continue
        if 200 <= status < 300:
            return ""
        problem = f"it answered {status}"
    return problem


def _time(quarantine: QuarantineRecord) -> str:
    return datetime.fromtimestamp(quarantine.time, UTC).isoformat(timespec="seconds")


def _post(url: str, store: Store, quarantine: QuarantineRecord) -> int:
    host = socket.gethostname()
    message = {
        # For chat services, which show this field as markup. So it holds nothing that a guest wrote.
        "text": f"Airlock quarantined the sandbox {store.name} on {host} ({quarantine.incident}).",
        "sandbox": store.name,
        "host": host,
        "incident": quarantine.incident,
        "cause": printable(quarantine.cause),
        "time": _time(quarantine),
        "report": str(report_path(store, quarantine)),
    }
    trust = ssl.create_default_context()
    site = files.unless_damaged(load_site)
    if site and (bundle := site.boundary.ca_bundle):
        trust.load_verify_locations(cadata=bundle)
    # No other handlers: urllib would follow a redirect with a GET, and take that for a delivery.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=trust))
    request = urllib.request.Request(url, json.dumps(message).encode(), {"Content-Type": "application/json"})
    with opener.open(request, timeout=10) as response:
        return int(response.status)
