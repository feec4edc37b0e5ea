"""What a play does to the sandboxes that users made."""

import pytest

from airlock.host import files, layout, owner
from airlock.host.apply import offering, self_service
from airlock.host.layout import SandboxPaths
from airlock.host.operations.instance import Instance
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from tests.unit.templates.helpers import ALICE, BOB, KEY, claude, record, template, uid, vault

TIGHTER = template(allow=["a.example"])


def test_a_play_with_nothing_new_changes_nothing(host):
    host.offer(template(), claude(secrets={KEY: "k"}))
    host.runs("shell"), host.runs("claude", "--live", key="own")
    outcomes = host.offer(template(), claude(secrets={KEY: "k"}))
    assert outcomes.keys() == {"template shell", "template claude", "shell-app", "claude-app-live"}
    assert not any(each.changed or each.orphan or each.warning for each in outcomes.values())


def test_a_change_is_in_the_plan_and_then_reaches_running_and_stopped_sandboxes(host):
    host.offer(template())
    names = [host.runs("shell"), host.runs("shell", user=BOB)]
    host.succeeds("stop", names[1])
    plan = host.offer(TIGHTER, check_mode=True)
    for name in ("template shell", *names):
        assert plan[name].changed
        assert any(line.startswith("- loses destination: b.example") for line in plan[name].lines)
    assert [host.reaches(name) for name in names] == [["a.example", "b.example"]] * 2
    host.offer(TIGHTER)
    assert [host.reaches(name) for name in names] == [["a.example"]] * 2
    assert [host.listed()[name]["state"] for name in names] == ["open", "stopped"]


def test_a_play_that_could_not_yet_see_a_new_sandbox_still_tightens_it(host, monkeypatch):
    host.offer(template())
    claim = self_service._claim

    def overtaken(*arguments):
        host.offer(TIGHTER)
        return claim(*arguments)

    monkeypatch.setattr(self_service, "_claim", overtaken)
    assert host.reaches(host.runs("shell")) == ["a.example"]


@pytest.mark.parametrize("templates", [[], [template(users=[BOB])]])
def test_those_of_a_dropped_template_or_user_become_orphans_that_their_owner_can_remove(host, templates):
    host.offer(template())
    host.runs("shell")
    outcomes = host.offer(*templates)
    assert outcomes["shell-app"].orphan and record("shell-app").orphan
    assert outcomes["template shell"].lines[0].startswith("- loses ")
    assert "no template 'shell'" in host.refuses("shell")
    assert f"#{uid(ALICE)} " in owner.SUDOERS.read_text()
    host.succeeds("rm", "shell-app", uid=uid(ALICE))
    host.offer(*templates)
    assert f"#{uid(ALICE)} " not in owner.SUDOERS.read_text()
    assert layout.templates() == [each["name"] for each in templates]


def test_an_orphan_follows_its_template_again_when_that_returns(host):
    host.offer(template())
    host.runs("shell")
    host.offer()
    assert not host.offer(TIGHTER)["shell-app"].orphan
    assert host.reaches(host.runs("shell")) == ["a.example"]


def test_new_software_is_for_new_sandboxes_and_the_policy_for_all(host):
    host.offer(template())
    host.runs("shell")
    outcome = host.offer(template(allow=["a.example"], image="ubuntu", overrides={"packages": ["jq"]}))["shell-app"]
    assert not outcome.error and not outcome.warning
    old, new = record(host.runs("shell")), record(host.runs("shell", "--name", "new"))
    assert (old.sandbox.image, old.packages, host.reaches("shell-app")) == ("debian", ("git",), ["a.example"])
    assert (new.sandbox.image, new.packages) == ("ubuntu", ("jq", "git"))


def test_a_users_sandbox_that_is_refused_loses_what_is_taken_away_and_fails_no_play(host):
    host.offer(template())
    host.runs("shell", "--live")
    stricter = template(allow=["a.example", "c.example"], overrides={"mountPolicy": {"denyPaths": ["/src/app"]}})
    outcome = host.offer(stricter)["shell-app-live"]
    assert (outcome.error, "/src/app is denied" in outcome.warning) == ("", True)
    assert (host.reaches("shell-app-live"), record("shell-app-live").sandbox.profile.mounts) == (["a.example"], ())
    assert host.listed()["shell-app-live"]["state"] == "stopped"
    assert "/src/app is denied" in host.refuses("shell", "--live")


def test_a_template_that_the_host_refuses_runs_for_nobody_and_still_tightens(host):
    host.offer(template())
    host.runs("shell")
    guard = {
        "model_endpoint": {"host": "m.example", "credential": "m"},
        "credentials": [{"name": "m", "from_env": "T"}],
    }
    outcomes = host.offer(template(allow=["a.example"], guard=guard))
    assert "no value for T" in outcomes["template shell"].error
    assert host.reaches("shell-app") == ["a.example"]
    assert "site.yml could not apply the template shell" in host.refuses("shell", folder="/src/other")
    host.offer(template(guard=guard), secrets={"T": "token"})
    host.offer(template(guard=guard))
    assert vault(host.runs("shell", folder="/src/other")).values == {"T": "token"}


def test_a_shared_key_that_is_left_out_is_no_longer_handed_out(host):
    host.offer(claude(secrets={KEY: "shared"}))
    assert f"- loses secret: {KEY}, for new sandboxes" in host.offer(claude())["template claude"].lines
    assert "needs a key" in host.refuses("claude")


def test_an_unknown_user_is_a_warning_and_shuts_out_nobody_else(host):
    outcome = host.offer(template(users=[ALICE, "no-such-user", "%no-such-group"]))["template shell"]
    assert "this host has no no-such-user, %no-such-group" in outcome.warning
    assert host.runs("shell") and "no-such" not in owner.SUDOERS.read_text()


def test_with_no_users_it_is_for_whoever_connected(host):
    host.offer(template(users=None))
    assert host.runs("shell", user=ALICE) and "no template" in host.refuses("shell", user=BOB)


def test_the_inventory_takes_over_no_users_sandbox_but_can_remove_it(host):
    host.offer(template())
    host.runs("shell", "--name", "mine")
    outcome = host.offer(TIGHTER, sandboxes=[{"name": "mine", "image": "debian", "owner": BOB}])["mine"]
    assert f"{ALICE} made a sandbox of this name" in outcome.error
    assert (record("mine").owner.name, host.reaches("mine")) == (ALICE, ["a.example"])
    host.offer(TIGHTER, sandboxes=[{"name": "mine", "state": "absent"}])
    assert host.names() == []


def test_a_play_removes_what_a_killed_run_with_rm_left(host, monkeypatch):
    host.offer(template())
    with monkeypatch.context() as patch:
        patch.setattr(self_service, "_remove_temporary", lambda paths: self_service.KeptWork())
        host.runs("shell", "--rm")
    host.offer(template(), check_mode=True)
    assert host.names() == ["shell-app-tmp"]
    assert "was killed" in host.offer(template())["shell-app-tmp"].lines[-1]
    assert host.names() == []


def test_a_lost_template_runs_for_nobody_until_a_play_writes_it_again(host):
    host.offer(template(), template("other"))
    for path in (layout.template("shell"), layout.spare(layout.template("shell"))):
        path.write_text("{")
    assert "shell.json is damaged" in host.refuses("shell")
    assert host.runs("other")
    assert host.offer(template(), template("other"))["template shell"].changed
    assert host.runs("shell")


def test_a_play_repairs_a_users_sandbox(host):
    host.offer(template())
    paths = SandboxPaths(host.runs("shell"))
    files.remove(paths.revision)
    assert any("repairs revision.json" in line for line in host.offer(template())["shell-app"].lines)
    assert Store(paths).revision().policy.egress


def test_a_refused_sandbox_gets_the_shorter_ttl_and_the_lesser_resources(host):
    host.offer(template())
    host.runs("shell")
    overrides = {"mountPolicy": {"denyPaths": ["/src/app"]}, "resources": {"cpuCores": 1, "memory": "64GiB"}}
    assert host.offer(template(ttl="1h", overrides=overrides))["shell-app"].warning
    first = host.listed()["shell-app"]
    assert (first["cpus"], first["memory"], bool(first["expires"])) == (1, 4 << 30, True)
    host.offer(template(ttl="1h", overrides=overrides))
    assert host.listed()["shell-app"]["expires"] == first["expires"]


def test_a_sandbox_that_the_host_fails_to_tighten_is_stopped_and_fails_the_play(host, monkeypatch):
    def fail(*_):
        raise Failure("the disk is full")

    host.offer(template())
    host.runs("shell")
    monkeypatch.setattr(Instance, "switch", fail)
    assert "the disk is full" in host.offer(TIGHTER)["shell-app"].error
    assert host.listed()["shell-app"]["state"] == "stopped"
    assert host.attempt("shell").exit_code == 125


def test_the_ceiling_on_model_requests_goes_down_and_never_up(host):
    for ceiling, in_force in ((9, 9), (20, 9), (None, 9), (3, 3)):
        outcomes = host.offer(claude(guard={"max_model_requests": ceiling}))
        assert not any(each.error or each.warning for each in outcomes.values())
        assert Store(SandboxPaths(host.runs("claude", key="k"))).revision().max_model_requests == in_force


def test_another_agent_takes_a_new_sandbox(host):
    host.offer(template())
    host.runs("shell")
    assert "`airlock rm shell-app`" in host.offer(template(agent="claude", secrets={KEY: "k"}))["shell-app"].warning
    assert "agent is now claude" in host.refuses("shell")
    host.succeeds("rm", "shell-app", uid=uid(ALICE))
    assert record(host.runs("shell")).guest.agent == "claude"


def test_no_user_gets_a_name_that_each_play_would_remove(host):
    host.offer(template(), sandboxes=[{"name": name, "state": "absent"} for name in ("old", "shell-app")])
    assert "is taken" in host.refuses("shell", "--name", "old")
    assert host.runs("shell") == "shell-app-2"


def test_a_refused_template_leaves_a_users_own_key_alone(host, monkeypatch):
    host.offer(claude(secrets={KEY: "shared"}))
    host.runs("claude", key="mine")
    monkeypatch.setattr(offering, "unenforceable", lambda sandbox: ["it cannot be enforced"])
    assert host.offer(claude(secrets={KEY: "shared"}))["template claude"].error
    assert vault("claude-app").values == {KEY: "mine"}
