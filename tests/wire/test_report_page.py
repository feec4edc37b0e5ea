"""The report in a real browser, with a guest's worst text in every place that can hold it."""

import json
import os
import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from airlock.host.journal import EventType, HostEvent
from airlock.host.journal.activity import activity
from airlock.protocol.events import Event, Kind, Verdict
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import encode
from ansible_collections.airlock.sandbox.plugins.plugin_utils.report import page
from tests.unit.journal.helpers import Site

ATTACK = "<script>document.title='owned'</script><img src=/leak>"
HOSTILE = f"\"'></code></td></table>{ATTACK}<meta http-equiv=refresh content=0;/leak>{{{{ 6*7 }}}}"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--enable-logging=stderr"),
    *["--no-sandbox"] * (os.geteuid() == 0),
]


def hostile_page(folder):
    site, text = Site(folder), HOSTILE + "\u202e\x1b"
    events = [Event(Kind.CONNECT, verdict, "allowed", text) for verdict in (Verdict.ALLOW, Verdict.DENY)]
    events += [Event(Kind.CONNECT, Verdict.ALLOW, host=f"n{number}.example.com") for number in range(30)]
    events += [Event(Kind.TRANSFER, Verdict.ALLOW, tokens=12_300, tokens_in=300, tokens_cached=11_000, model=text)]
    site.open().append("guard", *events)
    site.open().append("watcher", HostEvent(EventType.WATCHER_FLAGGED, text))
    end = datetime.now(UTC)
    start = end - timedelta(hours=24)
    sandbox = {
        "name": "reviewer",
        "state": "quarantined",
        "detail": text,
        "owner": "",
        "hash": "ab" * 32,
        "allows": ["files.example.com:443"],
        "budgets": [
            {"name": "tokens", "spent": 900, "limit": 1000},
            {"name": "bytes_in", "spent": None, "limit": 2048},
        ],
        "proposals": [{"id": "3f9a1c", "state": "pending", "entries": [text], "reason": text}],
        "incidents": [{"time": end.isoformat(), "cause": text, "report": "/var/lib/airlock/incidents/reviewer/1.txt"}],
        "activity": activity(site.records(), start, end),
        "audit": site.audit(),
        "pruned": False,
        "gap": "",
    }
    report = {"format": 1, "start": start.isoformat(), "end": end.isoformat(), "sandboxes": [sandbox]}
    return page(
        {
            "up": {"rc": 0, "stdout": json.dumps(encode(report))},
            "down": {"unreachable": True, "msg": text},
            "bare": {"rc": 2, "stderr": "", "msg": "No such file or directory"},
            "newer": {"rc": 0, "stdout": '{"format": 2}'},
        }
    )


class Seen(HTMLParser):
    """What the browser made of a page, and all that it asked the server for."""

    def __init__(self, html, profile):
        super().__init__()
        self.tags, self.text, self.requests = set(), "", []
        requests = self.requests

        class Server(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                self.wfile.write(html.encode())

        with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            command = ["chromium", *FLAGS, f"--user-data-dir={profile}", "--dump-dom"]
            url = f"http://127.0.0.1:{server.server_port}/"
            browser = subprocess.run([*command, url], capture_output=True, text=True, check=True, timeout=180)
            server.shutdown()
        self.violations = re.findall(r".*CONSOLE.*Content Security Policy.*", browser.stderr)
        self.feed(browser.stdout)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    return hostile_page(tmp_path_factory.mktemp("journal"))


def test_hostile_text_is_shown_as_text_and_the_page_loads_nothing(html, tmp_path):
    seen = Seen(html, tmp_path)
    assert seen.text.count(HOSTILE + r"\u202e\x1b") == 8
    assert re.search(re.escape(HOSTILE[:60]) + r".*?\s300\s+11,000\s+0\s+1,000\s+12,300\s+In all", seen.text)
    assert "6 more: 0 B sent" in seen.text
    assert all(f"n{number}.example.com" in seen.text for number in range(30))
    assert {"svg", "rect", "meter", "details"} <= seen.tags
    assert not {"script", "img"} & seen.tags
    assert (seen.requests, seen.violations) == (["/"], [])
    for words in (r"down\s+unreachable", r"bare\s+no report\s+No such file", r"newer\s+no report", "900 of 1,000"):
        assert re.search(words, seen.text)
    assert not re.search(r"\{[{%#]", html), "Ansible would take it for a template"


def test_the_content_security_policy_would_stop_markup_that_got_through(html, tmp_path):
    injected = html.replace("<h1>", ATTACK + "<h1>")
    guarded = Seen(injected, tmp_path)
    assert (guarded.requests, guarded.text.split()[:2]) == (["/"], ["Airlock", "report"])
    assert guarded.violations
    bare = Seen(injected.replace("Content-Security-Policy", "nothing"), tmp_path)
    assert "/leak" in bare.requests
    assert bare.text.split()[0] == "owned"
