"""`airlock cp`, with a stand-in for `airlock exec` that runs the guest's script in a folder of this machine."""

import errno
import io
import os
import shlex
import signal
import stat
import struct
import subprocess
import sys
import tarfile
import tempfile
import tracemalloc
from contextlib import chdir, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from airlock.cli.copy import cp
from airlock.copy import archive, inward
from airlock.host import layout

NOBODY = 65534
LONG = "n" * 200

SOURCES = f"""
mkdir -p src/util src/empty; echo new >a.txt; echo top >src/index.js; echo deep >src/util/index.js
echo hidden >src/.hidden; echo dots >src/..dots; ln -s index.js src/link; ln -s /nowhere src/dangling
chmod 755 src/index.js; ln -s src door; LONG={LONG}
"""
TARGETS = "mkdir dir; echo old >old.txt; echo mine >index.js"

# The arguments, then what else the source's side and the target's side hold.
AS_CP = [
    *((f"a.txt {target}", "", "") for target in (".", "new", "old.txt", "dir", "dir//", "dir/..", "$PWD/new")),
    *((f"a.txt {target}", "", "") for target in ("results/", "results/.", "no/new", "old.txt/", "old.txt/new")),
    *((f"src {target}", "", "") for target in (".", "new", "new/", "new/.", "no/new", "old.txt", "old.txt/")),
    *((f"{source} {target}", "", "") for source in ("src/.", "src/", "src/util/..", ".") for target in (".", "new")),
    *((f"{source} dir", "", "") for source in ("src/.//", "$PWD/src", "a.txt/", "a.txt/.", "missing", "no/a.txt")),
    (".. dir", "mkdir -p inner; cd inner", ""),
    ("a.txt ..", "", "cd dir"),
    ("a.txt src dir", "", ""),
    ("a.txt missing src/. dir", "", ""),
    ("a.txt src new", "", ""),
    ("a.txt src old.txt", "", ""),
    ("a.txt .", "", "mkdir a.txt"),
    ("src .", "", "echo old >src"),
    ("src .", "", "mkdir -p src/index.js src/link; echo old >src/util; echo kept >src/other"),
    ("src .", "", "mkdir src; echo old >src/link; ln -s ../dir src/dangling; ln -s ../dir src/util"),
    ("-r -t", "echo dash >./-r", ""),
    ("-/ -", "mkdir ./-; echo dash >./-/-", ""),
    ("'two\nlines\n' 'end\n'", "mkdir 'two\nlines\n'; echo x >'two\nlines\n/\n'", "mkdir 'end\n'"),
    ("'a\\tb *' .", "echo x >'a\\tb *'", "echo old >'a\\tb *'"),
    ("src .", "echo x >src/$(printf '\\377'); mkdir src/$LONG; ln -s $LONG/$LONG src/$LONG/$LONG", ""),
    ("src .", "ln src/index.js src/twin; : >src/nothing; seq 99999 >src/big", ""),
    ("src .", "chmod 700 src; chmod 777 src/util src/index.js; chmod 400 src/.hidden", ""),
    ("src .", "ln -s /nowhere src/util/far; chmod 555 src src/util", ""),
    ("src .", "chmod 555 src src/util", "mkdir -m 750 src"),
    ("src/. dir", "chmod 700 src", ""),
    ("src dir", "", "mkdir dir/src; chmod 555 dir"),
    ("a.txt dir", "", "chmod 555 dir"),
    ("a.txt .", "chmod 6755 a.txt", ""),
    ("a.txt old.txt", "chmod 755 a.txt", "chmod 606 old.txt"),
    ("a.txt old.txt", "", "chmod 4755 old.txt"),
    ("src/. .", "", "chmod 444 index.js"),
    ("a.txt old.txt", "chmod 0 a.txt", ""),
]
# Links that the command line names are refused on the host, and only a failed read on the host is known in time.
AS_CP_ONE_WAY = [
    ("out", "door .", "", ""),
    ("out", "door/ .", "", ""),
    ("out", "door/../a.txt .", "", ""),
    ("in", "src door", "", "ln -s dir door"),
    ("in", "a.txt door", "", "ln -s old.txt door"),
    ("in", "a.txt door", "", "ln -s nowhere door"),
    ("in", "src .", "chmod 0 src/index.js", ""),
]


@contextmanager
def ordinary_user(umask=0o022):
    """Modes do not bind root."""
    user, group, umask = os.getresuid(), os.getresgid(), os.umask(umask)
    if user[0] == 0:
        os.setresgid(NOBODY, NOBODY, 0)
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(*user)
        os.setresgid(*group)
        os.umask(umask)


class Bench:
    """Folders for the two sides, and the stand-in. Programs in `tools` come first on the guest's PATH."""

    def __init__(self, root):
        self.root, self.command, self.tools = root, root / "airlock", root / "tools"
        self.tools.mkdir()

    def build(self, name, *scripts):
        """The folder in which the scripts end."""
        (self.root / name).mkdir(parents=True)
        script = "\n".join(["umask 022", *scripts, "pwd"])
        return Path(subprocess.check_output(["sh", "-ec", script], cwd=self.root / name, text=True).strip())

    def stand_in(self, script):
        self.command.write_text(f"#!/bin/sh\n{script}\n")
        self.command.chmod(0o755)

    def guest(self, folder, before=""):
        enter = f'if [ "$3" = --cwd=/ ]; then cd /; shift; else cd {folder} || exit 125; fi'
        self.stand_in(f'{enter}; umask 022; PATH={self.tools}:$PATH; shift 4; {before} sh "$@"')

    def guest_sends(self, data, then=""):
        (self.root / "sent").write_bytes(data)
        self.stand_in(f"cat {self.root}/sent; {then}")

    def copy(self, way, source_side, target_side, *arguments, before=""):
        *sources, target = arguments
        if way == "out":
            self.guest(source_side, before)
            return airlock_cp(target_side, *(f"box:{source}" for source in sources), target)
        self.guest(target_side, before)
        return airlock_cp(source_side, *sources, f"box:{target}")


@pytest.fixture
def bench(monkeypatch):
    with chdir("/"), ordinary_user(), tempfile.TemporaryDirectory() as root:  # the checkout may be closed to that user
        monkeypatch.setattr(layout, "COMMAND", f"{root}/airlock")
        yield Bench(Path(root))


@pytest.fixture
def sides(bench):
    return bench.build("from", SOURCES), bench.build("to", TARGETS)


both_ways = pytest.mark.parametrize("way", ["in", "out"])


def airlock_cp(folder, *arguments):
    with chdir(folder):
        return CliRunner().invoke(cp, ["--", *arguments], catch_exceptions=False)


def tree(folder):
    def describe(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return stat.filemode(status.st_mode), content, content and status.st_nlink

    return {str(path.relative_to(folder)): describe(path) for path in (folder, *folder.rglob("*"))}


def compare(bench, way, line, in_source, in_target):
    source_side = bench.build("from/side", SOURCES, in_source)
    theirs, ours = (bench.build(name, TARGETS, in_target) for name in ("theirs", "ours"))
    *sources, target = shlex.split(line)
    sources = [source.replace("$PWD", str(source_side)) for source in sources]
    command = ["cp", "-r", "--", *(os.path.join(source_side, source) for source in sources)]  # noqa: PTH118
    real = subprocess.run([*command, target.replace("$PWD", str(theirs))], cwd=theirs, capture_output=True)
    done = bench.copy(way, source_side, ours, *sources, target.replace("$PWD", str(ours)))
    assert tree(bench.root / "ours") == tree(bench.root / "theirs"), done.output
    assert (done.exit_code, bool(done.output)) == (real.returncode, bool(real.stderr)), done.output


@pytest.mark.parametrize("case", [*((way, *case) for case in AS_CP for way in ("in", "out")), *AS_CP_ONE_WAY], ids=repr)
def test_it_does_what_cp_does(bench, case):
    compare(bench, *case)


@both_ways
@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_the_callers_umask_counts(bench, way, umask):
    os.umask(umask)
    compare(bench, way, "src .", "chmod 777 src/util src/index.js", "")


def test_an_empty_path_is_the_guests_own_folder_and_an_error_on_the_host(bench, sides):
    assert bench.copy("out", *sides, "", "all").exit_code == 0
    assert tree(sides[1] / "all") == tree(sides[0])
    assert bench.copy("in", *sides, "a.txt", "").exit_code == 0
    assert (sides[1] / "a.txt").read_text() == "new\n"
    for wrong in (["box:a.txt", ""], ["", "box:"], ["a", "b"], ["box:a", "box:b"], ["box:a", "b", "."]):
        assert airlock_cp(sides[1], *wrong).exit_code == 2


def test_the_guests_root_folder_merges_into_the_target(bench, sides):
    bench.guest_sends(packed(member("./", tarfile.DIRTYPE), member("./etc")))
    assert airlock_cp(sides[1], "box:/", "dir").exit_code == 0
    assert (sides[1] / "dir/etc").read_text() == "guest"


@both_ways
def test_a_folder_that_both_sides_share_survives_a_copy_onto_itself(bench, sides, way):
    (sides[0] / "a.txt").write_bytes(bytes(1 << 20))
    before = tree(sides[0])
    assert bench.copy(way, sides[0], sides[0], ".", ".").exit_code == 0
    assert tree(sides[0]) == before


@both_ways
@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFSOCK])
def test_a_special_file_is_left_out_with_a_message_and_replaces_nothing(bench, sides, way, kind):
    os.mknod(sides[0] / "src/old.txt", kind | 0o600)
    for source in ("src/old.txt", "src/."):
        done = bench.copy(way, *sides, source, ".")
        assert done.exit_code == 1 and "old.txt" in done.output and "cannot be copied" in done.output
        assert (sides[1] / "old.txt").read_text() == "old\n"
    assert (sides[1] / "index.js").read_text() == "top\n"


@both_ways
def test_a_special_file_in_the_target_stays(bench, sides, way):
    os.mkfifo(sides[1] / "a.txt")
    assert "cannot replace" in bench.copy(way, *sides, "a.txt", ".").output
    assert (sides[1] / "a.txt").is_fifo()


@both_ways
def test_no_special_mode_crosses(bench, sides, way):
    (sides[0] / "src").chmod(0o7755)
    assert bench.copy(way, *sides, "src", ".").exit_code == 0
    assert stat.S_IMODE((sides[1] / "src").stat().st_mode) == 0o755


def test_a_folders_contents_do_not_merge_into_the_owners_git_folder(bench):
    theirs = bench.build("from", "mkdir -p src/.git; echo theirs | tee src/.git/config >src/file")
    ours = bench.build("to", "mkdir .git; echo mine >.git/config")
    done = bench.copy("out", theirs, ours, "src/.", ".")
    assert done.exit_code == 1 and "use airlock fetch" in done.output
    assert [(ours / name).read_text() for name in (".git/config", "file")] == ["mine\n", "theirs\n"]
    assert bench.copy("out", theirs, ours, "src", "new").exit_code == 0
    assert (ours / "new/.git/config").read_text() == "theirs\n"


def test_a_replaced_file_keeps_its_acl(bench, sides):
    owner, one_user, group, mask, others = (1, 6, -1), (2, 6, 1), (4, 0, -1), (16, 6, -1), (32, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in (owner, one_user, group, mask, others))
    os.setxattr(old := sides[1] / "old.txt", "system.posix_acl_access", acl)
    assert bench.copy("out", *sides, "a.txt", "old.txt").exit_code == 0
    assert (old.read_text(), os.getxattr(old, "system.posix_acl_access")) == ("new\n", acl)


@pytest.mark.parametrize("line", ["door box:", "door/ box:", "door/index.js box:", "box:old.txt door", "box:. door/x"])
def test_a_link_on_the_hosts_command_line_is_refused(bench, sides, line):
    before = tree(sides[0]), tree(sides[1])
    bench.guest(sides[1])
    done = airlock_cp(sides[0], *line.split())
    assert done.exit_code == 1 and "door is a link" in done.output
    assert (tree(sides[0]), tree(sides[1])) == before


@pytest.mark.parametrize("length", [0, 100, 512, 514, 1024])
def test_a_copy_in_that_is_cut_short_changes_nothing(bench, sides, length):
    before = tree(sides[1])
    done = bench.copy("in", *sides, "a.txt", "old.txt", before=f"head -c {length} |")
    assert done.exit_code == 1 and "nothing was changed" in done.output
    assert tree(sides[1]) == before


def test_a_file_that_shrinks_on_its_way_in_changes_nothing(bench, sides, monkeypatch):
    send = inward._Packer._file

    def shrink_and_send(*arguments):
        os.truncate(sides[0] / "a.txt", 1)
        send(*arguments)

    monkeypatch.setattr(inward._Packer, "_file", shrink_and_send)
    before = tree(sides[1])
    assert "shrank" in bench.copy("in", *sides, "a.txt", "old.txt").output
    assert tree(sides[1]) == before


@both_ways
def test_folders_too_deep_change_nothing(bench, sides, way):
    (sides[0] / "src" / ("d/" * 200)).mkdir(parents=True)
    before = tree(sides[1])
    assert "more than 200 deep" in bench.copy(way, *sides, "src/.", ".").output
    assert tree(sides[1]) == before


@pytest.mark.parametrize("source", ["/sys/devices/system/cpu/online", "/proc/version"])
def test_a_file_that_tar_pads_or_cuts_replaces_nothing(bench, sides, source):
    """These hold less, and more, than their sizes say."""
    before = tree(sides[1])
    done = bench.copy("out", *sides, source, "old.txt")
    assert done.exit_code == 1 and "nothing was changed" in done.output
    assert tree(sides[1]) == before


@pytest.mark.parametrize("moment", ["while it fetches", "while it writes"])
def test_a_killed_copy_out_leaves_the_old_file_and_no_stub(tmp_path, moment):
    bench, data = Bench(tmp_path), packed(member("./old.txt", size=1 << 20))
    target = bench.build("to", TARGETS)
    before = tree(target)
    if moment == "while it fetches":
        bench.guest_sends(data[: 1 << 19], then="kill -9 $PPID")
    else:
        bench.guest_sends(data)
    program = f"""
import os, airlock.cli.copy, airlock.host.layout
airlock.host.layout.COMMAND = {str(bench.command)!r}
os.fsync = lambda handle: os.kill(os.getpid(), 9)
airlock.cli.copy.cp(["box:old.txt", "."])
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=target).returncode == -signal.SIGKILL
    assert tree(target) == before


def test_a_disk_with_no_nameless_files_gets_the_same_copy(bench, monkeypatch):
    real_open = os.open

    def open_as_on_nfs(name, flags, *rest, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return real_open(name, flags, *rest, **options)

    monkeypatch.setattr(os, "open", open_as_on_nfs)
    compare(bench, "out", "src/. .", "", "")


@both_ways
def test_what_the_guest_says_arrives_plain_and_short(bench, sides, way, capfd):
    bench.stand_in(r"printf '\033[2J\rcause\n' >&2; head -c 9000000 /dev/zero | tr '\0' x >&2; printf '\033c'; exit 1")
    done = airlock_cp(sides[0], *(["a.txt", "box:"] if way == "in" else ["box:a.txt", "."]))
    assert done.exit_code == 1 and r"\x1b[2J" in done.output and "cause" in done.output
    assert done.output.replace("\n", "").isprintable() and len(done.output) < 5000
    assert capfd.readouterr() == ("", "")


def member(name, kind=tarfile.REGTYPE, link="", mode=0o644, size=5):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.size = kind, link, mode, size * (kind == tarfile.REGTYPE)
    if info.isdir():
        info.mode = 0o755
    return info


def packed(*members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as sent:
        for each in members:
            sent.addfile(each, io.BytesIO(b"guest".ljust(each.size)))
    return stream.getvalue()


def bare_header(kind, size):
    info = member("./old.txt", kind)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def receive(bench, *members):
    bench.guest_sends(packed(member("./top", tarfile.DIRTYPE), *members))
    return airlock_cp(bench.root, "box:top", "got")


WHOLE = packed(member("./old.txt"))
FOLDER = member("./old.txt", tarfile.DIRTYPE)
BAD_ANSWERS = {
    "another name": (packed(member("./.bashrc")), "", "not asked for"),
    "a second name": (packed(member("./old.txt"), member("./.bashrc")), "", "not asked for"),
    "the folder itself": (packed(member(".", tarfile.DIRTYPE)), "", "not asked for"),
    "an absolute name": (packed(member("/old.txt")), "", "not asked for"),
    "a name inside a file": (packed(member("./old.txt"), member("./old.txt/x")), "", "none of its folders"),
    "a file over its folder": (packed(FOLDER, member("./old.txt")), "", "in place of a folder"),
    "a hard link to the old file": (packed(member("./old.txt", tarfile.LNKTYPE, "./old.txt")), "", "none of its files"),
    "a device": (packed(member("./old.txt", tarfile.CHRTYPE)), "", "cannot be copied"),
    "a huge name": (bare_header(tarfile.GNUTYPE_LONGNAME, 1 << 32), "", "more than 4096"),
    "a huge extended header": (bare_header(tarfile.XHDTYPE, 1 << 32), "", "format"),
    "a sparse file": (bare_header(tarfile.GNUTYPE_SPARSE, 0), "", "format"),
    "a negative size": (bare_header(tarfile.REGTYPE, -512), "", "negative"),
    "no archive": (b"hello" * 200, "", "not a tar archive"),
    "an empty archive": (packed(), "", "left something out"),
    "nothing": (b"", "", "only part"),
    "half a file": (WHOLE[:514], "", "only part"),
    "no end": (WHOLE[:1024], "", "only part"),
    "more after the end": (WHOLE + WHOLE, "", "after the end"),
    "a failure at the end": (WHOLE, "exit 2", "nothing was changed"),
    "death at the end": (WHOLE, "kill -9 $$", "nothing was changed"),
}


@pytest.mark.parametrize("answer", BAD_ANSWERS)
def test_a_bad_answer_changes_nothing(bench, sides, answer):
    data, then, cause = BAD_ANSWERS[answer]
    before = tree(sides[1])
    bench.guest_sends(data, then)
    done = airlock_cp(sides[1], "box:old.txt", ".")
    assert done.exit_code == 1 and cause in done.output
    assert tree(sides[1]) == before


def test_the_number_of_names_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(archive, "_MAX_HEADERS", 10 * tarfile.BLOCKSIZE)
    assert "too many names" in receive(bench, *(member(f"./top/{number}") for number in range(10))).output
    assert receive(bench, *(member(f"./top/{number}") for number in range(9))).exit_code == 0


@both_ways
def test_no_whole_file_is_held_in_memory(bench, sides, way):
    os.truncate(sides[0] / "a.txt", 16 << 20)
    tracemalloc.start()
    done = bench.copy(way, *sides, "a.txt", ".")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (done.exit_code, (sides[1] / "a.txt").stat().st_size) == (0, 16 << 20)
    assert peak < 2 << 20


@pytest.fixture
def outside(bench):
    (bench.root / "outside").mkdir()
    (bench.root / "outside/precious").write_text("mine")
    yield bench.root / "outside"
    assert {path.name: (path.read_text(), path.stat().st_nlink) for path in (bench.root / "outside").iterdir()} == {
        "precious": ("mine", 1)
    }


def test_files_and_links_arrive_without_special_modes_or_devices(bench):
    files = member("./top/run", mode=0o6777), member("./top/twin", tarfile.LNKTYPE, "./top/run")
    receive(bench, *files, member("./top/disk", tarfile.BLKTYPE))
    assert {path.name: path.read_text() for path in (bench.root / "got").iterdir()} == {"run": "guest", "twin": "guest"}
    assert (bench.root / "got/run").stat().st_mode & 0o7122 == 0o100


@pytest.mark.parametrize(
    "members",
    [
        [member("./top/../outside/precious")],
        [member("./top/door", tarfile.SYMTYPE, "../outside"), member("./top/door/precious")],
        [member("./top/door", tarfile.SYMTYPE, "../outside"), member("./top/door/new", tarfile.DIRTYPE)],
        [
            member("./top/door", tarfile.SYMTYPE, "../outside"),
            member("./top/x", tarfile.LNKTYPE, "./top/door/precious"),
        ],
        [member("./top/x", tarfile.LNKTYPE, "/etc/hostname")],
    ],
)
def test_no_member_reaches_outside_the_target(bench, outside, members):
    assert receive(bench, *members).exit_code == 1


def test_a_file_replaces_a_link_and_does_not_write_through_it(bench, outside):
    receive(bench, member("./top/x", tarfile.SYMTYPE, str(outside / "precious")), member("./top/x"))
    assert (bench.root / "got/x").read_text() == "guest"


def test_links_that_are_already_in_the_target_are_not_followed(bench, outside):
    bench.build("got/top", f"ln -s {outside}/precious x; ln -s {outside} door")
    done = receive(bench, member("./top/x"), member("./top/door", tarfile.DIRTYPE), member("./top/door/precious"))
    assert done.exit_code == 1 and "got/top/door" in done.output
    assert (bench.root / "got/top/x").read_text() == "guest"


@pytest.mark.parametrize("way", ["in", "out"])
def test_an_absolute_path_needs_no_workspace(bench, way):
    here, gone = bench.build("here", "echo text > a"), bench.root / "gone"
    sides = (here, gone) if way == "in" else (gone, here)
    bench.copy(way, *sides, f"{here}/a", f"{here}/b")
    assert (here / "b").read_text() == "text\n"


@pytest.mark.parametrize("script", ["head -c 600K /dev/zero >big", "seq 20000 >a; for n in $(seq 9); do ln a $n; done"])
def test_a_copy_out_leaves_room_on_the_hosts_disk(bench, monkeypatch, script):
    theirs, ours = bench.build("from", script), bench.build("to")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2 << 20))
    assert "more than the target's disk has room for" in bench.copy("out", theirs, ours, ".", ".").output
    assert not any(ours.iterdir())
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=4 << 20))
    assert bench.copy("out", theirs, ours, ".", ".").exit_code == 0
