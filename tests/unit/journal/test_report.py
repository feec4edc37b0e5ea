import json
import os

from click.testing import CliRunner

from airlock.cli.report import report
from airlock.host import layout
from airlock.host.journal import EventType, HostEvent
from tests.unit.approvals.helpers import Stopped
from tests.unit.journal.helpers import SMALL, denial


def sandboxes():
    return json.loads(CliRunner().invoke(report, ["--json"], catch_exceptions=False).stdout)["sandboxes"]


def test_a_sandbox_that_was_removed_overnight_is_still_reported_and_one_long_gone_is_not(site):
    site.filled().append("watchdog", HostEvent(EventType.QUARANTINED, "canary_hostname", subject="incident-1"))
    (box,) = sandboxes()
    assert (box["name"], box["state"], sum(box["activity"]["denials"]), box["pruned"]) == ("box", "removed", 6, False)
    assert [incident["cause"] for incident in box["incidents"]] == ["canary_hostname"]
    os.utime(site.segments[0], (0, 0))
    assert sandboxes() == []


def test_a_flood_does_not_hide_an_incident_and_the_report_admits_what_was_pruned(site):
    journal = site.open(SMALL)
    journal.append("watchdog", HostEvent(EventType.PAUSED, "watcher_flagged"))
    for _ in range(8):
        journal.append("guard", *[denial()] * 6)
    (box,) = sandboxes()
    assert (len(box["incidents"]), box["pruned"]) == (1, True)


def test_a_sandbox_with_damaged_state_is_shown_with_the_cause(site, monkeypatch):
    monkeypatch.setattr("airlock.host.backends.named", lambda name: Stopped())
    site.filled()
    place = layout.SandboxPaths("box")
    place.state.mkdir(parents=True)
    (place.state / "sandbox.json").write_text("{")
    (box,) = sandboxes()
    assert box["state"] == "unknown"
    assert "sandbox.json is damaged" in box["detail"]
