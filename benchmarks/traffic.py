"""A deployed Guard beside HAProxy, Squid, mitmproxy and dnsmasq."""

import re
from functools import partial

from tests.lab.driver import Lab, eventually

from . import peers
from .measure import Report, journal

ROUNDS = 11
SECONDS = 2
_CANARY = "vault.canary.test"
_SANDBOX = {
    "overrides": {"network": {"allow": ["files.lab.test:443", "other.lab.test:443"]}},
    "secrets": {"FILES_KEY": "lab-files-key-0123456789abcdef", "MODEL_KEY": "lab-model-key"},
    "guard": {
        "model_endpoint": {"host": "api.anthropic.com", "credential": "model"},
        "credentials": [
            {"name": "model", "from_env": "MODEL_KEY"},
            {"name": "files", "from_env": "FILES_KEY", "hosts": ["other.lab.test"]},
        ],
        "l7": {"mode": "intercept", "intercept_ack": True, "http": [{"host": "other.lab.test", "paths": ["/1k"]}]},
        "canaries": {"hostnames": [_CANARY]},
        **peers.LIMITS,
    },
}
_UNITS = {"guard": peers.GUARD, "mitmproxy": "bench-mitmproxy"}


class Clients:
    """Each method takes the name of what carries the traffic, and fails unless every request succeeds."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.brokered = 0  # requests that Guard has answered
        self.placeholder = lab.guest("bench", "printenv FILES_KEY").stdout.strip()

    def run(self, via: str, command: str) -> str:
        return peers.run(self._lab, via, command)

    def probe(self, via: str, arguments: str) -> float:
        return float(self.run(via, f"python3 probes.py {arguments}"))

    def tunnelled(self, via: str) -> float:
        return self._wrk(via, "https://files.lab.test/1k")[1]

    def decrypted(self, via: str) -> float:
        count, rate = self._wrk(via, f"-s distinct.lua -H 'x-api-key: {self.placeholder}' https://other.lab.test/1k")
        self.brokered += count if via == "guard" else 0
        return rate

    def response_ids(self, via: str) -> set[str]:
        """Of three responses on the decrypted route."""
        options = "-ksSf --http1.1 -o /dev/null -w '%header{x-request-id} '"
        return set(self.run(via, f"curl {options} 'https://other.lab.test/1k/[1-3]'").split())

    def bulk(self, via: str) -> float:
        options = "-sSf --http1.1 --range 0-1073741823 -o /dev/null -w '%{speed_download}'"
        return float(self.run(via, f"curl {options} https://files.lab.test/huge")) / 1e6

    def _wrk(self, via: str, arguments: str) -> tuple[int, float]:
        output = self.run(via, f"wrk --threads 1 --connections 16 --duration {SECONDS}s --timeout 10s {arguments}")
        found = re.search(r"(\d+) requests in.*\nRequests/sec: +([\d.]+)", output)
        if not found or "Non-2xx" in output or "Socket errors" in output:
            raise SystemExit(f"requests through {via} failed:\n{output}")
        return int(found[1]), float(found[2])


def measure(report: Report) -> None:
    with peers.beside(_SANDBOX, report) as lab:
        clients = Clients(lab)
        _tunnels(clients, report)
        _broker(lab, clients, report)
        _delays(lab, clients, report)


def _tunnels(clients: Clients, report: Report) -> None:
    for key, unit, job in (("tunnel_rps", "requests/s", clients.tunnelled), ("tunnel_bulk", "MB/s", clients.bulk)):
        ours, peer = report.take_turns(
            {f"tunnel, {via}, {unit}": partial(job, via) for via in ("guard", "haproxy")}, ROUNDS
        )
        report.compare(key, ours, peer)
    ours, peer = report.take_turns(
        {
            "tunnel, guard, connections/s": partial(clients.probe, "guard", f"connections {SECONDS}"),
            "tunnel, squid, connections/s": partial(clients.probe, "squid", f"connections {SECONDS} 3128"),
        },
        ROUNDS,
    )
    report.compare("tunnel_connect", ours, peer)


def _broker(lab: Lab, clients: Clients, report: Report) -> None:
    proxies = ("guard", "squid", "mitmproxy")
    assert all(len(clients.response_ids(via)) == 3 for via in proxies)
    jobs = {f"broker, {via}, requests/s": partial(clients.decrypted, via) for via in proxies}
    ours, squid, mitmproxy = report.take_turns(jobs, ROUNDS)
    report.compare("broker_vs_squid", ours, squid)
    report.compare("broker_vs_mitmproxy", ours, mitmproxy)
    ours, peer = report.take_turns({f"memory, {via}, MiB": partial(_resident, lab, via) for via in _UNITS}, rounds=1)
    report.compare("memory", ours, peer)

    # The figures count only if the rule, the swap and the journal were really at work.
    assert lab.guest("bench", "curl -s -o /dev/null -w '%{http_code}' https://other.lab.test/big").stdout == "403"
    eventually(lambda: _journalled_swaps(lab) >= clients.brokered)


def _delays(lab: Lab, clients: Clients, report: Report) -> None:
    resolvers = {"guard": "guard", "dnsmasq": "haproxy"}  # dnsmasq answers for every peer
    ours, peer = report.take_turns(
        {f"dns, {name}, µs": partial(clients.probe, via, "dns") for name, via in resolvers.items()}, ROUNDS
    )
    report.compare("dns_latency", ours, peer)

    keys = {"guard": lab.guest("bench", "printenv MODEL_KEY").stdout.strip(), "direct": "lab-model-key"}
    report.take_turns({f"token, {via}, µs": partial(clients.probe, via, f"token {key}") for via, key in keys.items()})

    def canary() -> float:
        taken = clients.probe("guard", f"canary {_CANARY}")
        eventually(lambda: lab.host("systemctl is-active airlock-contain-bench", check=False).stdout == "inactive\n")
        lab.host("airlock release bench")  # which fails unless the canary had it quarantined
        return taken

    report.take_turns({"canary to last byte, guard, ms": canary})


def _resident(lab: Lab, via: str) -> float:
    return int(lab.host(f"ps -o rss= $(systemctl show -P MainPID {_UNITS[via]})").stdout) / 1024


def _journalled_swaps(lab: Lab) -> int:
    records = journal(lab, "bench")
    return sum(record.get("count", 1) for record in records if record.get("credential") == "files")
