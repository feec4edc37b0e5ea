"""The proxies that Guard is compared with, and how a client reaches each.

Each proxy gets the last core, and the client and the origin share the others. The same client runs in the guest's
network namespace and in each peer's, so all have the same links and the same redirect to cross.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.lab.driver import Lab, eventually
from tests.lab.temporary import installed_host

from .measure import ON_HOST, Report

SANDBOX = "bench"
GUARD = f"airlock-guard@{SANDBOX}"
*_OTHER_CORES, _PROXY_CORE = map(str, sorted(os.sched_getaffinity(0)))
_UNREACHED = 10**9
# Every limit is counted, and none is met.
LIMITS = {
    "budget": {"tokens": _UNREACHED, "per": "day"},
    "limits": {
        **dict.fromkeys(("requests_per_minute", "dns_queries_per_minute"), _UNREACHED),
        **dict.fromkeys(("bytes_in", "bytes_out", "max_request_bytes", "max_response_bytes"), "1000GiB"),
    },
}


@contextmanager
def beside(sandbox: Mapping[str, object], report: Report) -> Iterator[Lab]:
    """A host with this sandbox and all the peers."""
    with installed_host("host8") as lab:
        _start(lab, report)
        lab.play({"sandbox_instances": [{"name": SANDBOX, "image": lab.image, **sandbox}]})
        lab.host("cat > /opt/bench/guest-bundle.crt", stdin=lab.guest(SANDBOX, 'cat "$SSL_CERT_FILE"').stdout)
        with _pinned(lab):
            yield lab


def run(lab: Lab, via: str, command: str) -> str:
    """The output of a client whose traffic `via` carries: guard, a peer, or direct for nobody."""
    if via == "guard":
        pid = lab.host(f"incus --project airlock list {SANDBOX} --format=csv --columns=p").stdout.strip()
        enter = f"SSL_CERT_FILE=/opt/bench/guest-bundle.crt nsenter --net=/proc/{pid}/ns/net"
    elif via == "mitmproxy":
        enter = "SSL_CERT_FILE=/opt/bench/mitmproxy/mitmproxy-ca-cert.pem nsenter --net=/run/netns/mitmproxy"
    else:
        enter = "" if via == "direct" else f"nsenter --net=/run/netns/{via}"
    return lab.host(f"cd /opt/bench && {enter} taskset -c {','.join(_OTHER_CORES)} {command}").stdout


def _start(lab: Lab, report: Report) -> None:
    lab.command("fill", "apt", ON_HOST / "apt.list")
    lab.command("fill", "pip", ON_HOST / "pip.list")
    for file in filter(Path.is_file, ON_HOST.iterdir()):
        lab.host(f"mkdir -p /opt/bench && cat > /opt/bench/{file.name}", stdin=file.read_text())
    lab.host(f"sh -eu /opt/bench/setup {_PROXY_CORE}")
    eventually(lambda: len(lab.host("ss -Hlnt 'sport >= 8001 and sport <= 8003'").stdout.splitlines()) >= 3)
    debian = lab.host("dpkg-query --show haproxy squid-openssl dnsmasq-base python3").stdout
    python = lab.host("/opt/bench/venv/bin/pip freeze | grep ^mitmproxy==").stdout
    report.versions |= dict(line.split() for line in (debian + python.replace("==", " ")).splitlines())


@contextmanager
def _pinned(lab: Lab) -> Iterator[None]:
    lab.host(f"taskset -apc {_PROXY_CORE} $(systemctl show -P MainPID {GUARD})")
    move_origin = "for pid in $(pgrep --parent $(cat /run/nginx.pid)); do taskset -pc {} $pid; done"
    try:
        lab.world(move_origin.format(",".join(_OTHER_CORES)))
        yield
    finally:
        lab.world(move_origin.format(",".join([*_OTHER_CORES, _PROXY_CORE])))
