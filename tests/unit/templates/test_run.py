"""`airlock run`, as sudo starts it for a user."""

import grp
import pwd
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from airlock.host import files, layout, owner
from airlock.host.apply import self_service
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, private_copy
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from tests.unit.approvals.helpers import ask, run
from tests.unit.templates.helpers import ALICE, BOB, KEY, STRANGER, claude, record, template, uid, vault


def test_the_same_user_template_and_folder_get_the_same_sandbox(host):
    host.offer(template(), template("other"))
    assert [host.runs("shell"), host.runs("shell")] == ["shell-app"] * 2
    assert host.runs("shell", user=BOB) == "shell-app-2"
    assert host.runs("shell", folder="/elsewhere/App") == "shell-app-3"
    assert host.runs("other") == "other-app"
    assert [host.runs("shell", "--name", "second"), host.runs("shell", "--name", "second")] == ["second"] * 2
    assert [host.runs("shell", "--live"), host.runs("shell")] == ["shell-app-live", "shell-app"]
    assert host.names(BOB) == ["shell-app-2"]
    assert len(host.backend.created) == len(host.names()) == 6


def test_it_is_the_templates_sandbox_with_the_users_folder(host):
    host.offer(claude())
    copied, live = record(host.runs("claude", key="k")), record(host.runs("claude", "--live", key="k"))
    assert (copied.owner.name, copied.sandbox.workspace.host_path, copied.sandbox.profile.mounts) == (
        ALICE,
        "/src/app",
        (),
    )
    [mount] = live.sandbox.profile.mounts
    assert (live.sandbox.workspace, mount.host_path, mount.writable, mount.read_only_paths) == (
        None,
        "/src/app",
        True,
        None,
    )
    assert host.reaches("claude-app") == ["a.example", "b.example"]


def test_it_starts_the_agent_or_the_command_and_ends_with_its_status(host):
    host.offer(claude(secrets={KEY: "k"}), template())
    host.runs("claude")
    host.runs("shell", "--detach")
    host.status = 3
    assert host.attempt("claude", "-e", "A=b=c", "--", "make", "--live").exit_code == 3
    assert [entry[1:3] for entry in host.entered] == [(["claude"], {}), ([], {}), (["make", "--live"], {"A": "b=c"})]
    assert [entry[3]["detach"] for entry in host.entered] == [False, True, False]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("/src/My App (2).v1", "shell-my-app-2-v1"),
        ("/src/проект", "shell"),
        ("/src/-rf; $(reboot)", "shell-rf-reboot"),
        ("/src/" + "long-" * 40, "shell-long-long-long-long"),
    ],
)
def test_any_folder_gives_a_proper_name(host, folder, name):
    host.offer(template())
    assert host.runs("shell", folder=folder) == name


@pytest.mark.parametrize(
    ("arguments", "options", "says"),
    [
        (["nothing"], {}, "no template 'nothing'; choose from claude, shell"),
        (["../sandboxes/taken/sandbox"], {}, "no template"),
        (["shell.json"], {}, "no template"),
        (["shell"], {"user": STRANGER}, "ask the operator to list you"),
        (["claude"], {}, f"needs a key; export {KEY}"),
        (["claude"], {"key": " \n"}, f"needs a key; export {KEY}"),
        (["claude"], {"key": "k\r\nX-Evil: 1"}, "cannot go in a header"),
        (["claude"], {"key": "k" * 5000}, "cannot go in a header"),
        (["claude", "-e", f"{KEY}=real"], {"key": "k"}, "it takes no key"),
        (["claude", "-e", "OTHER=Bearer sk-real"], {"key": "sk-real"}, "it takes no key"),
        (["shell", "-e", "HOME"], {}, "-e takes NAME=VALUE"),
        (["shell", "-e", "A B=1"], {}, "is not a variable's name"),
        (["shell", "-e", "A=1\nB=2"], {}, "holds a line break"),
        (["shell", "--name", "../../etc"], {}, "is not a sandbox's name"),
        (["shell", "--name", "a.b"], {}, "is not a sandbox's name"),
        (["shell", "--name", ""], {}, "is not a sandbox's name"),
        (["shell", "--name", "taken"], {}, "the name taken is taken"),
        (["shell", "--name", "TAKEN"], {}, "is taken"),
        (["shell", "--name", "taken", "--rm"], {}, "is taken"),
        (["shell", "--rm", "--detach"], {}, "give one of the two"),
        (["shell"], {"folder": "/secret"}, "airlock: /secret is denied"),
        (["shell", "--live"], {"folder": "/secret"}, "airlock: /secret is denied"),
        (["shell"], {"folder": "/src/{{.Name}}"}, "two braces"),
        (["shell"], {"folder": "/src/a\nb"}, "control character"),
        (["shell"], {"folder": "/src/\udcff"}, "control character"),
    ],
)
def test_what_is_wrong_is_told_before_anything_is_made(host, arguments, options, says):
    shell = template(overrides={"mountPolicy": {"denyPaths": ["/secret"]}})
    host.offer(shell, claude(), sandboxes=[{"name": "taken", "image": "debian", "owner": ALICE}])
    assert says in host.refuses(*arguments, **options)


def test_an_empty_name_does_not_find_a_named_sandbox(host):
    host.offer(template())
    host.runs("shell", "--name", "mine")
    assert "is not a sandbox's name" in host.refuses("shell", "--name", "")


def test_a_folder_that_needs_what_the_image_lacks_is_told_so(host, monkeypatch):
    host.offer(template(), template("lfs", overrides={"packages": ["git-lfs"]}))
    monkeypatch.setattr(private_copy, "check", lambda *_: ("git-lfs",))
    assert "needs git-lfs, which the template shell lacks" in host.refuses("shell")
    assert host.runs("lfs") == "lfs-app"


def test_a_name_leads_only_to_the_sandbox_of_that_folder_and_user(host):
    host.offer(template())
    host.runs("shell", "--name", "mine")
    assert "made from another folder" in host.refuses("shell", "--name", "mine", folder="/src/other")
    assert "with other options" in host.refuses("shell", "--name", "mine", "--live")
    assert "is taken" in host.refuses("shell", "--name", "mine", user=BOB)


def test_a_name_waits_for_the_users_own_run_with_rm_that_has_it(host, monkeypatch):
    host.offer(template())
    host.runs("shell", "--name", "job", "--rm")
    with ExitStack() as earlier_run:
        earlier_run.enter_context(files.locked(SandboxPaths("job").run_lock))
        with monkeypatch.context() as impatient:
            impatient.setattr(self_service, "NAMESAKE_SECONDS", 0)
            assert "--rm` of yours still has job; end it" in host.refuses("shell", "--name", "job", "--rm")
            assert "is taken" in host.refuses("shell", "--name", "job", user=BOB)
        monkeypatch.setattr(self_service.time, "sleep", lambda _: earlier_run.close())
        retry = host.attempt("shell", "--name", "job", "--rm")
    assert (retry.exit_code, host.entered[-1][0]) == (0, "job")
    assert "Waiting for the `airlock run --rm` that has job" in retry.stderr


def test_the_usual_sandbox_can_be_named_too(host):
    host.offer(template())
    assert host.runs("shell") == host.runs("shell", "--name", "shell-app")


def test_nobody_gets_a_name_whose_journal_is_anothers(host):
    host.offer(template(), sandboxes=[{"name": "old", "image": "debian"}])
    host.succeeds("rm", "old")
    host.succeeds("rm", host.runs("shell"), uid=uid(ALICE))
    for name in ("old", "shell-app"):
        assert "was another's" in host.refuses("shell", "--name", name, user=BOB)
    assert (host.runs("shell", user=BOB), host.runs("shell")) == ("shell-app-2", "shell-app")
    host.succeeds("rm", "shell-app", uid=uid(ALICE))
    host.offer(template(), sandboxes=[{"name": "shell-app", "image": "debian", "owner": BOB}])
    host.succeeds("rm", "shell-app")
    assert "was another's" in host.refuses("shell", "--name", "shell-app")


def test_the_limit_is_for_each_user_and_template(host):
    host.offer(template(max_sandboxes=2), template("other"))
    host.runs("shell"), host.runs("shell", "--name", "b")
    for more in (["--name", "c"], ["--rm"], ["--live"]):
        assert "which is its limit; `airlock rm NAME` removes one" in host.refuses("shell", *more)
    host.runs("shell"), host.runs("other"), host.runs("shell", user=BOB)
    host.succeeds("rm", "b", uid=uid(ALICE))
    assert host.runs("shell", "--name", "c") == "c"


def test_a_group_is_looked_up_at_each_run(host, monkeypatch):
    gid = pwd.getpwnam(BOB).pw_gid
    host.offer(template(users=[f"%{grp.getgrgid(gid).gr_name}"]))
    assert f"\n%#{gid} ALL=(root) NOPASSWD: {layout.OWNER_COMMAND}\n" in owner.SUDOERS.read_text()
    assert host.runs("shell", user=BOB)
    assert "no template" in host.refuses("shell", user=ALICE)
    assert [ask("templates", uid=uid(user)) != [] for user in (BOB, ALICE)] == [True, False]
    monkeypatch.setattr("os.getgrouplist", lambda *_: [])
    assert "no template" in host.refuses("shell", user=BOB)


def test_a_user_removes_only_what_they_made(host):
    host.offer(template(), sandboxes=[{"name": "listed", "image": "debian", "owner": ALICE}])
    host.runs("shell")
    assert "you have no sandbox" in run("rm", "shell-app", uid=uid(BOB)).stderr
    assert "only root can run `airlock rm`" in run("rm", "listed", uid=uid(ALICE)).stderr
    host.succeeds("rm", "shell-app", uid=uid(ALICE))
    assert host.names() == ["listed"]


def test_a_play_finishes_a_removal_that_was_interrupted_and_leaves_a_stopped_sandbox(host):
    host.offer(template())
    gone, kept = host.runs("shell"), host.runs("shell", folder="/src/other")
    host.succeeds("stop", kept, uid=uid(ALICE))
    host.backend.delete(gone)
    assert "finish its removal, which was interrupted" in host.offer(template(), check_mode=True)[gone].lines
    assert SandboxPaths(gone).exists()
    assert host.offer(template())[gone].changed
    assert [(each["name"], each["state"]) for each in ask("list")] == [(kept, "stopped")]
    assert not any(each.changed for each in host.offer(template()).values())


def test_a_play_finishes_a_sandbox_whose_first_run_was_interrupted(host, monkeypatch):
    def interrupted(_):
        raise Failure("the power is cut")

    host.offer(template())
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "create", interrupted)
        assert host.attempt("shell").exit_code == 125
    assert [each["state"] for each in ask("list")] == ["absent"]
    assert host.offer(template())["shell-app"].changed
    assert [each["state"] for each in ask("list")] == ["open"]
    assert host.runs("shell") == "shell-app"


def test_the_callers_key_comes_before_the_templates_and_a_play_leaves_it(host):
    host.offer(claude(secrets={KEY: "shared"}))
    hers, his = host.runs("claude", key="hers\n"), host.runs("claude", user=BOB)
    assert (vault(hers).values, vault(his).values) == ({KEY: "hers"}, {KEY: "shared"})
    assert vault(hers).placeholders != vault(his).placeholders
    assert vault(hers).authority != vault(his).authority
    host.offer(claude(secrets={KEY: "rotated"}))
    host.runs("claude")
    assert (vault(hers).values, vault(his).values) == ({KEY: "hers"}, {KEY: "rotated"})
    host.runs("claude", key="her second")
    assert vault(hers).values == {KEY: "her second"}
    assert "shared" not in str(ask("templates")) and "rotated" not in str(ask("templates"))


def test_a_stopped_sandbox_is_started_and_a_quarantined_one_is_not(host):
    host.offer(template())
    host.succeeds("stop", host.runs("shell"), uid=uid(ALICE))
    assert "Starting shell-app" in host.attempt("shell").stderr
    host.succeeds("restart", "shell-app", uid=uid(ALICE))
    assert host.listed()["shell-app"]["state"] == "open"
    reasons = [each["reason"] for each in Reader(SandboxPaths("shell-app").journal).read()]
    assert [each for each in reasons if each in ("started", "stopped")][-5:] == ["started", "stopped"] * 2 + ["started"]
    host.succeeds("quarantine", "shell-app")
    assert "while it is quarantined" in host.refuses("shell")
    assert "while it is quarantined" in run("restart", "shell-app", uid=uid(ALICE)).stderr
    assert "while it is quarantined" in run("rm", "shell-app", uid=uid(ALICE)).stderr


def test_one_whose_ttl_has_ended_is_made_anew(host):
    host.offer(template(ttl="1h"))
    first = record(host.runs("shell"))
    Store(SandboxPaths("shell-app")).amend(expires=time.time() - 1)
    second = record(host.runs("shell"))
    assert second.origin.id != first.origin.id
    assert second.expires > time.time() + 3000


def test_rm_uses_a_sandbox_of_its_own_and_removes_it_whatever_the_status(host):
    host.offer(template())
    host.runs("shell")
    host.status = 2
    assert host.attempt("shell", "--rm", "--", "make").exit_code == 2
    assert host.entered[-1] == ("shell-app-tmp", ["make"], {}, {"detach": False, "outlives": False})
    assert host.names() == ["shell-app"]
    assert SandboxPaths("shell-app-tmp").journal.exists()


def test_a_run_with_rm_that_lives_is_left_alone_by_other_runs_and_plays(host):
    host.offer(template())

    def meanwhile(paths):
        host.while_entered = lambda paths: None
        assert host.runs("shell", "--rm") == "shell-app-tmp-2"
        host.offer(template())
        assert host.names() == ["shell-app-tmp"]

    host.while_entered = meanwhile
    host.runs("shell", "--rm")
    assert (len(host.entered), host.names()) == (2, [])


def test_work_that_cannot_be_kept_leaves_a_stopped_sandbox_that_later_runs_pass_by(host, monkeypatch):
    def fail(*_):
        raise Failure("the disk is full")

    host.offer(template())
    monkeypatch.setattr(private_copy, "_final_export", fail)
    result = host.attempt("shell", "--rm")
    assert (result.exit_code, "the disk is full" in result.stderr) == (125, True)
    assert host.listed()["shell-app-tmp"]["state"] == "stopped"
    monkeypatch.setattr(private_copy, "_final_export", lambda *_: None)
    assert (host.runs("shell", "--rm"), host.runs("shell")) == ("shell-app-tmp-2", "shell-app")
    assert host.names() == ["shell-app", "shell-app-tmp"]


class Killed(BaseException):
    """Once raised, every later write raises it too, so that nothing is tidied up."""


@pytest.mark.parametrize("options", [[], ["--rm"]])
def test_a_run_that_is_killed_at_any_write_leaves_nothing_that_the_next_trips_over(host, monkeypatch, options):
    host.offer(claude(max_sandboxes=1))
    write, step, is_killed = files.write, 0, True
    while is_killed:
        left = step = step + 1

        def dying(*arguments, **more):
            nonlocal left
            if (left := left - 1) <= 0:
                raise Killed
            write(*arguments, **more)

        with monkeypatch.context() as patch:
            patch.setattr(files, "write", dying)
            try:
                is_killed = host.attempt("claude", *options, key="k").exit_code
            except Killed:
                is_killed = True
        for name in host.names():
            assert host.backend.power(name) != "running" or SandboxPaths(name).watched.exists(), step
        name = host.runs("claude", *options, key="k")
        assert host.names() == ([] if options else [name]), step
        if not options:
            assert (host.listed()[name]["state"], host.reaches(name)) == ("open", ["a.example", "b.example"]), step
            host.succeeds("rm", name)
    assert 10 < step < 200


def test_entering_a_running_sandbox_loads_none_of_the_policy_code():
    code = "import sys, airlock.cli.run; print([name for name in sys.modules if '_policy.schema.policy' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_options_after_the_command_are_the_commands(host):
    host.offer(template())
    assert host.runs("shell", "-e", "A=1", "docker", "run", "--rm", "--live", "--name", "db") == "shell-app"
    assert host.entered[-1][1:3] == (["docker", "run", "--rm", "--live", "--name", "db"], {"A": "1"})
