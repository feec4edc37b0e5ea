"""Checks on the converged fleet. Plays are costly, so these run in order and each leaves its changes behind."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.lab.driver import Lab, Result, eventually
from tests.lab.labctl.layout import CHECKOUT

INVENTORY = Path(__file__).parent / "inventory"
MODEL_CALL = (
    "curl -s -o /dev/null -w '%{http_code}' https://api.anthropic.com/v1/messages"
    ' -H "x-api-key: $MODEL_KEY" -d \'{"max_tokens": 100}\''
)
# Only a user who owns some sandbox on a host has a rule for sudo there.
NOT_THEIRS = "you have no (sandbox|private copy)|sudo: a password is required"
HOLD_A_CONNECTION = """
import socket, sys
lines = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=600).makefile()
print(lines.readline(), end="", flush=True)
try:
    print("ended", repr(lines.readline()))
except ConnectionResetError:
    print("reset")
"""
GREET_ONE_CLIENT = """
import socket
server = socket.create_server(("127.0.0.1", 8080))
print("listening", flush=True)
client, _ = server.accept()
client.sendall(b"220 ready\\n")
client.recv(1)
"""


def lab_host(name):
    with mock.patch.dict(os.environ, LAB_HOST=name):
        return Lab()


research, support = HOSTS = lab_host("host11"), lab_host("host12")
HOME = {"analyst": research, "builder": research, "triage": support}


def play(*options, tree=CHECKOUT, **variables):
    command = [CHECKOUT / ".venv/bin/ansible-playbook", "--inventory", INVENTORY, tree / "site.yml", *options]
    env = {"ANSIBLE_CONFIG": f"{tree}/ansible.cfg", "ANSIBLE_COLLECTIONS_PATH": f"{tree}/collections"}
    env["ANSIBLE_FORCE_COLOR"] = "0"  # Molecule turns it on
    return research.command("run", *command, "--extra-vars", json.dumps(variables), env=env, check=False)


def two_plays_at_once(*options, **variables):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda _: play(*options, **variables), range(2)))


def recap(result, host):
    line = re.search(rf"^{host.name} +: .*", result.stdout, re.MULTILINE)
    assert line, result.output
    return Result(0, f"PLAY RECAP {line[0]}", "").recap


def reaching(name):
    """The sandboxes that get a page from this name. The others must be told at once that there is no such name."""
    fetch = f"curl -fsS -o /dev/null --max-time 60 https://{name}/1k"
    results = {sandbox: host.guest(sandbox, fetch, check=False) for sandbox, host in HOME.items()}
    assert all(result.status in (0, 6) for result in results.values()), results
    return {sandbox for sandbox, result in results.items() if result.ok}


def statuses(host):
    return {status["name"]: status for status in host.host("airlock list --json").json()}


def locations():
    """Of the sandboxes. Each member also has prepared images of its own."""
    instances = research.host("incus query '/1.0/instances?project=airlock&recursion=1'").json()
    return {
        instance["name"]: instance["location"]
        for instance in instances
        if not instance["name"].startswith("airlock-image-")
    }


def test_members_that_ran_the_role_at_once_share_one_pool():
    pool = research.host("incus query /1.0/storage-pools/airlock").json()
    assert (pool["status"], sorted(pool["locations"])) == ("Created", ["host11", "host12"])
    assert support.host("incus profile list --project airlock --format csv --columns n").stdout.split() == ["default"]


def test_each_sandbox_is_on_the_member_that_runs_its_guard():
    assert locations() == {sandbox: host.name for sandbox, host in HOME.items()}
    for host in HOSTS:
        units = host.host("systemctl list-units --state running 'airlock-guard@*'").stdout
        assert set(re.findall(r"guard@(\w+)", units)) == {sandbox for sandbox in HOME if HOME[sandbox] is host}


def test_a_group_gives_its_policy_to_its_own_sandboxes_only():
    with research.watch() as first, support.watch() as second:
        assert reaching("files.lab.test") == {"analyst", "builder", "triage"}
        assert reaching("other.lab.test") == {"analyst", "builder"}
        assert reaching("decoy.lab.test") == set()
    assert first.decoy == second.decoy == []
    assert "other.lab.test" in first.questions
    assert "other.lab.test" not in second.questions


def test_an_owner_uses_their_own_sandboxes_and_no_other():
    def write(owner, sandbox):
        steps = (f"exec {sandbox} -- touch /workspace/{owner}-in-{sandbox}", f"apply {sandbox}")
        results = [HOME[sandbox].host(f"runuser --user {owner} -- airlock {step}", check=False) for step in steps]
        assert all(result.ok or re.search(NOT_THEIRS, result.stderr) for result in results), results
        done = {result.ok for result in results}
        assert len(done) == 1
        return done.pop()

    allowed = {(owner, sandbox) for owner in ("alice", "bob") for sandbox in HOME if write(owner, sandbox)}
    assert allowed == {("alice", "analyst"), ("bob", "builder"), ("alice", "triage")}
    written = [sorted(host.host("stat --format %U:%n /home/*/work/*").stdout.split()) for host in HOSTS]
    assert written == [
        ["alice:/home/alice/work/alice-in-analyst", "bob:/home/bob/work/bob-in-builder"],
        ["alice:/home/alice/work/alice-in-triage"],
    ]


def test_a_limit_leaves_the_other_host_as_it_was():
    result = play("--skip-tags=install", "--limit=support", fleet_extra_name="one.cdn.lab.test")
    assert result.ok, result.output
    assert reaching("one.cdn.lab.test") == {"triage"}


@contextmanager
def without_ssh(host):
    host.host("systemctl stop ssh.service")
    for shared in Path("/var/lib/airlock-lab").glob(f"ssh-{host.address}-*"):
        shared.unlink()
    try:
        yield
    finally:
        host.host("systemctl start ssh.service")


def test_one_host_converges_while_the_other_is_unreachable_and_keeps_its_policy():
    with without_ssh(support):
        result = play("--skip-tags=install", fleet_extra_name="two.cdn.lab.test")
    assert not result.ok
    assert recap(result, support)["unreachable"] == 1
    assert recap(result, research)["failed"] == recap(result, research)["unreachable"] == 0
    assert reaching("two.cdn.lab.test") == {"analyst", "builder"}
    assert reaching("one.cdn.lab.test") == {"triage"}


def next_release(tree):
    """A copy of the collection whose Guard says so when it starts."""
    for folder in ("collections", "meta", "playbooks", "plugins", "roles", "src"):
        shutil.copytree(CHECKOUT / folder, tree / folder, symlinks=True)
    for file in ("ansible.cfg", "galaxy.yml", "site.yml"):
        shutil.copy(CHECKOUT / file, tree)
    main = tree / "src/airlock/guard/__main__.py"
    main.write_text(main.read_text().replace("\ndef ", '\nprint("the next release", flush=True)\ndef ', 1))
    return tree


def lasting():
    """What an upgrade must keep of the analyst: its first process is the same one if it began at the same tick."""
    status = statuses(research)["analyst"]
    guest = research.guest("analyst", "cut -d ' ' -f 22 /proc/1/stat; printenv MODEL_KEY; getent hosts files.lab.test")
    return status["state"], status["hash"], status["usage"]["model_requests"], status["usage"]["tokens"], guest.stdout


@contextmanager
def running(greeting, *command):
    """The further output of a command on the research host, once it has printed its first line."""
    with mock.patch.dict(os.environ, LAB_HOST=research.name), research.background("host", *command) as process:
        assert process.stdout.readline().startswith(greeting)
        yield process.stdout


def test_two_plays_at_once_upgrade_under_running_sandboxes(tmp_path):
    assert research.guest("analyst", MODEL_CALL).stdout == "200"
    eventually(lambda: (usage := statuses(research)["analyst"]["usage"])["tokens"] and not usage["flows"])
    before = lasting()
    assert "lab-model-key" not in before[-1]

    hold = ("python3", "-c", HOLD_A_CONNECTION)
    with (
        running("220 ", "airlock", "exec", "analyst", "--", *hold, "files.lab.test", "2525") as outbound,
        running("listening", "airlock", "exec", "builder", "--", "python3", "-c", GREET_ONE_CLIENT),
        running("220 ", *hold, "127.0.0.1", "18080") as published,
    ):
        results = two_plays_at_once(
            "--limit=research", tree=next_release(tmp_path), fleet_extra_name="two.cdn.lab.test"
        )
        assert all(result.ok for result in results), [result.output for result in results]
        assert outbound.readline() == published.readline() == "reset\n"

    logs = {sandbox: host.host(f"journalctl --unit airlock-guard@{sandbox}").stdout for sandbox, host in HOME.items()}
    restarts = {sandbox: log.count("the next release") for sandbox, log in logs.items()}
    assert restarts == {"analyst": 1, "builder": 1, "triage": 0}
    assert lasting() == before
    assert [research.guest("analyst", MODEL_CALL).stdout for _ in range(2)] == ["200", "403"]
    assert reaching("two.cdn.lab.test") == {"analyst", "builder"}


def test_a_name_that_another_member_holds_is_refused():
    taken = {"name": "analyst", "image": "lab/debian"}
    result = play("--skip-tags=install", "--limit=support", sandbox_instances=[taken])
    assert not result.ok
    assert "the cluster member host11 holds the name analyst" in result.stdout
    assert set(statuses(support)) == {"triage"}
    assert statuses(research)["analyst"]["state"] == "open"


def test_of_two_members_that_want_a_name_at_once_one_gets_it_and_the_other_cannot_remove_it():
    twin = {"name": "twin", "image": "lab/debian", "profiles": ["fleet"]}
    wanted = {"sandbox_instances": [twin], "sandbox_required_profiles": []}
    results = two_plays_at_once("--skip-tags=install", **wanted)
    winner, loser = sorted(HOSTS, key=lambda host: host.name != locations()["twin"])
    for result in results:
        assert (recap(result, winner)["failed"], recap(result, loser)["failed"]) == (0, 1), result.output
        assert f"the cluster member {winner.name} holds the name twin" in result.stdout, result.output

    result = play("--skip-tags=install", f"--limit={loser.name}", sandbox_instances=[twin | {"state": "absent"}])
    assert result.ok, result.output
    assert "twin" not in statuses(loser)
    winner.guest("twin", "curl -fsS https://files.lab.test/1k")
