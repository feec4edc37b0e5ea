"""The watchdog's side and the real watcher process, against a model endpoint that says what a test tells it to."""

import asyncio
import dataclasses
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent, Journal
from airlock.watchdog import review
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import Boundary, UpstreamProxy
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import Watcher
from tests.unit.journal.helpers import APPROVAL, denial

SECRETS = {"WATCHER_KEY": "sk-watcher", "OTHER_KEY": "sk-other", "PROXY": "user:password"}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, body.decode()))
        text = json.dumps({"action": self.server.action, "reason": "because"})
        if self.path == "/v1/messages":
            reply = {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 900, "output_tokens": 100}}
        else:
            reply = {"choices": [{"message": {"content": text}}], "usage": {"total_tokens": 1000}}
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply if self.server.status == 200 else {}).encode())

    do_GET = do_CONNECT = do_POST


class Bench:
    def __init__(self, endpoint):
        self.endpoint, self.paths, self.boundary = endpoint, layout.SandboxPaths("box"), Boundary()
        self.origin = f"http://127.0.0.1:{endpoint.server_port}"
        self.settings = Watcher(f"{self.origin}/v1/messages", "anthropic", "small", "WATCHER_KEY")
        self.paths.state.mkdir(parents=True)
        self.journal = Journal.of(self.paths)
        self.journal.append("guard", denial("before.example.com"))
        assert self.review() is None

    def set(self, **settings):
        self.settings = dataclasses.replace(self.settings, **settings)

    def review(self):
        alarms = []
        asyncio.run(review.review(self.paths, self.settings, self.boundary, SECRETS, alarms.append))
        return alarms[0] if alarms else None

    def act_and_review(self):
        self.journal.append("guard", denial())
        alarm = self.review()
        return alarm and (alarm.action, alarm.event.reason)

    @property
    def progress(self):
        return review.progress_of(self.paths)


def activate(listener):
    """What airlock-watcher.socket does."""
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            return
        with connection:
            subprocess.run([sys.executable, "-m", "airlock.watcher"], stdin=connection, stdout=connection)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    for name in ("STATE", "LOGS", "RUN"):
        monkeypatch.setattr(layout, name, tmp_path)
    with HTTPServer(("127.0.0.1", 0), Endpoint) as endpoint, socket.socket(socket.AF_UNIX) as listener:
        endpoint.seen, endpoint.action, endpoint.status = [], "none", 200
        listener.bind(str(review.socket_path()))
        listener.listen()
        threading.Thread(target=activate, args=[listener], daemon=True).start()
        threading.Thread(target=endpoint.serve_forever, args=[0.02], daemon=True).start()
        yield Bench(endpoint)
        endpoint.shutdown()
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("api", "path", "header", "value"),
    [
        ("anthropic", "/v1/messages", "x-api-key", "sk-watcher"),
        ("openai", "/v1/chat/completions?version=1", "Authorization", "Bearer sk-watcher"),
    ],
)
def test_new_activity_is_sent_once_with_the_watchers_own_key(bench, api, path, header, value):
    bench.set(api=api, url=bench.origin + path)
    assert bench.act_and_review() is None
    bench.journal.append("operator", APPROVAL)
    assert bench.review() is None
    ((target, headers, body),) = bench.endpoint.seen
    assert (target, headers[header], bench.progress.tokens) == (path, value, 1000)
    assert "decoy.example.com" in body
    assert "before.example.com" not in body


@pytest.mark.parametrize(
    ("said", "most", "taken"),
    [("quarantine", "warn", "warn"), ("quarantine", "quarantine", "quarantine"), ("pause", "quarantine", "pause")],
)
def test_a_verdict_is_capped_by_max_action(bench, said, most, taken):
    bench.endpoint.action = said
    bench.set(max_action=most)
    assert bench.act_and_review() == (taken, "watcher_flagged")


def test_a_verdict_that_a_kill_overtook_is_found_again_unless_there_was_a_release(bench):
    def killed(alarm):
        raise SystemExit

    bench.endpoint.action = "warn"
    for events, is_found in ([], True), ([HostEvent(EventType.RELEASED)], False):
        bench.journal.append("guard", denial())
        with pytest.raises(SystemExit):
            asyncio.run(review.review(bench.paths, bench.settings, bench.boundary, SECRETS, killed))
        bench.journal.append("operator", *events)
        assert bool(bench.review()) == is_found


def test_a_reply_that_would_loosen_is_a_failure_and_changes_only_the_watchers_progress(bench, tmp_path):
    bench.endpoint.action = "release"
    bench.set(on_failure="pause")
    before = set(tmp_path.rglob("*"))
    assert [bench.act_and_review() for _ in range(3)] == [None, None, ("pause", "watcher_failed")]
    assert set(tmp_path.rglob("*")) == before


def test_a_release_is_not_undone_by_what_came_before_it(bench):
    bench.endpoint.action = "warn"
    bench.journal.append("guard", denial())
    bench.journal.append("operator", HostEvent(EventType.RELEASED))
    assert bench.review() is None
    assert bench.act_and_review() == ("warn", "watcher_flagged")


def test_a_short_outage_is_retried_with_the_same_records(bench):
    bench.endpoint.status = 529
    assert bench.act_and_review() is None
    bench.endpoint.status, bench.endpoint.action = 200, "warn"
    assert bench.review().event.detail == "records 2 to 2: because"


def test_a_lasting_outage_warns_once_and_costs_nothing(bench):
    bench.set(url="http://127.0.0.1:9/v1/messages")
    assert [bench.act_and_review() for _ in range(4)] == [None, None, ("warn", "watcher_failed"), None]
    assert bench.progress.tokens == 0


def test_a_redirect_is_not_followed(bench):
    bench.endpoint.status = 307
    bench.act_and_review()
    assert ([path for path, *_ in bench.endpoint.seen], bench.progress.failures) == (["/v1/messages"], 1)


def test_no_request_leaves_that_the_days_budget_could_not_pay_for(bench):
    bench.set(tokens_per_day=4000, on_failure="quarantine")
    assert [bench.act_and_review() for _ in range(5)] == [*[None] * 4, ("quarantine", "watcher_failed")]
    assert (len(bench.endpoint.seen), bench.progress.tokens) == (2, 2000)
    files.save(bench.paths.watcher_progress, dataclasses.replace(bench.progress, day="2001-01-01"))
    assert bench.act_and_review() is None
    assert (len(bench.endpoint.seen), bench.progress.tokens) == (3, 1000)


def test_a_crash_during_a_request_leaves_it_charged(bench, monkeypatch):
    monkeypatch.setattr(review, "_consult", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.act_and_review()
    assert bench.progress.tokens > 2000


def test_the_hosts_upstream_proxy_is_asked_for_a_tunnel_and_never_sees_the_key(bench):
    bench.boundary = Boundary(upstream_proxy=UpstreamProxy("127.0.0.1", bench.endpoint.server_port, "PROXY"))
    bench.set(url="https://api.model.test/v1/messages")
    bench.endpoint.status = 403
    bench.act_and_review()
    ((target, headers, _),) = bench.endpoint.seen
    assert (target, headers["Proxy-Authorization"]) == ("api.model.test:443", "Basic dXNlcjpwYXNzd29yZA==")
    assert "sk-watcher" not in str(headers)
