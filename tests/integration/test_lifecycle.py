"""An instance's life: limits, states, changes, faults and removal."""

import json

import pytest

from tests.lab.driver import eventually
from tests.lab.refusals import NO_LONGER_ALLOWED, denial_page, is_refused

INCUS = "incus --project airlock"
FETCH = "curl -sSf --max-time 30 -o /dev/null https://files.lab.test/1k"
WEB = {"network": {"allow": ["files.lab.test:443"]}}
MODEL = "curl -sS -o /dev/null -w '%{http_code}' -H \"x-api-key: $MODEL_KEY\" https://api.model.test/v1/messages"
MESSAGE = json.dumps({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]})

MAIN = {
    "name": "life-main",
    "image": "lab/debian",
    "overrides": {**WEB, "resources": {"cpuCores": 1, "memory": "256MiB", "processes": 200}},
    "workspace": {"hostPath": "/srv/life/main", "live": True},
    "env": {"GREETING": 'it\'s "quoted" $HOME `id`'},
    "secrets": {"MODEL_KEY": "lab-model-key"},
    "guard": {
        "policy_template": "model_plus_allowlist",
        "model_endpoint": {"host": "api.model.test", "credential": "model"},
        "credentials": [{"name": "model", "from_env": "MODEL_KEY"}],
        "max_model_requests": 2,
    },
}
IDLE = {"name": "life-idle", "image": "lab/debian", "overrides": WEB, "state": "stopped"}


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    lab.host("rm -rf /srv/life; mkdir -p /srv/life/main")
    with lab.sandboxes(MAIN, IDLE):
        yield
    lab.host("rm -r /srv/life")


def play(lab, *instances, check=True, **variables):
    return lab.play({"sandbox_instances": list(instances), **variables}, check=check)


def listed(lab):
    return {each["name"]: each for each in lab.host("airlock list --json").json()}


def journal(lab, name):
    return [json.loads(line) for line in lab.host(f"airlock logs {name} --json").stdout.splitlines()]


def words(result):
    return " ".join(result.output.split())


def test_the_container_is_unprivileged_inherits_nothing_and_carries_its_hash(lab):
    instance = lab.host("incus query '/1.0/instances/life-main?project=airlock'").json()
    assert instance["profiles"] == []
    assert instance["config"]["user.airlock.policy-hash"] == listed(lab)["life-main"]["hash"]
    seen = lab.guest("life-main", "head -n 1 /proc/self/uid_map; ls /dev/incus /sys/class/net", root=True, check=False)
    assert int(seen.stdout.split()[1]) >= 1_000_000
    assert seen.stdout.split()[3:] == ["/sys/class/net:", "eth0", "lo"]


def test_cpu_memory_and_process_limits_hold_against_root(lab):
    def as_root(script):
        return lab.guest("life-main", script, root=True, check=False)

    assert as_root("nproc").stdout == "1\n"
    assert as_root("python3 -c 'b\"x\" * 64 * 2**20'").ok
    assert as_root("python3 -c 'b\"x\" * 512 * 2**20'").status == 137
    threads = "import threading as t; [t.Thread(target=t.Event().wait, daemon=True).start() for _ in range({})]"
    assert as_root(f"python3 -c '{threads.format(100)}'").ok
    assert "can't start new thread" in as_root(f"python3 -c '{threads.format(300)}'").stderr


def test_env_reaches_commands_and_login_shells_as_text(lab):
    script = "printenv GREETING; env -i bash -lc 'printenv GREETING'"
    assert lab.guest("life-main", script).stdout.splitlines() == [MAIN["env"]["GREETING"]] * 2


def test_a_stopped_sandbox_has_no_airlock_and_cannot_be_started_round_it(lab):
    assert listed(lab)["life-idle"]["state"] == "stopped"
    assert "life-idle" not in lab.host("ip netns; systemctl list-units --state=active 'airlock*'").stdout
    refused = lab.guest("life-idle", "true", check=False)
    assert (refused.status, "airlock start life-idle" in refused.stderr) == (125, True)
    assert "Parent device" in lab.host(f"{INCUS} start life-idle", check=False).stderr


def test_an_undeclared_device_fails_the_start_until_a_run_removes_it(lab):
    lab.host(f"{INCUS} config device add life-idle loot disk source=/etc path=/loot")
    assert "undeclared devices (loot)" in lab.host("airlock start life-idle", check=False).stderr
    play(lab, MAIN, {**IDLE, "state": "started"})
    assert lab.guest("life-idle", f"{FETCH} && ! test -e /loot/passwd").ok


def test_restoring_a_snapshot_brings_back_files_and_no_device_or_policy(lab):
    lab.guest("life-idle", "echo before > ~/note")
    lab.host(
        f"{INCUS} config device add life-idle loot disk source=/etc path=/loot && "
        f"airlock snapshot create life-idle clean && {INCUS} config device remove life-idle loot"
    )
    lab.guest("life-idle", "echo after > ~/note")
    play(lab, MAIN, {**IDLE, "state": "started", "overrides": {"network": {"allow": ["other.lab.test:443"]}}})
    lab.host("airlock snapshot restore life-idle clean")
    assert lab.guest("life-idle", "cat ~/note; ls /loot/passwd", check=False).stdout == "before\n"
    assert lab.guest("life-idle", FETCH.replace("files", "other")).ok
    assert is_refused(lab.guest("life-idle", FETCH, check=False), *NO_LONGER_ALLOWED)


def test_after_a_reboot_it_is_back_with_its_hash_placeholder_and_spent_budget(lab):
    ask = f"{MODEL} -d '{MESSAGE}'"
    before = listed(lab)["life-main"]["hash"], lab.guest("life-main", "printenv MODEL_KEY").stdout
    assert lab.guest("life-main", ask).stdout == "200"
    lab.host("airlock stop life-idle")
    seen = len(journal(lab, "life-main"))
    lab.command("reboot")
    eventually(lambda: lab.host("systemctl is-active airlock", check=False).ok, 180)
    eventually(lambda: lab.guest("life-main", FETCH, check=False).ok)
    assert (listed(lab)["life-main"]["hash"], lab.guest("life-main", "printenv MODEL_KEY").stdout) == before
    assert lab.guest("life-main", f"{ask}; {ask}").stdout in ("200403", "200429")
    assert listed(lab)["life-idle"]["state"] == "stopped"
    reasons = [record["reason"] for record in journal(lab, "life-main")[seen:] if record["kind"] == "host"]
    assert reasons.index("lease_opened") < reasons.index("started")
    assert lab.host("airlock audit life-main").ok


def test_what_cannot_be_changed_in_place_is_refused_and_stays_as_it_was(lab):
    before = listed(lab)
    lab.host(f"{INCUS} create -q --empty --no-profiles -s airlock life-foreign </dev/null")
    try:
        refused = play(
            lab,
            {**MAIN, "guard": {**MAIN["guard"], "max_model_requests": 99}},
            {**IDLE, "image": "local:lab/debian", "overrides": {"network": {"allow": ["*.lab.test"]}}},
            {"name": "life-foreign", "image": "lab/debian"},
            {"name": "life-sized", "image": "lab/debian", "overrides": {"resources": {"diskSize": "1GiB"}}},
            check=False,
        )
    finally:
        lab.host(f"{INCUS} delete life-foreign")
    for cure in ("for this sandbox's life", "add life-idle to sandbox_recreate", "did not create", "diskSize cannot"):
        assert cure in words(refused).replace("''", "'")
    assert {name: each["revision"] for name, each in listed(lab).items()} == {
        name: each["revision"] for name, each in before.items()
    }


def test_a_named_sandbox_is_rebuilt_once_and_a_dropped_one_stays_guarded_as_an_orphan(lab):
    rebuilt = {**IDLE, "image": "local:lab/debian", "state": "started", "nesting": True}
    settings = {"sandbox_recreate": ["life-idle"], "guard_boundary": {**lab_boundary(lab), "allow_nesting": True}}
    mistyped = play(lab, {**rebuilt, "image": "lab/mistyped"}, check=False, **settings)
    assert not mistyped.ok and "lab/mistyped" in words(mistyped)
    assert lab.host("airlock start life-idle && airlock exec life-idle -- cat note").stdout == "before\n"
    assert "life-main is an orphan" in words(play(lab, rebuilt, **settings))
    assert lab.guest("life-idle", f"{FETCH} && ! test -e ~/note").ok
    assert play(lab, rebuilt, **settings).recap["changed"] == 0
    assert listed(lab)["life-main"]["orphan"]
    with lab.watch() as seen:
        both = lab.guest("life-main", f"{FETCH} && curl -sS http://203.0.113.66/", root=True)
    assert is_refused(both, denial_page("host_not_allowed"))
    assert seen.decoy == []


def lab_boundary(lab):
    return {"public_cidrs": lab.host("cat /var/lib/airlock/host.json").json()["boundary"]["public_cidrs"]}


def test_only_with_nesting_can_a_guest_mount_what_a_container_of_its_own_needs(lab):
    inner = "mkdir -p /tmp/proc && unshare --user --map-root-user --mount --pid --fork mount -t proc proc /tmp/proc"
    assert lab.guest("life-idle", inner, root=True).ok
    refused = lab.guest("life-main", inner, root=True, check=False)
    assert not refused.ok and "permission denied" in refused.stderr, refused


def test_absent_and_ttl_remove_a_sandbox_but_not_its_folder_or_journal(lab):
    lab.guest("life-main", "echo keep > /workspace/work")
    play(lab, {"name": "life-main", "state": "absent"}, {**IDLE, "image": "local:lab/debian", "ttl": "5s"}, check=False)
    eventually(lambda: not {"life-main", "life-idle"} & listed(lab).keys(), 120)
    places = "/var/lib/airlock/sandboxes /var/lib/private/airlock-guard /run/airlock /run/airlock-mounts /run/netns"
    assert "life-" not in lab.host(f"ls {places}; {INCUS} list -f csv; systemctl list-units 'airlock*'").stdout
    assert lab.host("cat /srv/life/main/work").stdout == "keep\n"
    assert [journal(lab, name)[-1]["reason"] for name in ("life-main", "life-idle")] == ["removed", "expired"]
