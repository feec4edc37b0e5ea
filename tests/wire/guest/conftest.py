import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.wire.guest.helpers import Chroot, busybox_root


@pytest.fixture
def alpine(tmp_path):
    """A root that holds BusyBox and nothing else, with the few files that Alpine's image has."""
    with busybox_root(tmp_path / "root") as guest:
        guest.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        guest.write("/etc/group", "root:x:0:\n")
        guest.write("/etc/hosts", "127.0.0.1 localhost\n")
        guest.write("/etc/ssl/certs/ca-certificates.crt", "the image's roots\n")
        yield guest


@pytest.fixture
def debian(tmp_path):
    """A throwaway copy of this machine's own root."""
    root = tmp_path / "root"
    root.mkdir()
    overlay = "mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work $PWD"
    with Chroot(root, f"mount -t tmpfs tmpfs . && cd $PWD && mkdir upper work && {overlay}") as guest:
        guest.sh("rm -rf /etc/apt/sources.list* /etc/apt/mirrors /etc/gitconfig")
        yield guest


@pytest.fixture
def serve():
    """Serves a folder on loopback, and gives its URL."""
    servers = []

    def start(folder, handler=SimpleHTTPRequestHandler):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, kwargs={"poll_interval": 0.05}).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
