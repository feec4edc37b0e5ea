"""`airlock` in the guest: the real script against the real Guard, with bash and with BusyBox alone."""

import shutil
import subprocess

import pytest

from airlock.host.guest import instructions
from airlock.library.policy import AllowRule, Grant
from airlock.protocol import control

GRANT = Grant("1", (AllowRule("docs.test", (443,)),), "root")


@pytest.fixture(params=["bash", "busybox"])
def airlock(request, guard, tmp_path):
    guard.start(fresh=True)
    guard.configure(allow=["files.test:80"])
    script, shell, env = tmp_path / "airlock", "/bin/sh", {}
    script.write_text(instructions.command(guard.revision)[0][-1])
    if request.param == "busybox":
        subprocess.run([shutil.which("busybox"), "--install", "-s", tmp_path], check=True)
        shell, env = tmp_path / "sh", {"PATH": str(tmp_path)}
    return lambda *words: guard.run(shell, script, *words, env=env)


def test_a_denial_is_explained_asked_for_and_then_shown_as_allowed(guard, world, airlock):
    site = world.site("files.test")
    assert airlock("denials").stdout == "Nothing has been refused lately.\n"
    assert guard.run("curl", "-fsS", "http://files.test/").returncode == 0 and len(site.seen) == 1
    for _ in range(2):
        assert "Could not resolve" in guard.run("curl", "-sS", "https://docs.test./").stderr
    assert airlock("denials").stdout == (
        "Refused: docs.test\n"
        "    No rule allows this host. (host_not_allowed)\n"
        '    To ask for it: airlock ask docs.test:443 --reason "WHY"\n'
    )
    reason = 'it\'s "the" $reference `for` 100%\\n\nof the caf\u00e9'
    asked = airlock("ask", "docs.test:443", "https://Wiki.test/", "--reason", reason)
    assert asked.returncode == 0 and asked.stdout.startswith("Asked for docs.test:443, wiki.test:443.")
    guard.event(kind="proposal", entries=("docs.test:443", "wiki.test:443"), detail=reason)
    assert airlock("status").stdout == "Allowed:\n    files.test:80\n"

    guard.configure(allow=["files.test:80"], grants=[GRANT], network={"dns": {"disabled": True}})
    assert airlock("status").stdout == "Allowed:\n    files.test:80\nGranted by a person:\n    docs.test:443\n"
    assert "Refused: docs.test\n" in (shown := airlock().stdout) and "It is allowed now." in shown


def test_a_mistake_gets_the_cure_and_a_cut_sandbox_is_told_so(guard, airlock):
    for words, cure in (
        (["ask", "docs.test"], "say why you need it"),
        (["ask", "docs.test/guide", "--reason=to read"], "a rule covers a whole host"),
        (["ask", *(f"h{number}.test" for number in range(9)), "--reason", "all"], "at most 8 hosts"),
        (["approve"], "airlock denials"),
    ):
        done = airlock(*words)
        assert (done.returncode, done.stdout) == (1, "") and cure in done.stderr
    assert airlock("ask", "--help").returncode == 0
    assert not guard.found(kind="proposal")
    guard.beating = False
    guard.command(control.Cut())
    done = airlock("status")
    assert done.returncode == 1 and "cut off" in done.stderr


def test_text_in_a_denial_stays_text_and_a_canary_is_not_given_away(guard):
    guard.start(fresh=True)
    guard.configure({"canaries": {"hostnames": ["trap.test"]}}, allow=["files.test:80"])
    guard.run("curl", "-s", "-x", "http://198.18.0.1:3128", "-H", "Host: \x1b[31m\u202e", "http://files.test/")
    guard.fetch("http://files.test:81/wanted")
    guard.run("curl", "-s", "http://trap.test./")
    guard.event(kind="canary")
    guard.command(control.Cut())
    guard.command(control.Beat())
    shown = guard.fetch("http://guard.internal/command", "POST", b"denials\0").body.decode()
    assert "Refused: GET files.test:81/wanted" in shown and "airlock ask files.test:81" in shown
    assert all(line.isprintable() for line in shown.split("\n")) and "canary" not in shown and "trap" not in shown
