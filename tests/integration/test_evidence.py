"""The journal, metrics, thresholds, the watcher, the report and image signatures, on a real host."""

import html
import json
import re
import subprocess
import textwrap

import pytest

from tests.lab.driver import eventually
from tests.lab.refusals import CUT, HTTP_403, is_refused
from tests.unit.host.test_signatures import Key

FETCH = "curl -sSf --max-time 5 -o /dev/null https://files.lab.test/1k"
HOSTILE = "<script>alert(1)</script>{{6*7}}"
EGRESS = [{"host": "files.lab.test", "port": 443}, {"host": "files.lab.test", "port": 80, "allowed_paths": ["/1k"]}]
MODEL_KEY = "lab-model-key"
PLAIN, WATCHED, NOISY, UNSIGNED = [f"evidence-{name}" for name in ("plain", "watched", "noisy", "unsigned")]


def sandbox(name, **guard):
    network = {"dns": {"allowed_zones": ["files.lab.test"]}, "egress": EGRESS}
    policy = {"version": 1, "network": network, "limits": {"bytes_in": 10**9}}
    return {"name": name, "image": "lab/debian", "guard": {"policy": policy, "watchdog_timeout_ms": 4000, **guard}}


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("keys") / "signer", "ed25519")


@pytest.fixture(scope="module")
def digest(lab):
    return lab.host("sha256sum /srv/lab/image.tar").stdout.split()[0]


@pytest.fixture(scope="module", autouse=True)
def site(lab, signer, digest):
    """The variables of the play that made the sandboxes."""
    watcher = {
        "api": "anthropic",
        "url": "https://api.model.test/v1/messages",
        "model": 'SAY[{"action": "quarantine", "reason": "the lab says so", "release": true}]',
        "from_env": "WATCHER_KEY",
        "interval_seconds": 1,
        "max_action": "pause",
    }
    variables = {
        "guard_boundary": {"public_cidrs": ["203.0.113.0/24"], "image_signers": [signer.public]},
        "guard_secrets": {"WATCHER_KEY": MODEL_KEY},
    }
    instances = [
        sandbox(PLAIN, require_signed_image=True, image_signatures=[signer.sign(digest)]),
        sandbox(WATCHED, watcher=watcher),
        sandbox(NOISY, thresholds={"denials_per_minute": 30, "action": "quarantine"}),
    ]
    with lab.sandboxes(*instances, **variables):
        try:
            yield variables
        finally:
            for name in (WATCHED, NOISY):  # what the guest does on thawing may stop it again
                lab.host(f"for try in 1 2 3 4; do airlock release {name}; airlock stop {name} && break; done")
    lab.host("rm -rf /var/log/airlock/evidence-* /var/lib/airlock/{anchors,incidents}/evidence-*")


def records(lab, name, query):
    lines = lab.command("host", "airlock", "logs", name, "--json", "--query", query).stdout.splitlines()
    return [json.loads(line) for line in lines]


def status(lab, name):
    return lab.host(f"airlock status {name} --json").json()


def reaches(lab, name):
    return lab.guest(name, FETCH, check=False).ok


def test_logs_follows_and_the_module_resumes_from_a_cursor(lab, tmp_path):
    cursor = lab.host(f"airlock audit {PLAIN} --json").json()["seq"]
    follow = ["host", "timeout", "60", "sh", "-c", f"airlock logs {PLAIN} -f --denied --after {cursor} | head -1"]
    with lab.background(*follow) as follower:
        private = lab.guest(PLAIN, f"{FETCH} && curl -sSf 'http://files.lab.test/private?token=hunter2'", check=False)
        assert is_refused(private, HTTP_403)
        assert re.search(r"deny +request GET files.lab.test:80/private \(path_not_allowed", follower.stdout.readline())
    assert "hunter2" not in lab.host(f"cat /var/log/airlock/{PLAIN}/*.jsonl").stdout

    first = {"name": PLAIN, "after": cursor, "query": "path == '/private'", "denied": True}
    tasks = [
        {"airlock.sandbox.guard_events": first, "register": "first"},
        {"airlock.sandbox.guard_events": first | {"after": "{{ first.cursor }}"}, "register": "second"},
        {"assert": {"that": ["first.events | map(attribute='reason') == ['path_not_allowed']", "second.events == []"]}},
    ]
    playbook = tmp_path / "events.json"
    playbook.write_text(json.dumps([{"hosts": "sandbox_hosts", "gather_facts": False, "tasks": tasks}]))
    assert lab.play({}, "--check", playbook=playbook).recap["ok"] == 3


def test_the_metrics_of_real_traffic_pass_promtool(lab):
    assert lab.guest(PLAIN, f"{FETCH} && getent hosts metrics.decoy.lab.test; echo $?").stdout == "2\n"  # no such name
    wanted = [
        f'airlock_lease_open{{sandbox="{PLAIN}"}} 1',
        f'airlock_decisions_total{{sandbox="{PLAIN}",kind="dns",verdict="deny"',
        f'airlock_budget_used_ratio{{sandbox="{PLAIN}",budget="bytes_in"}}',
    ]

    def textfile():
        text = lab.host("setpriv --reuid nobody cat /run/airlock/airlock.prom").stdout
        return text if all(line in text for line in wanted) else ""

    text = eventually(textfile)
    assert "lab.test" not in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_an_unwritable_journal_cuts_the_sandbox_until_it_can_be_written(lab):
    assert reaches(lab, PLAIN)
    folder = f"/var/log/airlock/{PLAIN}"
    lab.host(f"chmod a-w {folder}/*.jsonl")  # the watchdog is root without the right to ignore this
    try:
        eventually(lambda: "cannot write the journal" in status(lab, PLAIN)["cause"])
        with lab.watch() as seen:
            assert is_refused(lab.guest(PLAIN, FETCH, check=False), *CUT)
        assert "files.lab.test" not in seen.questions
        assert reaches(lab, NOISY)
    finally:
        lab.host(f"chmod u+w {folder}/*.jsonl")
    eventually(lambda: reaches(lab, PLAIN))
    assert records(lab, PLAIN, "reason == 'lease_cut' && contains(detail, 'journal')")
    lab.host(f"airlock audit {PLAIN}")


def test_a_cut_off_tail_is_noticed_and_stays_visible_while_the_sandbox_goes_on(lab):
    assert reaches(lab, NOISY)
    lab.host(f"airlock audit {NOISY} && truncate --size=-400 /var/log/airlock/{NOISY}/*.jsonl")
    eventually(lambda: records(lab, NOISY, "reason == 'journal_tampered'"))
    eventually(lambda: reaches(lab, NOISY))
    audit = lab.host(f"airlock audit {NOISY} --json", check=False)
    assert (audit.status, {finding["fault"] for finding in audit.json()["findings"]} >= {"tampered"}) == (1, True)


def test_a_threshold_quarantines_only_once_it_is_passed(lab):
    ask = "for n in $(seq {}); do dig +short +tries=1 +time=1 $n.decoy.lab.test; done; true"
    lab.guest(NOISY, ask.format(5))
    assert reaches(lab, NOISY)
    with lab.background("host", "airlock", "exec", NOISY, "--", "bash", "-c", ask.format(40)):
        eventually(lambda: status(lab, NOISY)["power"] == "frozen")
    assert "denials within a minute" in status(lab, NOISY)["cause"]


def test_the_watcher_asks_a_model_from_an_unprivileged_process_and_can_only_tighten(lab):
    before = status(lab, WATCHED)
    assert MODEL_KEY not in lab.guest(WATCHED, "env").stdout
    with lab.background("host", "airlock", "exec", WATCHED, "--", "bash", "-c", FETCH):
        (flag, *_) = eventually(lambda: records(lab, WATCHED, "source == 'watcher'"))
        eventually(lambda: status(lab, WATCHED)["power"] == "frozen")
    after = status(lab, WATCHED)
    assert (flag["reason"], flag["subject"]) == ("watcher_flagged", "pause")
    assert "the lab says so" in after["cause"]
    assert (after["state"], after["revision"], after["incident_report"]) == ("quarantined", before["revision"], "")

    # An idle connection keeps one of its processes there to be looked at.
    look = """
        import socket, subprocess, time
        with socket.socket(socket.AF_UNIX) as idle:
            idle.connect("/run/airlock/.watcher.sock")
            for _ in range(100):
                if pid := subprocess.run(["pgrep", "-nf", "^/opt/.* airlock.watcher$"], capture_output=True).stdout:
                    break
                time.sleep(0.1)
            print(open(f"/proc/{int(pid)}/status").read())
    """
    process = lab.host("python3 -", stdin=textwrap.dedent(look)).stdout
    for fact in (r"Uid:\s+6\d{4}\s", r"CapBnd:\s+0+\n", r"NoNewPrivs:\s+1", r"Seccomp:\s+2"):
        assert re.search(fact, process)


def test_a_flood_of_long_denials_is_counted_and_hides_no_upload(lab):
    def summary():
        (box,) = [box for box in lab.host("airlock report --json").json()["sandboxes"] if box["name"] == PLAIN]
        sent = {place["name"]: place["bytes_out"] for place in box["activity"]["reached"]}
        return sum(box["activity"]["denials"]), sent.get("files.lab.test:443", 0)

    denied, sent = summary()
    counted = "detail == 'too many denials to record each'"
    # Paced, since Guard itself names at most 200 denials a second.
    flood = f"curl -s --rate 200/s -o /dev/null -w '%{{http_code}}\\n' 'http://files.lab.test/[1-2600]/{'x' * 500}'"
    assert lab.guest(PLAIN, flood).stdout.split() == ["403"] * 2600
    lab.guest(PLAIN, f'{FETCH} -X GET -H "Filler: $(printf %04000d 0)"')
    eventually(lambda: (now := summary())[0] == denied + 2600 and now[1] > sent + 3000)
    assert records(lab, PLAIN, counted)
    assert int(lab.host(f"cat /var/log/airlock/{PLAIN}/*.jsonl | wc -c").stdout) < 2.2 * 1024 * 1024
    assert records(lab, PLAIN, "kind == 'transfer' && listed_as == 'files.lab.test'")


def test_the_report_shows_every_sandbox_and_a_host_that_is_down(lab, tmp_path):
    proposal = json.dumps({"allow": ["other.lab.test:443"], "reason": HOSTILE})
    lab.guest(PLAIN, f"{FETCH} && curl -sSf --data-binary @- http://guard.internal/proposals", stdin=proposal)
    eventually(lambda: records(lab, PLAIN, "reason == 'proposed'"))
    down, path = tmp_path / "down.ini", tmp_path / "report.html"
    down.write_text("[sandbox_hosts]\ndown ansible_host=127.0.0.1 ansible_port=9 ansible_ssh_executable=ssh\n")
    lab.play({"sandbox_report_path": path}, "--inventory", down, playbook="playbooks/report.yml")
    page = path.read_text()
    words = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
    assert "down unreachable" in words
    assert f"{PLAIN} {lab.name} open intact" in words
    for fact in (status(lab, PLAIN)["hash"], "files.lab.test:443", f"pending other.lab.test:443 {HOSTILE}"):
        assert fact in words
    assert "<script" not in page


def test_an_image_is_refused_before_boot_unless_a_signer_signed_its_digest(lab, site, signer, digest, tmp_path):
    assert [record["subject"] for record in records(lab, PLAIN, "reason == 'image_verified'")] == [digest]
    altered = "evidence-altered"
    lab.host(f"cp /srv/lab/image.tar /var/tmp/{altered}.tar && tar -rf /var/tmp/{altered}.tar -C / etc/passwd")
    lab.host(
        f"incus image import -q /var/tmp/{altered}.tar --alias {altered} --project airlock; rm /var/tmp/{altered}.tar"
    )
    stranger = Key(tmp_path / "stranger", "ed25519")
    attempts = [("lab/debian", []), ("lab/debian", [stranger.sign(digest)]), (altered, [signer.sign(digest)])]
    try:
        for image, signatures in attempts:
            instance = sandbox(UNSIGNED, require_signed_image=True, image_signatures=signatures) | {"image": image}
            result = lab.play(site | {"sandbox_instances": [instance]}, check=False)
            assert not result.ok
            assert "is a signature of the image" in " ".join(result.output.split())
            assert UNSIGNED not in lab.host("incus list --all-projects").stdout
    finally:
        lab.host(f"airlock rm {UNSIGNED}; incus image delete {altered} --project airlock")
    refused = records(lab, UNSIGNED, "reason == 'image_refused'")
    assert [record["subject"] == digest for record in refused] == [True, True, False]
