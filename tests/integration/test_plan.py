"""The plan changes nothing, says what a change opens, and shows drift that a real run then repairs."""

import pytest

from tests.lab.driver import Lab
from tests.lab.refusals import CONNECT_403, HTTP_403, is_refused

NAME = "plan-box"
FETCH = "curl --silent --show-error --insecure --fail --max-time 60 --output /dev/null"
INCUS = "incus --project airlock"
PLANS = [("site.yml", "--check", "--diff"), ("playbooks/plan.yml",)]

SANDBOX = {
    "name": NAME,
    "image": "lab/debian",
    "overrides": {"network": {"allow": ["files.lab.test:80,443"], "dns": {"disabled": True}}},
    "guard": {"limits": {"bytes_out": "1GiB"}},
}
CHANGED = SANDBOX | {
    "overrides": {
        "network": {"allow": ["files.lab.test:443", "*.cdn.lab.test:443"], "ports": ["18080:80"]},
        "mounts": [{"hostPath": "/srv/plan-box", "guestPath": "/data"}],
        "mountPolicy": {"createMissing": True},
    },
    "guard": {
        "credentials": [{"name": "files", "from_env": "FILES_TOKEN", "hosts": ["files.lab.test"]}],
        "l7": {"mode": "intercept", "intercept_ack": True, "http": [{"host": "files.lab.test", "methods": ["GET"]}]},
    },
    "secrets": {"FILES_TOKEN": "a-token-that-no-plan-shows"},
}


@pytest.fixture(scope="module")
def sandbox(lab):
    with lab.sandboxes(SANDBOX):
        yield


@pytest.fixture
def fresh_host(lab, monkeypatch):
    """A second host, so that the others' stays as it is."""
    monkeypatch.setenv("LAB_HOST", f"host{(int(lab.name.removeprefix('host')) + 49) % 99 + 1}")
    fresh = Lab()
    try:
        fresh.command("reset")
        yield fresh
    finally:
        fresh.command("rm")


def planned(lab, instance, playbook, *options):
    result = lab.play({"sandbox_instances": [instance]}, *options, playbook=playbook, install=True)
    return result, " ".join(result.stdout.split())


def files_of(lab, folders):
    return lab.host(f"find {folders} -type f -printf '%p %s %T@\\n' 2>&1 | sort").stdout


def state(lab):
    files = files_of(lab, "/var/lib/airlock/host.json /var/lib/airlock/sandboxes /opt/airlock /etc/systemd/system")
    return files, lab.host(f"{INCUS} config show {NAME}; ls /srv").stdout


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize("command", PLANS, ids=lambda command: command[0])
def test_a_plan_says_what_is_gained_and_lost_and_changes_nothing(lab, command):
    before = state(lab)
    result, text = planned(lab, CHANGED, *command)
    for line in (
        "gains destination: *.cdn.lab.test:443",
        "gains credential: files.lab.test:443 gets $FILES_TOKEN",
        "gains limit: bytes_out 1GiB -> unlimited",
        "gains mount: read /srv/plan-box at /data",
        "gains published port: host 18080/tcp",
        "loses requests: files.lab.test:443, any method but GET",
        "loses destination: files.lab.test:80",
        "reach the name servers of cdn.lab.test",
    ):
        assert line in text
    assert CHANGED["secrets"]["FILES_TOKEN"] not in result.output
    assert state(lab) == before
    lab.guest(NAME, f"{FETCH} http://files.lab.test/1k")
    assert is_refused(lab.guest(NAME, f"{FETCH} https://a.cdn.lab.test/1k", check=False), HTTP_403, CONNECT_403)


@pytest.mark.usefixtures("sandbox")
def test_drift_shows_in_the_plan_and_a_real_run_repairs_it(lab):
    revision = f"/var/lib/airlock/sandboxes/{NAME}/revision.json"
    edit = f"rm {revision}.spare && sed -i s/files.lab.test/other.lab.test/g {revision}"  # with it, this is damage
    lab.host(f"{INCUS} config set {NAME} limits.memory=9GiB && {edit}")
    drifted = state(lab)
    _, text = planned(lab, SANDBOX, "playbooks/plan.yml")
    assert "limits.memory: 9GiB ->" in text
    assert "loses destination: other.lab.test:443" in text
    assert state(lab) == drifted

    lab.play({"sandbox_instances": [SANDBOX]})
    assert planned(lab, SANDBOX, "playbooks/plan.yml")[0].recap["changed"] == 0
    lab.guest(NAME, f"{FETCH} https://files.lab.test/1k")
    assert is_refused(lab.guest(NAME, f"{FETCH} https://other.lab.test/1k", check=False), HTTP_403, CONNECT_403)


@pytest.mark.usefixtures("sandbox")
def test_probe_goes_through_the_proxy_when_dns_is_off_and_reports_a_second_link(lab):
    findings = lab.host(f"airlock probe --json {NAME}").json()["findings"]
    assert {(each["status"], each["expected"]) for each in findings} == {("ok", "allowed"), ("ok", "denied")}
    lab.host(f"{INCUS} config device add {NAME} side nic nictype=p2p")
    try:
        result = lab.host(f"airlock probe {NAME}", check=False)
    finally:
        lab.host(f"{INCUS} config device remove {NAME} side")
    assert (result.status, "device side" in result.stdout) == (1, True)


def test_a_plan_works_on_a_host_with_nothing_installed(fresh_host):
    folders = "/etc /opt /srv /usr/local /var/lib/dpkg /var/lib/airlock"
    before = files_of(fresh_host, folders)
    for command in PLANS:
        assert "gains destination: *.cdn.lab.test:443" in planned(fresh_host, CHANGED, *command)[1]
    assert files_of(fresh_host, folders) == before
