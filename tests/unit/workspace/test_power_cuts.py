"""Work counts as fetched only once it is on disk, and what a power cut leaves of a fetch stops no other."""

import os

from airlock.host import files

COMMIT = "echo new > new; git add new; git commit -qm new"
REF = ".git/refs/remotes/airlock/box/main"


def test_objects_are_on_disk_before_their_refs_and_those_before_the_work_counts_as_fetched(host, box, monkeypatch):
    commit, seen = box.sh(f"{COMMIT}; git rev-parse HEAD").strip(), []

    def flush(folder):
        has_commit = host.sh(f"git cat-file -t {commit} || true") == "commit\n"
        seen.append((folder, has_commit, (host.folder / REF).exists(), box.mirror.has_work()))

    monkeypatch.setattr(files, "flush_file_system", flush)
    host.airlock("fetch", "box")
    assert seen == [(host.folder / ".git", True, False, True), (host.folder / ".git", True, True, True)]
    assert not box.mirror.has_work()


def test_only_a_lock_from_before_the_boot_is_broken(host, box):
    box.sh(COMMIT)
    (lock := host.folder / f"{REF}.lock").parent.mkdir(parents=True)
    lock.touch()
    assert "main.lock" in host.airlock("fetch", "box", status=1).output
    os.utime(lock, (0, 0))
    host.airlock("fetch", "box")
    assert host.sh("git show airlock/box/main:new") == "new\n"


def test_all_of_a_new_mirror_is_on_disk_before_its_guest_gets_the_copy(host, monkeypatch):
    flushed = set()
    monkeypatch.setattr(files, "flush", flushed.add)
    (mirror := host.guest().mirror).path.parent.mkdir(parents=True)
    mirror.create("sha1")
    assert flushed >= {mirror.path / name for name in ("HEAD", "config", "refs", "objects", "")}


def test_git_in_the_copy_syncs_the_agents_commits(box):
    events = box.sh(f"export GIT_TRACE2_EVENT=$HOME/trace; {COMMIT}; cat $HOME/trace")
    assert "hardware-flush" in events
