from importlib.resources import files
from pathlib import PurePosixPath

from airlock.host.home import transfer
from airlock.host.home.reading import HomeFile


def send(guest, **texts):
    ready = [HomeFile(PurePosixPath("a folder", name), text.encode(), False) for name, text in texts.items()]
    guest.write("/receive.sh", (files("airlock.host.home") / "receive.sh").read_text())
    guest.write("/archive", transfer._archive(ready, {}))
    return guest.sh("HOME=/root sh /receive.sh 'a folder' </archive").replace("./a folder/", "").splitlines()


def test_busybox_is_enough_to_copy_update_and_keep(alpine):
    assert send(alpine, a="1", b="1", c="1") == ["copied a", "copied b", "copied c"]
    alpine.sh("printf own >'/root/a folder/b'")
    assert send(alpine, a="2", b="2", c="1") == ["copied a", "kept b"]
    assert alpine.sh("cd /root && cat 'a folder'/* && ls .local/state/airlock") == "2own1home-files\n"
