"""What the host itself records. Guard reports `Event`s, which cannot spell any of this."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Source = Literal["guard", "watchdog", "operator", "watcher", "journal"]

KIND = "host"
_MAX_TEXT = 1000
_MAX_ENTRIES = 32


class EventType(enum.StrEnum):
    """The closed list of reasons for a host event."""

    CREATED = "created"
    STARTED = "started"
    STOPPED = "stopped"
    REMOVED = "removed"
    EXPIRED = "expired"
    RESTORED = "restored"
    COPIED = "copied"
    HOME_FILES_COPIED = "home_files_copied"
    HOME_FILES_LEFT_OUT = "home_files_left_out"
    PORT_OPENED = "port_opened"
    PORT_CLOSED = "port_closed"
    WORK_KEPT = "work_kept"
    WORK_NOT_KEPT = "work_not_kept"
    IMAGE_VERIFIED = "image_verified"
    IMAGE_REFUSED = "image_refused"
    APPLIED = "applied"
    VERIFICATION_FAILED = "verification_failed"
    SECRETS_CHANGED = "secrets_changed"
    LOGIN_BEGUN = "login_begun"
    LOGIN_DISCARDED = "login_discarded"
    LOGGED_IN = "logged_in"
    LOGGED_OUT = "logged_out"
    SPENDING_RESET = "spending_reset"
    LEASE_OPENED = "lease_opened"
    LEASE_CUT = "lease_cut"
    REPAIRED = "repaired"
    BAD_EVENT = "bad_event"
    THRESHOLD_EXCEEDED = "threshold_exceeded"
    WATCHER_FLAGGED = "watcher_flagged"
    WATCHER_FAILED = "watcher_failed"
    RENEWAL_FAILED = "renewal_failed"
    RENEWAL_RESUMED = "renewal_resumed"
    PAUSED = "paused"
    QUARANTINED = "quarantined"
    RELEASED = "released"
    WEBHOOK_FAILED = "webhook_failed"
    PROPOSED = "proposed"
    APPROVED = "approved"
    DECLINED = "declined"
    REVOKED = "revoked"
    GRANT_EXPIRED = "grant_expired"
    WINDOW_OPENED = "window_opened"
    WINDOW_CLOSED = "window_closed"
    JOURNAL_REPAIRED = "journal_repaired"
    JOURNAL_TAMPERED = "journal_tampered"
    JOURNAL_PRUNED = "journal_pruned"


@dataclass(frozen=True, slots=True)
class HostEvent:
    reason: EventType
    detail: str = ""
    actor: str = ""  # who asked for it
    subject: str = ""  # the id of a proposal, grant, incident, snapshot or image
    entries: tuple[str, ...] = ()
    policy_hash: str = ""
    revision: str = ""

    def data(self) -> dict[str, Any]:
        """JSON data, with empty fields left out and text cut to fit."""
        texts = ("detail", "actor", "subject", "policy_hash", "revision")
        data: dict[str, Any] = {name: _cut(text) for name in texts if (text := getattr(self, name))}
        if self.entries:
            data["entries"] = [_cut(entry) for entry in self.entries[:_MAX_ENTRIES]]
        return {"kind": KIND, "reason": self.reason.value} | data


def is_alarm(record: Mapping[str, Any]) -> bool:
    """Whether this is a writer's record that the journal was tampered with."""
    return (record["source"], record.get("reason")) == ("journal", EventType.JOURNAL_TAMPERED)


def _cut(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="replace").decode()
