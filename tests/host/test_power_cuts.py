"""Ten power cuts at seeded moments. Whatever the host had acknowledged, as noted outside it, holds afterwards.

CUT_SEED chooses other moments, and CUTS only some of the cuts: `CUTS="1 9"`. Each cut can run alone. After each comes a
play that must repair the rest, unless the next cut's activity is such a play.
"""

import json
import os
import random
import secrets
import shlex
from dataclasses import dataclass, field

import pytest

from tests.host import PACKAGES, USER
from tests.host.cutting import Moment, cut_during
from tests.lab.driver import eventually
from tests.lab.labctl import hosts
from tests.lab.labctl.layout import LAB

SEED = os.environ.get("CUT_SEED", "1")
KEY = f"lab-{secrets.token_hex(16)}"
STEADY, EXTRA, JOB = "cut-steady", "cut-extra", "cut-job"
FOLDER = f"/home/{USER}/power-cuts"

# Each cut's activity, and the steps among which the seed chooses. Those with a capital are operations of Incus.
CUTS = {
    1: ("traffic", [("granted", 1), ("granted", 2)]),
    2: ("play", [("Creating", 1), ("Starting", 1)]),
    3: ("play", [("Executing", 1), ("Executing", 2), ("Executing", 3)]),
    4: ("play", [("played", 1)]),
    5: ("run", [("Renaming", 1), ("Starting", 1), ("Executing", 2), ("Executing", 4)]),
    6: ("fetch", [("Executing", 1)]),
    7: ("fetch", [("fetched", 1)]),
    8: ("removal", [("Executing", 1), ("Starting", 1), ("Executing", 2), ("Stopping", 2)]),
    9: ("removal", [("Deleting", 1)]),
    10: ("traffic", [("answered", count) for count in range(5, 15)]),
}
CHOSEN = [int(number) for number in os.environ.get("CUTS", "").split()] or list(CUTS)

QUESTION = json.dumps({"max_tokens": 100, "messages": [{"role": "user", "content": "SAY[hello]"}]})
ASKING = f"""
for _ in $(seq 500); do
  answer=$(curl -fsS https://api.anthropic.com/v1/messages -H "x-api-key: $MODEL_KEY" -d '{QUESTION}') || break
  echo answered $answer
done
"""
TRAFFIC = """
airlock exec {name} -- bash -c {asking} &
for number in 1 2 3 4 5 6; do
  host=cut{cut}-$number.cdn.lab.test
  airlock allow {name} $host:443 >/dev/null && echo granted $host
done
wait
"""
COMMIT = "echo {0} > file-{0} && git add . && git commit --quiet --message={0} && echo committed $(git rev-parse HEAD)"
FETCH = f"airlock fetch {JOB} >/dev/null && echo fetched"


@dataclass
class Acknowledged:
    grants: list[str] = field(default_factory=list)
    tokens: int = 0
    setting: int = 0  # of the last play that ended
    committed: list[str] = field(default_factory=list)  # in the guest
    fetched: list[str] = field(default_factory=list)

    def note(self, lines):
        for line in lines:
            match line.split(" ", 1):
                case ["granted", host]:
                    self.grants.append(host)
                case ["answered", answer] if answer.endswith("}"):
                    usage = json.loads(answer)["usage"]
                    self.tokens += usage["input_tokens"] + usage["output_tokens"]
                case ["played", setting]:
                    self.setting = int(setting)
                case ["committed", commit]:
                    self.committed.append(commit)
                case ["fetched"]:
                    self.fetched = list(self.committed)


class Host:
    def __init__(self, lab, folder):
        self.lab, self.folder, self.acknowledged = lab, folder, Acknowledged()
        self.setting, self.has_extra = 0, False

    def inventory(self):
        guard = {
            "model_endpoint": {"host": "api.anthropic.com", "credential": "model"},
            "credentials": [{"name": "model", "from_env": "MODEL_KEY"}],
            "budget": {"tokens": 1_000_000, "per": "month"},
        }
        image = {"image": self.lab.image}
        extra = {"name": EXTRA, "env": {"SETTING": f"number-{self.setting}"}}  # from the base image
        steady = extra | {"name": STEADY, "guard": guard, "secrets": {"MODEL_KEY": KEY}}
        steady["overrides"] = {"packages": PACKAGES}
        return {
            "sandbox_instances": [image | each for each in [steady, *[extra] * self.has_extra]],
            "sandbox_templates": [image | {"name": "cut", "users": [USER], "overrides": {"packages": PACKAGES}}],
        }

    def as_user(self, script):
        return ["runuser", "-l", USER, "-c", f"cd {FOLDER} && {script}"]

    def user_does(self, script):
        self.acknowledged.note(self.lab.host(shlex.join(self.as_user(script))).stdout.splitlines())

    def work(self):
        return f"airlock run cut --name {JOB} -- sh -c {shlex.quote(COMMIT.format(secrets.token_hex(4)))}"

    def remove_job(self):
        """Its work is kept, whatever became of an earlier removal."""
        self.user_does(f"{{ ! airlock status {JOB} >/dev/null 2>&1 || airlock rm {JOB}; }} && {FETCH}")

    def activity(self, kind, cut):
        """Does what must come before it, and gives the command that is to be cut."""
        there = hosts.selected(self.lab.name).command
        if kind == "traffic":
            return there("bash", "-c", TRAFFIC.format(name=STEADY, cut=cut, asking=shlex.quote(ASKING)))
        if kind == "play":
            self.setting, self.has_extra = self.setting + 1, True
            (variables := self.folder / "variables.json").write_text(json.dumps(self.inventory()))
            play = f"{LAB}/lab playbook site.yml --skip-tags=install --extra-vars=@{variables}"
            return ["env", f"LAB_HOST={self.lab.name}", "sh", "-c", f"{play} && echo played {self.setting}"]
        if kind == "run":
            return there(*self.as_user(f"{self.work()} && {FETCH}"))
        self.user_does(self.work())
        return there(*self.as_user(FETCH if kind == "fetch" else f"airlock rm {JOB}"))

    def repair(self):
        self.lab.play(self.inventory())
        self.acknowledged.setting = self.setting

    def settings_in(self, name):
        """From the guest's own disk: `airlock exec` would also pass the variable."""
        script = "getent passwd agent >/dev/null && sed -n 's/^export SETTING=number-//p' /etc/profile.d/airlock.sh"
        return self.lab.guest(name, script).stdout.strip()


@pytest.fixture(scope="module")
def host(lab, tmp_path_factory):
    lab.world("cat >> /etc/lab/model.keys", stdin=f"{KEY}\n")
    host = Host(lab, tmp_path_factory.mktemp("cuts"))
    lab.host(f"install --directory --owner={USER} {FOLDER}")
    host.user_does(
        "git init --quiet && git config user.name user && git config user.email user@lab.test &&"
        " git commit --quiet --allow-empty --message=first && sync"
    )
    host.repair()
    yield host
    lab.world("sed -i -f - /etc/lab/model.keys", stdin=f"/{KEY}/d")
    lab.host(
        f"for name in {STEADY} {EXTRA} {JOB}; do [ ! -e /var/lib/airlock/sandboxes/$name ] || airlock rm $name; done;"
        f" rm -rf {FOLDER} /var/lib/airlock/workspaces/*/{JOB}.*"
    )


def assert_nothing_acknowledged_is_lost(host):
    """As the boot alone leaves it."""
    lab, acknowledged = host.lab, host.acknowledged
    status = eventually(lambda: (now := lab.host(f"airlock status --json {STEADY}").json())["usage"] and now, 300, 10)
    served = int(lab.world(f"grep --count {KEY} /var/log/lab/model.log", check=False).stdout)
    assert status["state"] == "open", status
    assert status["usage"]["model_requests"] >= served and status["usage"]["tokens"] >= acknowledged.tokens
    if acknowledged.grants:
        names = " ".join([*acknowledged.grants, "never.cdn.lab.test"])
        reach = f"for name in {names}; do if curl -fso /dev/null https://$name/1k; then echo $name; fi; done"
        eventually(lambda: lab.guest(STEADY, reach).stdout.split() == acknowledged.grants, 300, 10)  # it still boots
    if acknowledged.setting == host.setting:  # or else a play was changing them
        for name in [STEADY, *[EXTRA] * host.has_extra]:
            assert host.settings_in(name) == str(host.setting)
    assert_repository_has(host, acknowledged.fetched)
    lab.host('cd /var/log/airlock && for name in cut-*; do airlock audit "$name" || exit; done')


def assert_repository_has(host, commits):
    listed = host.lab.host(shlex.join(host.as_user("git fsck --no-dangling >&2 && git rev-list --remotes")))
    assert set(commits) <= set(listed.stdout.split())


def assert_a_play_repairs_the_rest(host):
    was_cut = host.acknowledged.setting != host.setting
    host.repair()
    report = host.lab.host("airlock doctor").stdout
    assert all(line.startswith("ok") for line in report.splitlines()), report
    for name in [STEADY, EXTRA] if was_cut else ():
        assert host.settings_in(name) == str(host.setting)


@pytest.mark.parametrize("cut", CHOSEN, ids=lambda cut: f"{cut}-{CUTS[cut][0]}")
def test_a_power_cut_loses_nothing_that_was_acknowledged(host, cut):
    kind, steps = CUTS[cut]
    chance = random.Random(f"{SEED} {cut}")
    moment = Moment(*chance.choice(steps), part=chance.random() ** 2)
    print(f"CUT_SEED={SEED} CUTS={cut}: {kind}, {moment}")

    host.acknowledged.note(cut_during(host.lab, host.activity(kind, cut), moment))

    assert_nothing_acknowledged_is_lost(host)
    following = [CUTS[each][0] for each in CHOSEN[CHOSEN.index(cut) + 1 :]]
    if following[:1] != ["play"]:
        assert_a_play_repairs_the_rest(host)
    if kind == "removal":
        host.remove_job()
        assert_repository_has(host, host.acknowledged.committed)


def test_the_next_run_works_and_no_commit_is_missing(host):
    host.user_does(f"{host.work()} && {FETCH}")
    assert_repository_has(host, host.acknowledged.committed)
    assert host.lab.host("ls /var/lib/airlock/unfinished").stdout == ""
