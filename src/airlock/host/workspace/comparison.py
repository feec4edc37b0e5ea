"""What the guest's changes count from, for `diff` and `apply` alike.

That is the files as copied or last applied. But commits travel too, by `git push airlock::…` and by merging what was
fetched. Both sides have what such a commit changed, so for those files the changes count from that commit.
"""

import tempfile
from pathlib import Path

from airlock.host.workspace.changes import SUBMODULE, changes
from airlock.host.workspace.git import Git, is_checkout
from airlock.host.workspace.mirror import Comparison, Mirror, State

_MOST_COMMITS = 5000


def compare(mirror: Mirror, folder: Path) -> Comparison:
    state, base = mirror.state(), mirror.base()
    shared = _newest_shared(mirror, state, folder)
    if shared != state.shared:
        base = _brought_forward(mirror, base, state.shared, shared)
    return Comparison(base, state.files, shared)


def _newest_shared(mirror: Mirror, state: State, folder: Path) -> str:
    """Of the commits that both sides' HEAD leads to. It never goes back."""
    if not state.head or not is_checkout(folder):
        return state.shared
    since = [f"^{state.shared}"] if state.shared else []
    owners = Git.owners(folder).ask("rev-list", f"--max-count={_MOST_COMMITS}", "HEAD", *since, "--").split()
    known = mirror.git.kinds(owners)
    shared = known and mirror.git.ask("merge-base", state.head, *known)
    if not shared or (state.shared and mirror.git.ask("merge-base", shared, state.shared) != state.shared):
        return state.shared
    return shared


def _brought_forward(mirror: Mirror, base: str, old: str, new: str) -> str:
    found = changes(mirror, old or mirror.git.empty_tree(), new)
    files = (each for each in found if SUBMODULE not in (entry.mode for entry in (each.old, each.new) if entry))
    gone = f"0 {'0' * len(new)}"
    listed = "".join(f"{f'{each.new.mode} {each.new.blob}' if each.new else gone}\t{each.path}\0" for each in files)
    with tempfile.TemporaryDirectory() as scratch:
        git = mirror.git.using(GIT_INDEX_FILE=Path(scratch, "index"))
        git.run("read-tree", base)
        git.run("update-index", "-z", "--index-info", stdin=listed)
        return git.run("-c", "core.fsync=loose-object", "write-tree")
