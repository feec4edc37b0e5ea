"""What a guest sends is a stranger's. Each of these is refused, and leaves the mirror and the folder as they were."""

from dataclasses import replace

import pytest

from airlock.host.workspace.mirror import Mirror
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from tests.unit.workspace.helpers import contents

TOOLS = r"""
blob=$(echo a | git hash-object -w --stdin)
bytes() { for pair in $(echo $1 | sed 's/../& /g'); do printf "\\$(printf %o 0x$pair)"; done; }
tree() { { printf '%s %s\0' "$1" "$2"; bytes $3; } | git hash-object -w -t tree --literally --stdin; }
commit() { git commit-tree -m x $1; }
offer() { printf 'files %s\n%b\n' $1 "${2-}"; echo $1 | git pack-objects -q --revs --stdout; }
"""
BOMB = r"""
last=$(tree 100644 a $blob)
for level in 1 2 3 4 5 6 7 8 9; do last=$(seq 10 | sed "s/^/040000 tree $last\t/" | git mktree); done
"""


def test_a_guest_that_plays_by_the_rules_is_taken(host, box):
    box.answering(TOOLS + "offer $(commit $(tree 100644 a $blob))")
    assert "A a\n" in host.airlock("apply", "box").stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exit 0", "sent no work"),
        (r"printf '\033]0;{{ 6 * 7 }}\007 broken' >&2; exit 1", r"sent no work\. The guest said: [ -z]* broken$"),
        ("offer $(commit $(tree 40000 .git $(tree 100644 config $blob)))", "hasDotgit"),
        ("offer $(commit $(tree 40000 .GIT $(tree 100644 config $blob)))", "hasDotgit"),
        ("offer $(commit $(tree 40000 .. $(tree 100644 a $blob)))", "hasDotdot"),
        ("offer $(commit $(tree 100644 ../a $blob))", "fullPathname"),
        ("offer $(commit $(tree 120000 .gitmodules $blob))", "gitmodulesSymlink"),
        ("offer $(commit $(tree 160000 a $blob))", "a repository has taken the place"),
        ("offer $(commit $(tree 100644 a $blob)) | head -c -30", "index-pack failed"),
        ("offer $(tree 100644 a $blob)", "sent no commit"),
        (
            r"c=$(commit $(tree 100644 a $blob)); printf 'files %s\n\n' $c; echo $c | git pack-objects --stdout",
            "failed",
        ),
        (BOMB + "offer $(commit $last)", "would take more than the 8MiB"),
        ("head -c 9M /dev/zero > big; offer $(commit $(tree 100644 a $(git hash-object -w big)))", "would take more"),
        (r"printf 'files %s\n\nPACK\0\0\0\2\177\0\0\0' $blob; timeout 20 yes", "index-pack failed"),
        ("head -c 9M /dev/urandom > big; offer $(commit $(tree 100644 a $(git hash-object -w big)))", "sent more than"),
        ("timeout 20 yes | tr -d '\\n'", "too long"),
        (r'h=$(git rev-parse HEAD); offer $h "repository \nref $h heads/../../heads/main\n"', "no file or branch"),
        (r'h=$(git rev-parse HEAD); offer $h "repository \nref --help heads/a\n"', "no file or branch"),
        (r'h=$(git rev-parse HEAD); offer $h "repository \nref $h heads/\0302\0233\n"', "no file or branch"),
        (
            r'h=$(git rev-parse HEAD); echo files $h; echo "repository "; seq 3000 | sed "s,^,ref $h heads/,"; echo',
            "2,000",
        ),
    ],
)
def test_it_is_refused_and_nothing_stays(host, box, script, cause):
    before = contents(host.top / "state", but=""), contents(host.home, but="")
    box.answering(TOOLS + script)
    with pytest.raises(Failure, match=cause) as refusal:
        replace(box.transfer, limit=8 << 20).export(True, 60)
    assert str(refusal.value).isprintable() and "{{" not in str(refusal.value)
    assert (contents(host.top / "state", but=""), contents(host.home, but="")) == before


def test_a_guest_that_says_nothing_is_given_up_on(box, monkeypatch):
    monkeypatch.setattr("airlock.host.guest_process.GRACE_SECONDS", 0.1)
    box.answering("exec sleep 60")
    with pytest.raises(Failure, match="did not end within 1 seconds"):
        box.transfer.export(True, 1)


def test_a_guest_cannot_cut_short_the_history_that_is_here(host, box):
    box.answering(TOOLS + r'h=$(git rev-parse HEAD); offer $h "shallow $h\n"')
    box.transfer.export(True, 60)
    assert not box.mirror.shallow.exists()


def test_work_that_the_hosts_disk_has_no_room_for_is_refused_and_no_work_needs_none(host, box, monkeypatch):
    monkeypatch.setattr("airlock.host.workspace.mirror._SPARED", 1 << 60)
    box.transfer.export(True, 60)
    box.sh("head -c 2M /dev/urandom > big")
    with pytest.raises(Failure, match="the host's disk has no room"):
        box.remove()
    assert box.mirror.exists() and Mirror.kept() == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("mkdir .GIT; touch .GIT/config", "git cannot carry a name; rename it: Ignoring path .GIT/config"),
        ("echo nonsense > .git/HEAD", "is damaged"),
        ("cd ..; rm -r workspace", "is gone"),
    ],
)
def test_work_that_cannot_be_read_is_not_taken_for_no_work(box, script, cause):
    box.sh(script)
    with pytest.raises(Failure, match=cause):
        box.remove()


def test_fetch_still_gives_kept_work_when_the_living_guest_fails(host, box):
    box.sh("echo a > a")
    name = box.remove()
    host.guest().copy().answering("exit 1")
    assert "sent no work" in host.airlock("fetch", "box", status=1).stderr
    assert host.sh(f"git show airlock/{name}:a") == "a\n"


def test_a_listing_that_would_fill_the_hosts_memory_is_refused(box, monkeypatch):
    monkeypatch.setattr("airlock.host.workspace.receive._MAX_LISTING", 1 << 20)
    box.answering(TOOLS + BOMB + "offer $(commit $last)")
    with pytest.raises(Failure, match="too many files"):
        box.transfer.export(True, 60)


def test_the_mirror_does_not_grow_without_end(box):
    small = replace(box.transfer, limit=1 << 20)
    with pytest.raises(Failure, match="twice its disk's 1MiB"):
        for _ in range(4):
            box.sh("head -c 900K /dev/urandom > noise")
            small.export(False, 60)
    assert 1 << 20 < box.mirror.size() <= 2 << 20
