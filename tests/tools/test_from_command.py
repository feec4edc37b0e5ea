"""Credentials with a `from_command`, under the real systemd, for users who are not root."""

import secrets
import shlex

import pytest

from tests.integration.leaks import Search
from tests.lab.driver import eventually

USER, GROUP = "cmd-ann", "cmd-team"
SECRET = f"minted-{secrets.token_hex(12)}"
GIT_TOKEN = "lab-git-token"
# A new token each time. It tells who it is, and what it would take to hang or fail.
MINT = f"""#!/bin/sh
echo "$(id -un) $(id -Gn | tr ' ' ,) $(pwd) $(sudo -n id -u 2>/dev/null || echo no-sudo) $1" >> ~/runs
token={SECRET}-$(wc -l < ~/runs)
if [ -e ~/hang ]; then
    echo "waiting for a browser, with $token" > /dev/stderr
    setsid sleep 7777 &
    sleep 7777
fi
printf '%s\\r\\n' $token
"""
GUARD = {
    "watchdog_timeout_ms": 8000,
    "l7": {"mode": "intercept", "intercept_ack": True},
    "credentials": [
        {"name": "mint", "from_env": "MINT", "hosts": ["files.lab.test"], "from_command": ["mint", "$HOME%h"]},
        {"name": "git", "from_env": "GIT", "hosts": ["git.lab.test"], "from_command": ["sh", "-c", "cat ~/git-token"]},
    ],
}
GUARD["credentials"] = [each | {"renew": "3s"} for each in GUARD["credentials"]]
SHARED = {
    "image": "lab/debian",
    "guard": GUARD,
    "overrides": {"network": {"allow": ["files.lab.test", "git.lab.test"]}},
}
INVENTORY = {
    "sandbox_instances": [{"name": "renewed", "owner": USER, **SHARED}],
    "sandbox_templates": [{"name": "minting", "users": [USER], **SHARED}],
}
FILES = 'curl -sS -H "Authorization: Bearer $MINT" https://files.lab.test'
GIT = (
    "curl -s -o /dev/null -w '%{http_code}' -u x-access-token:$GIT"
    " 'https://git.lab.test/private/app.git/info/refs?service=git-upload-pack'"
)


def does(lab, script, **options):
    return lab.host(f"runuser -l {USER} -c {shlex.quote(script)}", **options)


def runs(lab):
    return does(lab, "cat runs").stdout.splitlines()


def troubles(lab):
    return does(lab, "airlock status renewed --json").json()["credentials"]


def journalled(lab, reason):
    return int(lab.host(f"""cat /var/log/airlock/renewed/*.jsonl | grep -c '"{reason}"'""", check=False).stdout)


@pytest.fixture(scope="module")
def played(lab):
    lab.host(f"groupadd -f {GROUP} && useradd -m -G {GROUP} {USER}")
    lab.host(f"echo '{USER} ALL=(root) NOPASSWD: /usr/bin/id' > /etc/sudoers.d/{USER}")
    try:
        assert does(lab, "sudo -n id -u").stdout == "0\n"
        does(lab, "mkdir -p .local/bin && cat > .local/bin/mint && chmod +x .local/bin/mint", stdin=MINT)
        does(lab, "cat > git-token", stdin=GIT_TOKEN)
        yield lab.play(INVENTORY, "-vvvv", "--diff")
    finally:
        lab.host(f"airlock rm --force renewed; rm /etc/sudoers.d/{USER}; userdel -rf {USER}; groupdel {GROUP}")


def test_it_runs_as_the_owner_and_renews_under_a_stream_with_no_leak(lab, played):
    assert '+ gains command: ["mint", "$HOME%h"] runs on the host' in played.stdout
    assert lab.guest("renewed", GIT).stdout == "200"
    assert set(runs(lab)) == {f"{USER} {USER},{GROUP} / no-sudo $HOME%h"}
    search, before, applied = Search(lab, "renewed", SECRET, GIT_TOKEN), len(runs(lab)), journalled(lab, "applied")
    with search.watching_processes():
        stream = lab.guest("renewed", f"{FILES}/stream'?every=0.5&count=30'")
    assert stream.stdout.split() == list(map(str, range(30))) and len(runs(lab)) >= before + 2
    again = lab.play(INVENTORY, "-vvvv", "--diff")
    assert (again.recap["changed"], journalled(lab, "applied")) == (0, applied)
    echo = lab.guest("renewed", f"{FILES}/echo; curl -sS http://guard.internal/").stdout
    assert "Bearer airlock-placeholder-" in echo and '"MINT"' in echo and "git-token" not in echo
    search.text("responses", echo)
    search.text("ansible", played.output + again.output)
    search.at_rest()
    assert search.found == set()
    former = f"{SECRET}-{len(runs(lab)) - 2}"
    assert "x-old: airlock-placeholder-" in lab.guest("renewed", f"{FILES}/echo -H @-", stdin=f"X-Old: {former}").stdout


def test_a_hang_is_named_and_holds_up_neither_the_lease_nor_another_credential(lab, played):
    cuts = journalled(lab, "lease_cut")
    does(lab, "touch hang")
    eventually(lambda: lab.host(f"pgrep -u {USER} -x sleep", check=False).ok)
    for token, status in (("a-wrong-token", "401"), (GIT_TOKEN, "200")):
        does(lab, "cat > git-token", stdin=token)
        eventually(lambda status=status: lab.guest("renewed", GIT).stdout == status)
    (told,) = eventually(lambda: troubles(lab))
    assert told.startswith('mint is not renewed, and its last key is still in use: "mint" hung')
    assert "waiting for a browser, with ***" in told and told in does(lab, "airlock status renewed").stdout
    assert told in lab.host("airlock doctor", check=False).stdout
    assert "Bearer airlock-placeholder-" in lab.guest("renewed", f"{FILES}/echo").stdout
    does(lab, "rm hang")
    eventually(lambda: not troubles(lab), seconds=90)
    assert not lab.host(f"pgrep -u {USER} -x sleep", check=False).ok
    counts = [journalled(lab, reason) for reason in ("lease_cut", "renewal_failed", "renewal_resumed")]
    assert counts == [cuts, 1, 1]


def test_the_first_request_of_a_run_has_its_key_whatever_the_caller_sets(lab, played):
    planted = "mkdir -p app && cd app && printf '#!/bin/sh\\ntouch ~/planted' > sh && chmod +x sh && PATH=$PWD:$PATH"
    job = f"{planted} airlock run minting --rm"
    assert does(lab, f"{job} -e PATH=/usr/bin -e HOME=/tmp -- /bin/sh -c {shlex.quote(GIT)}").stdout == "200"
    assert not does(lab, "test -e planted", check=False).ok


def test_it_runs_before_a_boot_and_not_while_the_sandbox_is_stopped(lab, played):
    lab.command("reboot")
    eventually(lambda: "open" in lab.host("airlock list", check=False).stdout, seconds=120)
    log = lab.host("journalctl --boot --output=cat -u 'airlock-renew-*' -u 'airlock-guard@renewed'").stdout
    assert log.index("airlock-renew-renewed.git.service: Deactivated") < log.index("airlock-guard@renewed")
    eventually(lambda: lab.guest("renewed", GIT, check=False).stdout == "200")
    does(lab, "airlock stop renewed && sleep 3")
    before = runs(lab)
    does(lab, "sleep 8")
    assert runs(lab) == before
    does(lab, "rm git-token")
    assert "No such file" in does(lab, "airlock start renewed").stderr
    assert len(runs(lab)) > len(before) and lab.guest("renewed", GIT).stdout == "200"


def test_a_root_owner_is_refused(lab):
    refused = lab.play({"sandbox_instances": [{"name": "roots", "owner": "root", **SHARED}]}, check=False)
    assert not refused.ok and "never as root; set owner" in " ".join(refused.output.split())
    assert "roots" not in lab.host("airlock list").stdout
