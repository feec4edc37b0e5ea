"""Telling people about a quarantine when something else is broken too."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airlock.host.operations import incident, quarantine
from airlock.host.operations.instance import Instance
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from tests.unit.approvals.helpers import Box, use_folder


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.statuses.pop(0))
        self.send_header("Location", "/moved")
        self.end_headers()


class IncusIsDown:
    def power(self, name):
        raise Failure("Incus does not answer")

    snapshots = power


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def box(hook, tmp_path, monkeypatch):
    use_folder(monkeypatch, tmp_path)
    monkeypatch.setattr(incident, "RETRY_PAUSES", (0, 0, 0))
    box = Box("webhook-test", guard={"webhook": f"http://127.0.0.1:{hook.server_port}/secret-path"})
    quarantine.impose(box.store, quarantine.new_record("said \x1b[2J<!channel>", "watcher"))
    return box


def test_people_are_told_once_while_incus_is_down_and_the_freeze_stays_due(hook, box):
    hook.statuses = [503, 200]
    instance = Instance(box.store.paths)
    instance.backend = IncusIsDown()
    for _ in range(2):
        with pytest.raises(Failure, match="cut off, but could not be frozen"):
            quarantine.contain(instance)
    mark = box.store.quarantine()
    assert [call["incident"] for call in hook.calls] == [mark.incident] * 2
    assert "channel" not in hook.calls[0]["text"]
    assert not mark.contained
    assert box.notes("webhook_failed") == []
    report = incident.report_path(box.store, mark).read_text()
    assert "could not be frozen yet: Incus does not answer" in report
    assert "\x1b" not in report


def test_a_redirect_is_no_delivery_and_the_journal_does_not_quote_the_url(hook, box):
    hook.statuses = [302] * 3
    incident.announce(box.store, box.store.quarantine())
    (note,) = box.notes("webhook_failed")
    assert note["detail"] == "it answered 302"
    assert "secret-path" not in json.dumps(note)
