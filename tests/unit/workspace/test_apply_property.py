"""For random trees and edits, apply gives the guest's tree merged with the owner's edits, or changes nothing.

The expected tree comes from a model that knows nothing of git: a text is a few fields, far enough apart to merge.
"""

import os
import random
import shutil

import pytest

from tests.unit.workspace.helpers import contents

SEEDS = range(int(os.environ.get("APPLY_SEEDS", "40")))
NAMES = [
    "a",
    "b",
    "A",
    "with space",
    "-rf",
    'q"uo\\te',
    "new\nline",
    "tab\t",
    "é☃",
    os.fsdecode(b"\xff\xfe"),
    "*",
    ":(x)",
]
FIELDS = 3
CONFLICT = object()


def random_path(rng, tree):
    """Often one that exists, or lies above or below one that does."""
    start = rng.choice(sorted(tree)).split("/") if tree and rng.random() < 0.6 else []
    parts = start[: rng.randint(0, len(start))]
    return "/".join(parts + rng.choices(NAMES, k=rng.randint(0 if parts else 1, 2)))


def random_entry(rng):
    kind = rng.choice(["file", "file", "program", "link"])
    if kind == "link":
        return kind, rng.choice([b"a", b"../..", b"/etc", b".git/hooks"])
    return kind, rng.choice([(0,) * FIELDS, (0,) * FIELDS, b"\0" + rng.randbytes(rng.randrange(3)), b"\0"])


def clashes(one, other):
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")


def edited(rng, tree, count):
    tree = dict(tree)
    for _ in range(count):
        path, action = rng.choice(sorted(tree) or [""]), rng.choice(["put", "delete", "chmod", "edit", "edit", "edit"])
        if action == "put" or not path:
            path = random_path(rng, tree)
            tree = {name: entry for name, entry in tree.items() if not clashes(name, path)} | {path: random_entry(rng)}
        elif action == "delete":
            del tree[path]
        elif action == "chmod" and tree[path][0] != "link":
            tree[path] = ("file" if tree[path][0] == "program" else "program", tree[path][1])
        elif isinstance(content := tree[path][1], tuple):
            field = rng.randrange(FIELDS)
            tree[path] = (tree[path][0], (*content[:field], rng.randint(1, 3), *content[field + 1 :]))
        else:
            tree[path] = (tree[path][0], content + b"x")
    return tree


def three_way(base, ours, theirs):
    return ours if theirs in (base, ours) else theirs if ours == base else CONFLICT


def merged_entry(*entries):
    if (simple := three_way(*entries)) is not CONFLICT or not all(entry and entry[0] != "link" for entry in entries):
        return simple
    kinds, bodies = zip(*entries, strict=True)
    if (body := three_way(*bodies)) is CONFLICT and all(isinstance(each, tuple) for each in bodies):
        body = CONFLICT if CONFLICT in (fields := tuple(map(three_way, *bodies))) else fields
    return CONFLICT if body is CONFLICT else (three_way(*kinds), body)


def merged(*trees):
    """None if there is a conflict."""
    result = {path: merged_entry(*(tree.get(path) for tree in trees)) for tree in trees for path in tree}
    result = {path: entry for path, entry in result.items() if entry}
    return None if CONFLICT in result.values() or any(clashes(a, b) for a in result for b in result) else result


def rendered(tree):
    def text(fields):
        return "".join(f"field {at} is {value}\ngap {at}a\ngap {at}b\ngap {at}c\n" for at, value in enumerate(fields))

    return {
        path: (kind, text(body).encode() if isinstance(body, tuple) else body) for path, (kind, body) in tree.items()
    }


def write(folder, tree):
    for entry in folder.iterdir():
        if entry.name != ".git":
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    for name, (kind, body) in rendered(tree).items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(os.fsdecode(body))
        else:
            path.write_bytes(body)
            path.chmod(0o755 if kind == "program" else 0o644)


@pytest.mark.parametrize("seed", SEEDS)
def test_apply_merges_or_changes_nothing_and_says_why(host, seed):
    rng = random.Random(seed)
    base = {}
    while len(base) < 5:
        base = edited(rng, base, 1)
    if is_checkout := seed % 4:
        write(host.folder, base)
        host.sh("git init -q; git add -A; git commit -qm first")
    write(host.folder, ours := (base := edited(rng, base, 2)))
    box, theirs = host.guest().copy(), base
    for _ in range(3):
        write(box.workspace, theirs := edited(rng, theirs, rng.randint(1, 4)))
        write(host.folder, ours := edited(rng, ours, rng.randint(0, 3)))
        if is_checkout and rng.random() < 0.5:
            box.sh("git add -A; git commit -q --allow-empty -m work")
        expected, before = merged(base, ours, theirs), contents(host.folder, but="")
        result = host.airlock("apply", "box", status=int(expected is None))
        if expected is None:
            assert result.stderr.startswith("airlock: nothing was changed, because of:\nairlock:   ")
            assert contents(host.folder, but="") == before
        else:
            assert contents(host.folder) == rendered(expected)
            base, ours = theirs, expected


def test_the_model_finds_merges_and_conflicts():
    base = {"a": ("file", (0, 0, 0))}
    assert merged(base, {"a": ("program", (1, 0, 0))}, {"a": ("file", (0, 0, 2))}) == {"a": ("program", (1, 0, 2))}
    assert merged(base, {"a": ("file", (1, 0, 0))}, {"a": ("file", (2, 0, 0))}) is None
    assert merged({}, {"a": ("link", b"b")}, {"a/b": ("file", b"\0")}) is None
