"""`airlock run`, by users who are not root, on real containers."""

import json
import secrets
import shlex

import pytest

from tests.integration.leaks import Search
from tests.lab import software
from tests.lab.driver import eventually
from tests.lab.refusals import NOT_RESOLVED, is_refused
from tests.lab.terminal import CTRL_Z, Terminal

ANN, BOB = USERS = ("run-ann", "run-bob")
KEY = f"lab-{secrets.token_hex(16)}"
BUDGET = 3000
SHELL = {
    "name": "shell",
    "image": "lab/debian",
    "users": [ANN, "%run-developers"],
    "max_sandboxes": 12,
    "overrides": {"network": {"allow": ["files.lab.test:443"]}},
}
CLAUDE = {"name": "claude", "image": "lab/debian", "users": [ANN], "agent": "claude"}
CLAUDE["overrides"] = {"packages": software.AGENT_PACKAGES}
CODER = CLAUDE | {"name": "coder", "home_files": ["~/.claude/settings.json"]}  # a real turn costs more than BUDGET
CLAUDE["guard"] = {"budget": {"tokens": BUDGET}}
ALLOWED, DENIED = (f"curl -fsS -o /dev/null https://{name}.lab.test/1k" for name in ("files", "decoy"))

PROJECT = """
git init --quiet --initial-branch=main {0} && cd {0} && echo "$USER {0}" > who &&
git add . && git -c user.name=user -c user.email=user@lab.test commit --quiet --message=first
"""
# Each folder twice, so that runs race both for names and for one sandbox.
AT_ONCE = """
for user in run-ann run-bob; do for run in 0 1 2 3 4 5 6 7 8 9; do
  runuser -l $user -c "cd many$((run / 2)) && airlock run shell -- sh -c 'cat who && {0} && hostname'" \
    > /tmp/$user.$run 2>/tmp/$user.$run.errors || echo "status $?: $(cat /tmp/$user.$run.errors)" >> /tmp/$user.$run &
done; done
wait
for file in /tmp/run-*.[0-9]; do paste --serial --delimiters=' ' $file; done
"""
# Kills root's own process, which a user cannot do, as soon as the path exists.
KILL_AT = """
cd /home/run-ann/killed
SUDO_UID=$(id -u run-ann) SUDO_USER=run-ann /opt/airlock/as-owner run shell {options} -- sleep 30 >/dev/null 2>&1 &
for _ in $(seq 6000); do [ -e {path} ] && break; sleep 0.01; done
kill -KILL $! && [ -e {path} ]
"""


@pytest.fixture(scope="module", autouse=True)
def templates(lab):
    lab.host(
        "groupadd --force run-developers; id run-ann || useradd -m run-ann;"
        " id run-bob || useradd -m -G run-developers run-bob"
    )
    lab.world("cat >> /etc/lab/model.keys", stdin=f"{KEY}\n")
    lab.play({"sandbox_instances": [], "sandbox_templates": [SHELL, CLAUDE, CODER]})
    yield
    lab.world("sed -i -f - /etc/lab/model.keys", stdin=f"/{KEY}/d")
    lab.host("userdel -rf run-ann; userdel -rf run-bob; groupdel run-developers")


@pytest.fixture(autouse=True)
def removal(lab):
    """Each instance goes first, or `airlock rm` would boot it once more to keep its work."""
    yield
    names = [each["name"] for each in lab.host("airlock list --json").json() if each["owner"] in USERS]
    for name in names:
        lab.host(f"incus --project airlock delete --force {name} && airlock rm {name}")


def does(lab, user, script, check=True, stdin=""):
    return lab.host(f"runuser -l {user} -c {shlex.quote(script)}", check=check, stdin=stdin)


def project(lab, user, *folders):
    does(lab, user, "\n".join(f"({PROJECT.format(folder)})" for folder in folders))


def listed(lab, user):
    return {each["name"]: each["state"] for each in does(lab, user, "airlock list --json").json()}


def test_a_job_with_no_terminal_gets_its_status_and_leaves_only_a_journal_and_its_work(lab):
    project(lab, ANN, "job")
    assert does(lab, ANN, "cd job && airlock run shell --rm -- cat", stdin="piped").stdout == "piped"
    assert does(lab, ANN, "airlock kept --json").json() == []
    with lab.watch() as seen:
        work = f'{ALLOWED} && echo "$NOTE" > result && {DENIED}'
        job = does(lab, ANN, f"cd job && airlock run shell --rm -e NOTE='a b' -- sh -c '{work}'", check=False)
    assert is_refused(job, NOT_RESOLVED) and job.stdout == "" and seen.decoy == []
    assert "`airlock fetch shell-job-tmp` gets it" in job.stderr
    assert does(
        lab, ANN, "cd job && airlock fetch shell-job-tmp >&2 && git show airlock/shell-job-tmp:result"
    ).stdout == ("a b\n")
    left = lab.host(
        "find /var/lib/airlock /var/lib/private /var/log/airlock /run/airlock* /run/netns /run/systemd/system"
        " -name '*shell-job-tmp*' ! -name '.*.lock' ! -name '.*.stopped' -prune;"
        " incus --project airlock list --format csv shell-job"
    )
    [kept] = does(lab, ANN, "airlock kept --json").json()
    assert sorted(left.stdout.split()) == [
        *(f"/var/lib/airlock/{folder}/shell-job-tmp" for folder in ("anchors", "claims")),
        f"/var/lib/airlock/workspaces/{lab.host(f'id -u {ANN}').stdout.strip()}/{kept['name']}",
        "/var/log/airlock/shell-job-tmp",
    ]


def test_a_missing_key_or_a_wrong_folder_is_told_before_anything_is_made(lab):
    project(lab, ANN, "told")
    does(lab, ANN, "mkdir -p .ssh/keys && chmod 700 . && ln -sfn .ssh/keys innocent")
    for user, script, says in (
        (ANN, "cd told && airlock run claude", "export ANTHROPIC_API_KEY"),
        (ANN, "airlock run shell", "is the owner's home"),
        (ANN, "cd innocent && airlock run shell", "is denied, by /home/run-ann/.ssh"),
        (ANN, "cd /etc && airlock run shell --live", "contains /etc/airlock"),
        (ANN, "cd /usr/share/doc && airlock run shell --live", "cannot write to /usr/share/doc"),
        (ANN, "mkdir gone && cd gone && rmdir ../gone && airlock run shell", "has been deleted"),
        (BOB, "airlock run claude", "choose from shell"),
    ):
        refused = does(lab, user, script, check=False)
        assert (refused.status, says in refused.stderr) == (125, True), refused.output
    # Root could read the folder in which the run starts, and the user cannot.
    stranger = lab.host("cd /home/run-ann/told && runuser -u run-bob -- airlock run shell -- cat who", check=False)
    assert (stranger.status, stranger.stdout, "Permission denied" in stranger.stderr) == (125, "", True)
    assert listed(lab, ANN) == listed(lab, BOB) == {}


def test_the_callers_key_stays_on_the_host_and_removing_refills_no_budget(lab):
    project(lab, ANN, "keyed")
    body = json.dumps({"max_tokens": BUDGET // 2, "messages": [{"role": "user", "content": "SAY[hello]"}]})
    ask = f'curl -sS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d {shlex.quote(body)}'

    def run(script):
        command = "read -r ANTHROPIC_API_KEY && export ANTHROPIC_API_KEY && cd keyed && airlock run claude -- sh -c"
        return does(lab, ANN, f"{command} {shlex.quote(script)}", stdin=f"{KEY}\n").stdout

    search = Search(lab, "claude-keyed", KEY)
    with search.watching_processes():
        assert "hello" in run(ask)
    search.at_rest()
    assert search.found == set()
    assert run("printenv ANTHROPIC_API_KEY").startswith("airlock-placeholder-")
    answers = run(f"for _ in $(seq 200); do {ask} | grep budget && break; done")
    assert "budget" in answers
    does(lab, ANN, "airlock rm claude-keyed")
    assert "budget" in run(ask)
    assert "hello" in run(ask.replace(str(BUDGET // 2), "50"))


def test_live_mounts_the_folder_but_for_its_git(lab):
    project(lab, BOB, "shared")
    wrote = does(
        lab, BOB, "cd shared && airlock run shell --live -- sh -c 'echo new > file; touch .git/x'", check=False
    )
    assert (wrote.status, "Read-only file system" in wrote.stderr) == (1, True)
    assert does(lab, BOB, "cat shared/file; stat --format=%U shared/file").stdout == f"new\n{BOB}\n"


def test_twenty_runs_at_once_by_two_users_all_work(lab):
    folders = [f"many{number}" for number in range(5)]
    for user in USERS:
        project(lab, user, *folders)
    lines = [line.split() for line in lab.host(AT_ONCE.format(ALLOWED)).stdout.splitlines()]
    assert [line[:2] for line in lines] == [[user, folder] for user in USERS for folder in folders for _ in "ab"], lines
    for user in USERS:
        assert listed(lab, user) == {name: "open" for owner, _, name in lines if owner == user}
    assert len({name for *_, name in lines}) == 10
    unique = "for name in $(ls /var/lib/airlock/sandboxes); do airlock exec $name -- sh -c '{}'; done | sort -u | wc -l"
    for own in ("cat /etc/machine-id", "cat /usr/local/share/ca-certificates/airlock-managed-1.crt | md5sum"):
        assert lab.host(unique.format(own)).stdout == "10\n"


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ("", "/var/lib/airlock/sandboxes/shell-killed/sandbox.json"),
        ("", "/var/lib/incus/containers/airlock_shell-killed"),
        ("", "/run/airlock/shell-killed/watched"),
        ("", "/var/lib/airlock/sandboxes/shell-killed/entry.json"),
        ("--rm", "/run/airlock/shell-killed-tmp/ready"),
    ],
)
def test_a_killed_run_leaves_nothing_unguarded_and_the_next_one_works(lab, options, path):
    does(lab, ANN, f"[ -d killed ] || ({PROJECT.format('killed')})")
    with lab.watch() as seen:
        lab.host(KILL_AT.format(options=options, path=path))
        running = lab.host("incus --project airlock list --format csv --columns n shell-killed status=running").stdout
        for name in running.split():
            lab.host(f"test -e /run/airlock/{name}/watched")
            assert not lab.host(f"incus --project airlock exec {name} -- {DENIED} --max-time 5", check=False).ok
        again = does(lab, ANN, f"cd killed && airlock run shell {options} -- sh -c 'cat who && {ALLOWED}'")
    assert (again.stdout, seen.decoy) == ("run-ann killed\n", [])
    assert listed(lab, ANN) == ({} if options else {"shell-killed": "open"})


def test_a_job_that_is_cancelled_is_removed(lab):
    project(lab, BOB, "cancelled")
    does(
        lab,
        BOB,
        """cd cancelled; airlock run shell --rm -- sh -c 'echo begun; sleep 300' > ../output 2>&1 &
        for _ in $(seq 600); do grep -q begun ../output && break; sleep 0.1; done
        kill -KILL $!; grep begun ../output""",
    )
    eventually(lambda: listed(lab, BOB) == {})


def test_claude_code_takes_a_turn_outlives_its_terminal_and_its_work_is_fetched(lab):
    project(lab, ANN, "turn")
    manual = {"permissions": {"allow": ["Bash"], "disableAutoMode": "disable"}}  # in auto mode the provider decides
    does(lab, ANN, "mkdir .claude && cat > .claude/settings.json", stdin=json.dumps(manual))
    with Terminal(lab, ANN, ANTHROPIC_API_KEY=KEY) as terminal:
        terminal.enter("cd turn && airlock run coder")
        terminal.expect("mode on")
        terminal.type("\x1b[200~RUN[echo $((6 * 7)) | tee answer]\x1b[201~")
        terminal.expect("tee answer]")
        terminal.enter("")
        terminal.expect("The tool said: 42")

    with Terminal(lab, ANN) as terminal:
        terminal.enter("airlock attach coder-turn")
        terminal.expect("The tool said: 42")
        terminal.type(CTRL_Z)
        terminal.expect("Claude Code is suspended")
        assert terminal.status() == 148
        terminal.enter("fg")
        terminal.expect("The tool said: 42")
        terminal.type("/exit")
        terminal.expect("Exit the")
        terminal.enter("")
        terminal.expect("Changed in coder-turn: answer | 1 +")
        terminal.expect("airlock fetch coder-turn")
        assert terminal.status() == 0
    assert "nothing has been reviewed" in does(lab, ANN, "airlock apply --reviewed coder-turn", check=False).stderr
    assert (
        does(lab, ANN, "cd turn && airlock fetch coder-turn >&2 && git show airlock/coder-turn:answer").stdout == "42\n"
    )


def test_closing_the_terminal_of_a_temporary_run_removes_its_sandbox_and_keeps_its_work(lab):
    project(lab, ANN, "closed")
    with Terminal(lab, ANN) as terminal:
        terminal.enter("cd closed && airlock run shell --rm")
        terminal.expect("agent@")
        terminal.enter("echo $((6 * 7)) | tee kept")
        terminal.expect("42")
    eventually(lambda: listed(lab, ANN) == {})
    assert "+42" in does(lab, ANN, "airlock diff shell-closed-tmp && airlock discard shell-closed-tmp").stdout
