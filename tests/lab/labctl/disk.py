"""A small filesystem for a host, which a test can fill without harm to the rest of the lab."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from .container import Container
from .daemon import INCUS, incus
from .layout import STATE
from .steps import run, succeeds


@contextmanager
def attached(host: Container, path: str, size: str = "256M") -> Iterator[None]:
    """Give `host` an empty ext4 of that size at `path`, which lasts through its reboots."""
    folder, image = STATE / f"{host.name}-disk", STATE / f"{host.name}-disk.img"
    # Mounted in the daemon's own mount namespace, so that it goes with the lab whatever happens here.
    pid = json.loads(run(*INCUS[:-1], "query", "/1.0"))["environment"]["server_pid"]
    in_daemon = ("nsenter", f"--target={pid}", "--mount")
    succeeds(*in_daemon, "umount", "--lazy", str(folder))
    folder.mkdir(exist_ok=True)
    image.unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", image, size)
    run(*in_daemon, "mount", "-o", "loop", image, folder)
    try:
        run(*in_daemon, "chmod", "1777", folder)
        incus("config", "device", "add", host.name, "small", "disk", f"source={folder}", f"path={path}")
        yield
    finally:
        run(*in_daemon, "umount", "--lazy", folder)
        image.unlink()
