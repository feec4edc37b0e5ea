"""`airlock cp` unpacks an archive that the guest wrote."""

import io
import tarfile

import pytest

from airlock.cli.copy import unpack
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure


def member(name, kind=tarfile.REGTYPE, link="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.size = kind, link, mode, 5 * (kind == tarfile.REGTYPE)
    return info


def receive(into, *members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for each in (member("./top", tarfile.DIRTYPE), *members):
            archive.addfile(each, io.BytesIO(b"guest"))
    stream.seek(0)
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        unpack(archive, into, skip=1)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/precious").write_text("mine")
    yield tmp_path / "outside"
    assert {path.name: (path.read_text(), path.stat().st_nlink) for path in (tmp_path / "outside").iterdir()} == {
        "precious": ("mine", 1)
    }


def test_files_and_links_arrive_without_special_modes_or_devices(tmp_path):
    files = member("./top/run", mode=0o6777), member("./top/twin", tarfile.LNKTYPE, "./top/run")
    receive(tmp_path / "got", *files, member("./top/disk", tarfile.BLKTYPE))
    assert {path.name: path.read_text() for path in (tmp_path / "got").iterdir()} == {"run": "guest", "twin": "guest"}
    assert (tmp_path / "got/run").stat().st_mode & 0o7122 == 0o100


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
def test_no_member_reaches_outside_the_target(tmp_path, outside, members):
    with pytest.raises((Failure, OSError)):
        receive(tmp_path / "got", *members)


def test_a_file_replaces_a_link_and_does_not_write_through_it(tmp_path, outside):
    receive(tmp_path / "got", member("./top/x", tarfile.SYMTYPE, str(outside / "precious")), member("./top/x"))
    assert (tmp_path / "got/x").read_text() == "guest"
