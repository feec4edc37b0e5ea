"""`airlock allow` on a running sandbox."""

import json

from tests.lab.driver import eventually
from tests.lab.refusals import NO_LONGER_ALLOWED, NOT_RESOLVED, denial_page, is_refused

NAME = "allow-box"
GUARD = {"l7": {"mode": "intercept", "intercept_ack": True}, "download_only": ["files.lab.test"]}
BOUNDARY = {"public_cidrs": ["203.0.113.0/24"], "blocked_hosts": ["decoy.lab.test"]}


def curl(lab, host, options="--fail"):
    return lab.guest(NAME, f"curl -sS --max-time 20 {options} https://{host}.lab.test/echo", check=False)


def test_a_denial_takes_one_step_inside_the_boundary_and_the_grant_ends(lab):
    with lab.sandboxes({"name": NAME, "guard": GUARD}, guard_boundary=BOUNDARY), lab.watch() as seen:
        assert is_refused(curl(lab, "files"), NOT_RESOLVED)
        lab.guest(NAME, "airlock ask files.lab.test:443 --reason 'for the test'")
        eventually(lambda: "1 proposal waits" in lab.host("airlock list").stdout)

        refused = lab.host(f"airlock allow {NAME} files.lab.test:443 decoy.lab.test:443", check=False)
        assert "the boundary blocks decoy.lab.test" in refused.stderr
        granted = lab.host(f"airlock allow {NAME} files.lab.test:443 other.lab.test:443 --json").json()["proposal"]
        assert curl(lab, "files").ok
        assert is_refused(curl(lab, "files", "--data stolen"), denial_page("download_only"))
        assert is_refused(curl(lab, "decoy"), NOT_RESOLVED)
        assert lab.host(f"airlock status {NAME} --json").json()["proposals"] == []

        lab.host(f"airlock revoke {granted['id']}")
        assert is_refused(curl(lab, "files"), *NO_LONGER_ALLOWED)

        timed = lab.host(f"airlock allow {NAME} other.lab.test:443 --for 2s --json").json()["proposal"]
        last_end = f"airlock logs {NAME} --json -n 1 --since 1m --query \"reason == 'grant_expired'\""
        eventually(lambda: json.loads(lab.host(last_end).stdout or "{}").get("subject") == timed["id"])
        assert is_refused(curl(lab, "other"), *NO_LONGER_ALLOWED)
    assert seen.decoy == []
