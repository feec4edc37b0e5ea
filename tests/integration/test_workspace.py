"""The private copy, as its owner uses it, with no root. The tests go through two sandboxes' lives in order."""

import json
import shlex

import pytest

from tests.lab.driver import eventually

OWNER, STRANGER = "copy-owner", "copy-stranger"
APP = f"/home/{OWNER}/src/app"
COMMON = {"image": "lab/debian", "owner": OWNER, "workspace": "~/src/app"}
ONE = {"name": "copy-one", **COMMON, "overrides": {"network": {"allow": ["files.lab.test:443"]}}}
TWO = {"name": "copy-two", **COMMON, "guard": {"canaries": {"files": ["/workspace/keys.txt"]}}}

CHECKOUT = """
git config --global user.name 'The Owner'; git config --global user.email owner@lab.test
git config --global protocol.file.allow always; git config --global init.defaultBranch main
git init -q ~/src/lib; cd ~/src/lib; echo code > lib.c; git add .; git commit -qm lib
git init -q ~/src/app; cd ~/src/app; seq 30 > main; echo .env > .gitignore; echo hunter2 > .env
git lfs track '*.bin'; echo weights > model.bin; git submodule -q add ~/src/lib lib; git add .; git commit -qm first
"""
EVERYDAY_GIT = """
git init -q --bare ~/up.git; git remote add up ~/up.git; git config pull.rebase true; git lfs install
git branch -m trunk; git push -qu up trunk; git submodule -q update --init
git rev-parse --abbrev-ref @{upstream}; git branch -m main; git status --porcelain --untracked-files=no
"""
PLANT = """
mkdir .git/c; cp .git/config .git/c; ln -s ../objects ../refs .git/c; echo c > .git/commondir
git config core.fsmonitor 'touch /tmp/copy-ran; false'
git init -q nested; git -C nested config core.fsmonitor 'touch /tmp/copy-ran; false'; echo a > nested/a
"""
CALLER = """
cat > /etc/systemd/system/caller.service <<END
[Unit]
DefaultDependencies=no
StartLimitIntervalSec=0
[Service]
ExecStart=curl -sm5 https://files.lab.test/echo?copy-boot
Restart=on-failure
[Install]
WantedBy=sysinit.target
END
systemctl -q enable caller
"""
BREAK_GIT = r"""printf '#!/bin/sh\nprintf "\\033[2Jno" >&2; exit 1' > /usr/local/bin/git; chmod +x /usr/local/bin/git"""


def as_user(lab, script, user=OWNER, check=True):
    return lab.host(f"runuser -l {user} -c {shlex.quote(f'set -e; cd {APP} 2>&- || true; {script}')}", check=check)


def play(lab, *instances, check=True, **variables):
    return lab.play({"sandbox_instances": list(instances), **variables}, check=check)


def state(lab, name):
    return next((each for each in lab.host("airlock list --json").json() if each["name"] == name), {"state": "gone"})


def fetched(lab, name, path):
    """What the file holds in each ref that has it, once the owner has fetched."""
    as_user(lab, f"airlock fetch {name}")
    refs = f"$(git for-each-ref --format='%(refname)' 'refs/remotes/airlock/{name}*/HEAD')"
    return as_user(lab, f"for ref in {refs}; do git show $ref:{path} 2>&- || true; done").stdout.split()


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    lab.host(f"for user in {OWNER} {STRANGER}; do useradd -m -s /bin/bash $user; done; apt-get install -qy git-lfs")
    try:
        as_user(lab, CHECKOUT)
        play(lab, ONE, TWO | {"state": "stopped"})
        yield
    finally:
        for name in ("copy-one", "copy-two"):
            lab.host(f"airlock rm --force {name}; airlock discard {name}", check=False)
        lab.host(f"userdel -rf {OWNER}; userdel -rf {STRANGER}")


def test_a_start_on_the_owners_terminal_shows_the_copys_progress(lab):
    screen = as_user(lab, """python3 -c "import pty; pty.spawn(['airlock', 'start', 'copy-two'])" """).stdout
    assert "Copying app: sending, 100%" in screen
    assert "a private copy of ~/src/app" in as_user(lab, "airlock status copy-two").stdout


def test_the_copy_is_whole_and_the_users_own_and_holds_no_ignored_file(lab):
    seen = lab.guest("copy-one", "pwd; cat model.bin lib/lib.c; ls -A; git status --porcelain; find . ! -user agent")
    assert seen.output.split() == [
        *("/workspace", "weights", "code"),
        *(".git", ".gitattributes", ".gitignore", ".gitmodules", "lib", "main", "model.bin"),
    ]
    assert lab.guest("copy-two", "cat keys.txt").stdout
    assert as_user(lab, "airlock diff copy-one; airlock diff copy-two").output == ""


def test_git_works_fully_on_both_sides_while_the_sandbox_runs(lab):
    assert as_user(lab, EVERYDAY_GIT).stdout.splitlines()[-1] == "up/trunk"
    assert lab.guest("copy-one", f"set -e; {EVERYDAY_GIT}").stdout.splitlines()[-1] == "up/trunk"


def test_plain_git_sends_new_commits_in_and_takes_them_out(lab):
    hook = r"""printf '#!/bin/sh\nprintf "\\033]0;title\\007hello"' > .git/hooks/post-receive; chmod +x .git/hooks/*"""
    lab.guest("copy-one", hook)
    pushed = as_user(lab, "echo a > news; git add news; git commit -qm news; git push airlock::copy-one main")
    assert "remote: ?]0;title?hello" in pushed.stderr
    lab.guest("copy-one", "cat news && git commit -q --allow-empty -m answer")
    log = as_user(lab, "git fetch -q airlock::copy-one main; git log -2 --format='%s by %an' FETCH_HEAD")
    assert log.stdout == "answer by The Owner\nnews by The Owner\n"


def test_a_new_lfs_file_goes_in_as_the_manual_says(lab):
    as_user(lab, "git merge -q FETCH_HEAD; echo sent > new.bin; git add new.bin; git commit -qm lfs")
    as_user(lab, "airlock cp .git/lfs/objects copy-one:.git/lfs; git push -q --no-verify airlock::copy-one main")
    assert lab.guest("copy-one", "cat new.bin").stdout == "sent\n"


def test_the_owner_reviews_and_merges_the_work_of_both(lab):
    lab.guest("copy-one", "sed -i s/^2$/one/ main; echo better > model.bin; git commit -qam one")
    lab.guest("copy-two", "sed -i s/^29$/two/ main; echo 'echo hi' > .envrc")
    lab.host("airlock fetch copy-one")  # root has only the owner's rights there, and leaves no file of its own
    as_user(lab, "airlock fetch copy-one; git merge -q airlock/copy-one; sed -i s/^15$/mine/ main")
    shown = as_user(lab, "airlock diff copy-two")
    assert "+two\n" in shown.stdout and "  .envrc\n" in shown.stderr
    merged = as_user(lab, "airlock apply copy-two >&2; grep '[a-z]' main; cat model.bin; find . ! -user $USER")
    assert merged.stdout.split() == ["one", "mine", "two", "better"]


def test_nobody_else_gets_the_work(lab):
    commands = [f"airlock {verb} copy-one" for verb in ("diff", "apply", "fetch")]
    attempts = dict.fromkeys([*commands, "git ls-remote airlock::copy-one"], "you have no private copy")
    [stored] = lab.host("ls -d /var/lib/airlock/workspaces/*/copy-one").stdout.split()
    attempts |= {"airlock refresh copy-one": "no template lists you", f"ls {stored}": "Permission denied"}
    for attempt, error in attempts.items():
        refused = as_user(lab, attempt, STRANGER, check=False)
        assert not refused.ok and error in refused.stderr, refused
    assert "refs/heads/main" in as_user(lab, "git ls-remote airlock::copy-one").stdout


def test_nothing_that_the_guest_does_changes_the_folder_or_runs_on_the_host(lab):
    listing = "find . -printf '%p %s %C@\\n' | sort"
    before = as_user(lab, listing).stdout
    lab.guest("copy-two", f"set -e; {PLANT} git status; test -e /tmp/copy-ran")
    lab.guest(
        "copy-two", "git -c 'safe.directory=*' worktree prune; rm main; install -m 600 /dev/null roots", root=True
    )
    assert "roots" in as_user(lab, "airlock diff copy-two --stat").stdout
    assert as_user(lab, listing).stdout == before
    lab.guest("copy-two", "git checkout -q main; sed -i s/^29$/two/ main")
    as_user(lab, "airlock apply copy-two; airlock fetch copy-two; git status; cd nested; git status; cat a")
    lab.host("test ! -e /tmp/copy-ran")


def test_a_stopped_guest_is_read_with_no_network_and_stays_stopped(lab):
    def calls():
        return lab.world("grep -ac copy-boot /var/log/lab/nginx.log", check=False).stdout

    lab.guest("copy-one", f"{CALLER} echo late > /workspace/late", root=True)
    as_user(lab, "airlock stop copy-one")
    before = calls()
    assert fetched(lab, "copy-one", "late") == ["late"]
    assert (state(lab, "copy-one")["state"], calls()) == ("stopped", before)
    as_user(lab, "airlock start copy-one")
    eventually(lambda: calls() != before)


def test_a_restore_keeps_the_work_that_it_undoes(lab):
    as_user(lab, "airlock snapshot create copy-one early")
    lab.guest("copy-one", "echo undone > undone")
    assert "Its work is kept as copy-one." in as_user(lab, "airlock snapshot restore copy-one early").stderr
    assert lab.guest("copy-one", "cat late; ls undone ../workspace.*", check=False).stdout == "late\n"
    assert fetched(lab, "copy-one", "undone") == ["undone"]


def test_a_full_disk_or_a_quarantine_stops_a_removal_and_loses_nothing(lab):
    folder = f"/var/lib/airlock/workspaces/$(id -u {OWNER})"
    lab.guest("copy-one", "head -c 500K /dev/urandom | base64 > large")
    lab.host(f"""set -e; cd {folder}; mount -t tmpfs -o size=8M full {folder}; cp -a . {folder}
        head -c 9M /dev/zero > {folder}/filler || true""")
    try:
        refused = lab.host("airlock rm copy-one", check=False)
    finally:
        lab.host(f"umount {folder}")
    assert "nothing was deleted" in refused.stderr and "No space left" in refused.stderr
    lab.host("airlock quarantine copy-one")
    try:
        for verb in ("fetch copy-one", "rm copy-one", "snapshot restore copy-one early"):
            assert "while it is quarantined" in lab.host(f"airlock {verb}", check=False).stderr
    finally:
        lab.host("airlock release copy-one")
    lab.guest("copy-one", "test -s large")


def test_a_hostile_guest_is_not_removed_unless_by_force_and_its_ttl_stops_it(lab):
    lab.guest("copy-two", "echo seen > seen")
    as_user(lab, "airlock diff copy-two")
    lab.guest("copy-two", BREAK_GIT, root=True)
    refused = lab.host("airlock rm copy-two", check=False)
    assert "--force" in refused.stderr and "\033" not in refused.stderr
    assert state(lab, "copy-two")["state"] == "open"
    play(lab, ONE, TWO | {"ttl": "5s"})
    eventually(lambda: "its ttl ended" in state(lab, "copy-two")["cause"], 120)
    play(lab, ONE, TWO | {"ttl": "5s"})
    assert state(lab, "copy-two")["state"] == "stopped"
    assert "could not be kept" in lab.host("airlock rm --force copy-two").stderr
    assert "+seen\n" in as_user(lab, "airlock diff copy-two").stdout


def test_a_rebuild_keeps_the_work_up_to_the_last_write_and_makes_a_new_copy(lab):
    count = "n=0; while sleep 0.05; do n=$((n + 1)); echo $n > /tmp/n; mv /tmp/n /workspace/count; echo $n; done"
    with lab.background("host", "airlock", "exec", "--root", "copy-one", "--", "sh", "-c", count) as writer:
        writer.stdout.readline()
        rebuilt = play(lab, ONE | {"image": "local:lab/debian"}, sandbox_recreate=["copy-one"])
        last = int(writer.stdout.read().split()[-1])
    assert rebuilt.recap["changed"]
    assert int(fetched(lab, "copy-one", "count")[0]) >= last
    assert lab.guest("copy-one", "cat .envrc; ls count", check=False).stdout == "echo hi\n"


def test_another_folder_gets_a_new_copy_and_a_ttl_keeps_the_work_in_that(lab):
    lab.guest("copy-one", "echo second > second; echo home > ~/home")
    moved = ONE | {"image": "local:lab/debian", "workspace": "~/src/lib"}
    play(lab, moved)
    assert lab.guest("copy-one", "cat lib.c ~/home; echo last > last").stdout == "code\nhome\n"
    play(lab, moved | {"ttl": "1s"}, check=False)
    eventually(lambda: state(lab, "copy-one")["state"] == "gone", 120)
    play(lab)  # after which the owner has no sandbox, and so no way to root
    assert fetched(lab, "copy-one", "second") == ["second"]
    assert as_user(lab, "git -C ../lib show airlock/copy-one:last").stdout == "last\n"
    reasons = [json.loads(line).get("reason") for line in lab.host("airlock logs copy-one --json").stdout.splitlines()]
    assert reasons[-2:] == ["work_kept", "expired"]


def test_a_folder_that_is_mistyped_denied_or_too_large_is_refused_before_anything_is_made(lab):
    as_user(lab, "mkdir ~/.ssh ~/large; truncate -s 21G ~/large/file; git worktree add -q ~/src/tree")
    narrow = {"overrides": {"mountPolicy": {"allowedRoots": ["~/src/tree"]}}}
    cases = {
        "does not exist; correct the path": {"workspace": "~/src/ap", "profiles": ["default"]},
        "is denied": {"workspace": "~/.ssh"},
        "the sandbox's disk has 20GiB": {"workspace": "~/large"},
        f"its history lies in {APP}/.git": {"workspace": "~/src/tree", **narrow},
    }
    bad = [COMMON | keys | {"name": f"copy-bad{number}"} for number, keys in enumerate(cases.values())]
    report = " ".join(play(lab, *bad, check=False).output.split()).replace("''", "'")
    assert [cause for cause in cases if cause not in report] == []
    assert "copy-bad" not in lab.host("airlock list; incus --project airlock list").stdout
    as_user(lab, "test ! -e ~/src/ap")
