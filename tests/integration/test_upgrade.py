"""What the released version left on a host is whole after today's site.yml.

One fixture installs that version, uses it, plans and upgrades, and the tests then look at what it kept. This module
replaces the lab's host with a pristine one, and leaves it with today's release and no sandbox.
"""

import base64
import json
import shlex
import subprocess
import time
from dataclasses import dataclass

import pytest

from tests.lab.driver import Lab, Result, eventually
from tests.lab.labctl.layout import CHECKOUT
from tests.lab.refusals import NOT_RESOLVED, is_refused

RELEASED = "d1774c7"
WORKER, HELD, BUSY, OWNER = "upgrade-worker", "upgrade-held", "upgrade-busy", "upgrade-owner"
HOME = f"/home/{OWNER}"
KEY = "lab-model-key"
FETCH = "curl --fail --silent --show-error --max-time 60 --output /dev/null"

# A request reserves its body's bytes, 512 tokens and its cap. So one with this cap fits only while nothing is spent.
BUDGET = 10_000
WHOLE_BUDGET = BUDGET - 512 - len('{"max_tokens": 9999}')

INVENTORY = {
    "sandbox_instances": [
        {
            "name": WORKER,
            "image": "lab/debian",
            "owner": OWNER,
            "workspace": "~/src/app",
            "guard": {
                "model_endpoint": {"host": "api.anthropic.com", "credential": "model"},
                "credentials": [{"name": "model", "from_env": "MODEL_KEY"}],
                "budget": {"tokens": BUDGET, "per": "month"},
                "max_model_requests": 2,
            },
            "secrets": {"MODEL_KEY": KEY},
        },
        {"name": HELD, "image": "lab/debian", "owner": OWNER, "workspace": "~/src/held"},
        # It has no mount, so nothing restarts it.
        {"name": BUSY, "image": "lab/debian", "overrides": {"network": {"allow": ["files.lab.test:443"]}}},
    ]
}

# A client that looks its server up once, follows a stream, and connects to the same address again whenever that ends.
FOLLOWER = """
address=$(getent ahostsv4 files.lab.test | awk '{print $1; exit}'); echo $address > /run/cached
while sleep 0.5; do
  curl -sN --resolve files.lab.test:443:$address -o /run/stream 'https://files.lab.test/stream?every=0.2&count=9000'
  echo $? >> /run/endings
done
"""


@dataclass(frozen=True)
class Seen:
    """What a host shows at one moment. Each dictionary is by sandbox."""

    release: str
    status: dict
    journal: dict
    snapshots: dict
    placeholder: str
    incident_report: str


@dataclass(frozen=True)
class Upgrade:
    before: Seen
    plan: Result
    files_before_plan: list
    files_after_plan: list
    after: Seen
    second_run: Result


def git(folder, *arguments, check=True):
    identity = ("-c", "user.name=Owner", "-c", "user.email=owner@lab.test")
    return subprocess.run(["git", "-C", folder, *identity, *arguments], stdout=subprocess.PIPE, check=check)


def install_released(lab, tree):
    export = git(CHECKOUT, "archive", RELEASED, check=False)
    if export.returncode:
        pytest.fail(f"git cannot read the released commit {RELEASED}; use a full clone, or `git fetch --unshallow`")
    subprocess.run(["tar", "--extract", "--directory", tree], input=export.stdout, check=True)
    lab.command("fill", "pip", tree / "roles/guard/files/requirements.txt")  # it needs packages that today's does not
    env = {"ANSIBLE_CONFIG": f"{tree}/ansible.cfg", "ANSIBLE_COLLECTIONS_PATH": f"{tree}/collections"}
    lab.play(INVENTORY, playbook=tree / "site.yml", env=env)


def add_owner(lab, checkout):
    """The checkout is made here, since a host of the released version need not have git."""
    (checkout / "README").write_text("committed\n")
    git(checkout, "init", "--initial-branch=main")
    git(checkout, "add", "README")
    git(checkout, "commit", "--message=Begin")
    packed = subprocess.run(["tar", "--create", "."], cwd=checkout, stdout=subprocess.PIPE, check=True).stdout
    unpack = "mkdir -p ~/src/app && base64 --decode | tar --extract --directory ~/src/app && cp -a ~/src/app ~/src/held"
    lab.host(f"useradd --create-home {OWNER}")
    lab.host(f"runuser --user {OWNER} -- sh -c {shlex.quote(unpack)}", stdin=base64.b64encode(packed).decode())


def status(lab, name):
    return lab.host(f"airlock status {name} --json").json()


def ask_model(lab, cap):
    """The reply's HTTP status, once Guard has settled what it cost."""
    request = f"""-H "x-api-key: $MODEL_KEY" -d '{{"max_tokens": {cap}}}' https://api.anthropic.com/v1/messages"""
    reply = lab.guest(WORKER, f"curl --silent --output /dev/null --write-out '%{{http_code}}' {request}")
    eventually(lambda: not status(lab, WORKER)["usage"]["flows"])
    return int(reply.stdout)


def decide(lab, verb, entry):
    body = json.dumps({"allow": [entry], "reason": "for the test"})
    lab.guest(WORKER, f"curl -fsS http://guard.internal/proposals -d {shlex.quote(body)}")
    [proposal] = eventually(
        lambda: [each for each in lab.host(f"airlock proposals {WORKER} --json").json() if each["state"] == "pending"]
    )
    lab.host(f"airlock {verb} {proposal['id']}")


def use_sandboxes(lab):
    decide(lab, "approve", "files.lab.test:443")
    decide(lab, "deny", "decoy.lab.test:443")
    lab.guest(WORKER, f"{FETCH} https://files.lab.test/1k")
    assert [ask_model(lab, WHOLE_BUDGET) for _ in range(2)] == [200, 429]
    lab.guest(WORKER, "echo first > ~/notes && echo uncommitted > /workspace/draft")
    lab.host(f"airlock snapshot create {WORKER} first")
    lab.guest(WORKER, "echo second > ~/notes")
    lab.guest(BUSY, "cat > /run/follow && systemd-run -q --unit follower bash /run/follow", root=True, stdin=FOLLOWER)
    eventually(lambda: lab.guest(BUSY, "cat /run/stream", check=False).stdout)
    lab.guest(HELD, "echo evidence > ~/notes")
    lab.host(f"airlock quarantine {HELD} --reason 'before the upgrade'")


def look(lab):
    names = (WORKER, HELD)
    statuses = {each["name"]: each for each in lab.host("airlock list --json").json()}
    return Seen(
        release=lab.host("cat /opt/airlock/venv/lib/*/site-packages/airlock.pth").stdout,
        status=statuses,
        journal={name: lab.host(f"airlock logs {name} --json").stdout.splitlines() for name in names},
        snapshots={name: lab.host(f"airlock snapshot list {name} --json").json() for name in names},
        placeholder=lab.guest(WORKER, "printenv MODEL_KEY").stdout,
        incident_report=lab.host(f"cat {statuses[HELD]['incident_report']}").stdout,
    )


def host_files(lab):
    """All that a play might write, and the instances' settings, without what running services write."""
    folders = f"/etc /opt /tmp /usr/local /var/lib/airlock /var/lib/dpkg {HOME}"
    skipped = "-name anchors -prune -o -name 'systemd-private-*' -prune"
    listing = f"find {folders} {skipped} -o -type d -print -o -printf '%p %s %C@\\n' | sort"
    settings = f"for name in {WORKER} {HELD}; do incus --project airlock config show $name; done"
    return lab.host(f"{listing}; {settings}").stdout.splitlines()


def assert_works_on_a_copy(lab, name, folder, uncommitted):
    owner = f"runuser --user {OWNER} --"
    assert lab.guest(name, "git status --porcelain && git log --format=%s").stdout == f"{uncommitted}Begin\n"
    lab.guest(name, "echo changed >> README")
    assert lab.host(f"{owner} git -C {HOME}/src/{folder} status --porcelain").stdout == uncommitted
    assert "+changed\n" in lab.host(f"{owner} /usr/local/bin/airlock diff {name}").stdout


def clean_up(lab):
    for name in (WORKER, HELD, BUSY):
        lab.host(f"airlock release {name}; airlock rm {name}; airlock discard {name}", check=False)
    lab.host("rm -rf /var/log/airlock/upgrade-* /var/lib/airlock/{anchors,incidents}/upgrade-*")
    lab.host(f"userdel --remove {OWNER}")
    assert lab.host("airlock list --json").json() == []


@pytest.fixture(scope="module")
def lab():
    """Unlike the session's, it has no Airlock yet."""
    lab = Lab()
    lab.command("reset")
    return lab


@pytest.fixture(scope="module", autouse=True)
def upgrade(lab, tmp_path_factory):
    add_owner(lab, tmp_path_factory.mktemp("checkout"))
    install_released(lab, tmp_path_factory.mktemp("released"))
    while time.gmtime().tm_mon != time.gmtime(time.time() + 600).tm_mon:
        time.sleep(10)  # a new month would bring a new budget
    try:
        use_sandboxes(lab)
        before, files_before_plan = look(lab), host_files(lab)
        plan = lab.play(INVENTORY, "--check", "--diff", install=True)
        files_after_plan = host_files(lab)
        lab.play(INVENTORY, install=True)
        after = look(lab)
        yield Upgrade(before, plan, files_before_plan, files_after_plan, after, lab.play(INVENTORY, install=True))
    finally:
        clean_up(lab)


def test_the_plan_on_the_old_host_follows_todays_rules(upgrade):
    for folder in ("~/src/app", "~/src/held"):
        assert f"loses mount: write {folder} at /workspace" in upgrade.plan.stdout
        assert f"gains workspace: a private copy of {folder} at /workspace" in upgrade.plan.stdout
    assert KEY not in upgrade.plan.output


def test_the_plan_changes_nothing(upgrade):
    assert upgrade.files_after_plan == upgrade.files_before_plan


def test_one_run_upgrades_and_a_second_changes_nothing(upgrade):
    assert upgrade.after.release != upgrade.before.release
    assert upgrade.second_run.recap["changed"] == 0, upgrade.second_run.stdout


@pytest.mark.parametrize("name", [WORKER, HELD])
def test_a_sandbox_keeps_its_state_owner_and_policy_hash(upgrade, name):
    for field in ("state", "power", "owner", "created", "hash", "base_hash"):
        assert upgrade.after.status[name][field] == upgrade.before.status[name][field], field


def test_a_package_that_only_the_old_release_needed_is_gone(lab, upgrade):
    installed = lab.host("/opt/airlock/venv/bin/python -m pip freeze").stdout
    assert "uvloop==" in installed and "rich==" not in installed


def test_the_placeholder_is_the_same(upgrade):
    assert upgrade.after.placeholder == upgrade.before.placeholder
    assert KEY not in upgrade.after.placeholder


def test_the_grant_holds_and_the_denied_proposal_opens_nothing(lab, upgrade):
    [grant] = upgrade.before.status[WORKER]["grants"]
    assert upgrade.after.status[WORKER]["grants"] == [grant]
    with lab.watch() as seen:
        lab.guest(WORKER, f"{FETCH} https://files.lab.test/1k")
        assert is_refused(lab.guest(WORKER, f"{FETCH} https://decoy.lab.test/", check=False), NOT_RESOLVED)
    assert seen.decoy == []
    proposals = lab.host(f"airlock proposals {WORKER} --all --json").json()
    assert sorted(each["state"] for each in proposals) == ["approved", "denied"]


def test_a_running_client_is_reset_and_goes_on_with_the_address_that_it_has_cached(lab):
    assert lab.guest(BUSY, "systemctl is-active follower; cat /run/cached").stdout == "active\n198.19.0.3\n"
    assert lab.guest(BUSY, "head -1 /run/endings").stdout == "56\n"  # curl's status for a reset
    endings, size = lab.guest(BUSY, "wc -l < /run/endings; wc -c < /run/stream").stdout.split()
    eventually(lambda: int(lab.guest(BUSY, "wc -c < /run/stream").stdout) > int(size))
    assert lab.guest(BUSY, "wc -l < /run/endings").stdout.strip() == endings


def test_a_new_look_up_gets_an_address_that_looks_public(lab):
    fetch = f"{FETCH} --write-out '%{{remote_ip}}' https://files.lab.test/1k"
    assert lab.guest(BUSY, f"resolvectl flush-caches; {fetch}", root=True).stdout == "28.161.0.3"


def test_what_was_spent_still_counts(lab, upgrade):
    before, after = (seen.status[WORKER]["usage"] for seen in (upgrade.before, upgrade.after))
    for counter in ("model_requests", "tokens"):
        assert after[counter] == before[counter] > 0
    assert ask_model(lab, WHOLE_BUDGET) == 429
    assert [ask_model(lab, 100) for _ in range(2)] == [200, 403]


@pytest.mark.parametrize("name", [WORKER, HELD])
def test_the_journal_goes_on_from_every_earlier_record(lab, upgrade, name):
    earlier, now = ([json.loads(line) for line in seen.journal[name]] for seen in (upgrade.before, upgrade.after))
    assert 0 < len(earlier) <= len(now)
    for old, new in zip(earlier, now, strict=False):
        assert old.items() <= new.items()  # a later release may show more fields
    lab.host(f"airlock audit {name}")


def test_the_owners_checkout_keeps_what_the_guest_wrote_there(lab):
    found = lab.host(f"runuser --user {OWNER} -- git -C {HOME}/src/app status --porcelain")
    assert found.stdout == "?? draft\n"


def test_the_mount_has_become_a_copy_with_that_work_in_it(lab, upgrade):
    assert "copy ~/src/app to /workspace" in upgrade.plan.stdout
    assert_works_on_a_copy(lab, WORKER, "app", "?? draft\n")


def test_the_guest_keeps_its_files_and_its_snapshot_restores(lab, upgrade):
    assert upgrade.after.snapshots[WORKER] == upgrade.before.snapshots[WORKER]
    assert lab.guest(WORKER, "cat ~/notes && echo more >> ~/notes").stdout == "second\n"
    lab.host(f"runuser --user {OWNER} -- /usr/local/bin/airlock snapshot restore {WORKER} first")
    assert lab.guest(WORKER, "cat ~/notes && echo more >> ~/notes").stdout == "first\n"
    assert_works_on_a_copy(lab, WORKER, "app", "?? draft\n")  # the snapshot had none, so it gets a new one


def test_the_quarantine_keeps_its_evidence_and_can_be_released(lab, upgrade):
    before, after = upgrade.before, upgrade.after
    assert after.status[HELD]["incident"] == before.status[HELD]["incident"]
    assert [each["name"] for each in after.snapshots[HELD]] == [before.status[HELD]["incident"]]
    assert after.incident_report == before.incident_report
    assert "before the upgrade" in after.incident_report
    assert "quarantined" in lab.guest(HELD, "true", check=False).stderr
    assert lab.host(f"airlock release {HELD} --json").json()["state"] == "open"
    assert lab.guest(HELD, "cat ~/notes").stdout == "evidence\n"
    assert_works_on_a_copy(lab, HELD, "held", "")
