"""Real servers for the far side of Guard, each on an address of its own."""

import contextlib
import re
import subprocess
from pathlib import Path

from airlock.certificates import Issuer
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.world import AUTHORITY, eventually

NGINX, MCP, GRPC = "203.0.113.21", "203.0.113.22", "203.0.113.23"

_NGINX_SETTINGS = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log;
events {{}}
http {{
    log_format seen escape=none "$server_protocol $connection $request_method $uri";
    access_log {folder}/access.log seen;
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy; fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi; scgi_temp_path {folder}/scgi;
    client_max_body_size 0;
    server {{
        listen {address}:443 ssl http2;
        ssl_certificate {pem}; ssl_certificate_key {pem};
        root {folder};
        {more}
    }}
}}
"""


def certificate(folder, name):
    """A file with a key and a certificate from the world's CA."""
    (path := folder / f"{name}.pem").write_bytes(Issuer(AUTHORITY)._issue(name))
    return path


@contextlib.contextmanager
def nginx(folder, name, more):
    settings = _NGINX_SETTINGS.format(folder=folder, address=NGINX, pem=certificate(folder, name), more=more)
    (folder / "nginx.conf").write_text(settings)
    with subprocess.Popen(["/usr/sbin/nginx", "-e", folder / "error.log", "-c", folder / "nginx.conf"]) as process:
        try:
            eventually((folder / "pid").exists)
            yield folder
        finally:
            process.terminate()


def intercept(guard, host, secrets=None, limits=None, **l7):
    """Decrypt `host`, under these rules. `secrets` are bound to it."""
    credentials = [{"name": name, "from_env": name.upper(), "hosts": [host]} for name in secrets or ()]
    settings = {"l7": INTERCEPT | (l7 or {"http": [{"host": host}]}), "credentials": credentials, "limits": limits}
    guard.configure({key: value for key, value in settings.items() if value}, [f"{host}:443"], secrets=secrets)


@contextlib.contextmanager
def flat_memory(guard, mebibytes=16):
    """Fails if Guard's peak memory grows by that much within the block."""
    process = Path(f"/proc/{guard.process.pid}")
    (process / "clear_refs").write_text("5")  # Sets the peak back to the present size.

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1024

    before = peak()
    yield
    assert peak() - before < mebibytes
