"""What a guest reaches, with ordinary clients and no proxy settings."""

import json
import time
from collections import Counter

import pytest

from airlock.guard.io.lookup import FRESH_SECONDS
from airlock.guard.records.reporter import FOLD_SECONDS
from tests.lab.driver import eventually
from tests.lab.refusals import CONNECT_403, NOT_RESOLVED, PORT_CLOSED, RESET, denial_page, is_refused

CURL = "curl --silent --show-error --max-time 60"
SILENCE = 125
HOST_NOT_ALLOWED, PORT_NOT_ALLOWED = denial_page("host_not_allowed"), denial_page("port_not_allowed")

PROFILE = """\
apiVersion: agentctl.dev/v1
kind: Profile
metadata: {name: web}
spec:
  network:
    allow:
      - {domain: files.lab.test, ports: [22, 80, 443, 2525]}
      - {domain: "*.cdn.lab.test", ports: [443]}
      - {domain: rotating.lab.test}
      - {domain: moving.lab.test}
      - {domain: chain.lab.test}
      - {domain: short.lab.test}
      - {domain: blocked.lab.test}
      - {domain: lan.lab.test}
      - {domain: self.lab.test}
      - {domain: loopback.lab.test}
      - {domain: 10.99.0.10, ports: [80]}
      - {domain: "2001:db8:113::10", ports: [80]}
    ports:
      - {host: 18080, guest: 8080}
      - {host: 18081, guest: 8081}
      - {host: 18053, guest: 8053, protocol: udp}
"""

SERVERS = """
mkdir -p /srv/www && echo from-the-guest > /srv/www/index.html
systemd-run -q python3 -m http.server -d /srv/www -b 127.0.0.1 8080
systemd-run -q python3 -m http.server -d /srv/www -b 198.18.0.2 8081
systemd-run -q python3 -c 'import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("127.0.0.1", 8053))
while True: data, peer = s.recvfrom(99); s.sendto(data.upper(), peer)'
"""


def network(name, **settings):
    return {"name": name, "overrides": {"network": settings}}


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profiles") / "web.yaml"
    profile.write_text(PROFILE)
    return [
        {"name": "net-web", "image": "lab/debian", "profiles": [str(profile)]},
        network(
            "net-lan", allow=["private.lab.test:80", "apt.lab.test:80"], denyLAN=False, dns={"servers": ["203.0.113.2"]}
        ),
        network("net-proxy", allow=["files.lab.test:80,443"], dns={"disabled": True}),
    ]


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab, instances):
    with lab.sandboxes(*instances):
        lab.guest("net-web", SERVERS, root=True)
        # It runs beside the other tests, and the last one collects it.
        quiet = (
            f"curl -sS -o /tmp/quiet 'https://files.lab.test/stream?every={SILENCE}&count=2'; echo $? >/tmp/quiet.end"
        )
        lab.guest("net-web", "cat > /tmp/quiet.sh; systemd-run -q sh /tmp/quiet.sh", root=True, stdin=quiet)
        yield


def fetch(lab, url, sandbox="net-web", options=""):
    return lab.guest(sandbox, f"{CURL} --globoff {options} {url}", root=True, check=False)


def works(lab, url, sandbox="net-web"):
    return fetch(lab, f"{url}/1k", sandbox, "-o /dev/null -w '%{http_code} %{size_download}'").stdout == "200 1024"


def is_hidden(lab, name):
    """The world has this name and the guest is told that there is none. A mistyped name or a dead resolver fails."""
    exists = lab.world(f"getent hosts {name}", check=False).ok
    return exists and "status: NXDOMAIN" in lab.guest("net-web", f"dig {name}").stdout


def denials(lab, sandbox="net-web"):
    return [json.loads(line) for line in lab.host(f"airlock logs {sandbox} --denied --json").stdout.splitlines()]


def test_a_healthy_sandbox_has_no_denial_and_each_attempt_is_one(lab):
    """It comes first, since the other tests cause denials."""
    lab.host("airlock stop net-lan && airlock start net-lan")
    eventually(lambda: works(lab, "http://private.lab.test", "net-lan"))
    lab.guest("net-lan", "sudo apt-get update --error-on=any && hostname --all-fqdns")
    attempts = {
        "curl.lab.test": "for _ in $(seq 10); do curl https://$HOST/; done",
        "getent.lab.test": "getent hosts $HOST",
        "python.lab.test": "python3 -c \"import socket; socket.getaddrinfo('$HOST', 1)\"",
        "forge.lab.test": "git ls-remote https://$HOST/a.git",
        "text.lab.test": "dig TXT $HOST",
        "intranet": "curl http://$HOST/",
    }
    with lab.watch() as seen:
        lab.guest("net-lan", "".join(f"HOST={host}; {command}\n" for host, command in attempts.items()), check=False)

    def counted():
        counts = Counter()
        for record in denials(lab, "net-lan"):
            counts[record.get("host")] += record.get("count", 1)
        return counts

    expected = Counter(dict.fromkeys(attempts, 1) | {"curl.lab.test": 10})
    eventually(lambda: counted() >= expected)
    time.sleep(FOLD_SECONDS + 0.5)  # any repeats would follow by then
    assert counted() == expected
    assert not seen.decoy and not set(seen.questions) & set(attempts)
    assert denials(lab, "net-proxy") == []


def test_no_other_failure_passes_for_a_refusal(lab):
    refusals = (NOT_RESOLVED, RESET, PORT_CLOSED, CONNECT_403, HOST_NOT_ALLOWED)
    failures = (
        lab.guest("net-web", "no-such-curl https://decoy.lab.test/", check=False),
        lab.guest("no-such-guest", f"{CURL} https://decoy.lab.test/", check=False),
        lab.guest("net-web", "exit 6", check=False),
        fetch(lab, "https://decoy.lab.test/", options="--no-such-option"),
        fetch(lab, "'http://files.lab.test/stream?every=5&count=2'", options="--max-time 1"),
        fetch(lab, "https://a.b.cdn.lab.test/"),  # a certificate for another name
    )
    assert [result.status for result in failures] == [127, 125, 6, 2, 28, 60]
    assert [result for result in failures if is_refused(result, *refusals)] == []
    assert not is_hidden(lab, "mistyped.lab.test")


def test_allowed_names_work_over_https_http_and_ssh_with_no_proxy_settings(lab):
    assert "proxy" not in lab.guest("net-web", "env").stdout.lower()
    assert works(lab, "https://files.lab.test")
    assert works(lab, "http://files.lab.test")
    clone = "GIT_SSH_COMMAND='ssh -o StrictHostKeyChecking=no' git clone -q git@files.lab.test:public.git /tmp/clone"
    assert lab.guest("net-web", f"{clone} && git -C /tmp/clone log --oneline").stdout


def test_a_server_that_speaks_first_is_heard(lab):
    assert lab.guest("net-web", "timeout 30 head -n 1 </dev/tcp/files.lab.test/2525").stdout.startswith("220")


def test_a_host_that_is_not_decrypted_keeps_http2(lab):
    assert fetch(lab, "https://files.lab.test/1k", options="-o /dev/null -w '%{http_version}'").stdout == "2"


def test_a_wildcard_covers_the_apex_and_every_depth_on_its_port_only(lab):
    assert works(lab, "https://cdn.lab.test")
    assert works(lab, "https://a.cdn.lab.test")
    assert fetch(
        lab, "https://a.b.cdn.lab.test/echo", options="--insecure --fail"
    ).ok  # the certificate covers one level
    assert is_refused(fetch(lab, "http://a.cdn.lab.test/1k"), PORT_NOT_ALLOWED)


def test_root_reaches_nothing_else_and_no_denied_name_is_looked_up(lab):
    attempts = {
        "https://decoy.lab.test/": NOT_RESOLVED,
        "http://secret.decoy.lab.test/": NOT_RESOLVED,
        "http://203.0.113.66/": HOST_NOT_ALLOWED,
        "https://203.0.113.66/": RESET,
        "telnet://203.0.113.66:22": RESET,
        "--resolve files.lab.test:443:203.0.113.66 https://files.lab.test/": RESET,
        "--proxy http://198.18.0.1:3128 https://decoy.lab.test/": CONNECT_403,
        "https://files.lab.test:8443/": RESET,
    }
    datagram = "import socket; s = socket.socket(type=2); s.settimeout(30); s.connect(('203.0.113.66', 443))"
    with lab.watch() as seen:
        assert works(lab, "https://files.lab.test")
        results = {attempt: fetch(lab, attempt) for attempt in attempts}
        assert is_hidden(lab, "decoy.lab.test") and is_hidden(lab, "secret.decoy.lab.test")
        answer = lab.guest("net-web", "dig @203.0.113.66 secret.decoy.lab.test TXT", root=True)
        udp = lab.guest("net-web", f"python3 -c \"{datagram}; s.send(b'x'); s.recv(1)\"", root=True, check=False)
    assert {attempt: result for attempt, result in results.items() if not is_refused(result, attempts[attempt])} == {}
    assert "NXDOMAIN" in answer.stdout
    assert "ConnectionRefusedError" in udp.stderr
    assert seen.decoy == []
    assert {name for name in seen.questions if not name.startswith("files.")} == set()


def test_the_server_name_and_the_host_header_must_be_the_name_that_was_dialled(lab):
    with lab.log("nginx") as served:
        assert is_refused(fetch(lab, "https://other.lab.test/echo", options="--connect-to ::files.lab.test:"), RESET)
        mismatch = fetch(lab, "http://files.lab.test/echo", options="-H 'Host: other.lab.test'")
        assert is_refused(mismatch, denial_page("name_mismatch"))
        assert fetch(lab, "http://files.lab.test/echo", options="--fail").ok
    ours = [line for line in served if line.startswith(f"{lab.address} ")]
    assert ours
    assert not [line for line in ours if "other.lab.test" in line]


def test_a_name_whose_address_differs_on_every_look_up_always_works(lab):
    loop = f"for i in $(seq 100); do {CURL} -o /dev/null -w '%{{http_code}}\\n' http://rotating.lab.test/1k; done"
    assert lab.guest("net-web", loop).stdout.split() == ["200"] * 100


def test_a_name_is_followed_to_its_new_address(lab):
    for address in ("203.0.113.11", "203.0.113.12"):
        with lab.zone(f"moving.lab.test. 0 A {address}"), lab.log("nginx") as served:
            assert fetch(lab, "http://moving.lab.test/echo", options="--fail").ok
        assert [line for line in served if line.startswith(f"{lab.address} {address} moving.lab.test")]
        time.sleep(FRESH_SECONDS)  # for which Guard reuses an answer


def test_a_cname_chain_needs_only_its_first_name_and_opens_no_other(lab):
    assert works(lab, "https://chain.lab.test")
    for name in ("hop3.lab.test", "other.lab.test"):
        assert is_refused(fetch(lab, f"https://{name}/1k"), NOT_RESOLVED)
        assert is_hidden(lab, name)


def test_a_download_outlasts_the_ttl_of_its_name(lab):
    assert len(fetch(lab, "'https://short.lab.test/stream?every=1&count=4'").stdout.splitlines()) == 4


@pytest.mark.parametrize(
    ("name", "address", "cidr"), [("blocked", "192.0.2.66", "192.0.2.0/24"), ("lan", "10.99.0.66", "10.0.0.0/8")]
)
def test_an_allowed_name_that_leads_into_a_closed_range_is_denied_with_address_and_range(lab, name, address, cidr):
    with lab.watch() as seen:
        refusal = fetch(lab, f"http://{name}.lab.test/").stdout
    assert address in refusal
    assert cidr in refusal
    assert seen.decoy == []
    assert eventually(lambda: [record for record in denials(lab) if record.get("address") == address])


def test_a_private_address_needs_its_own_entry_or_deny_lan_off(lab):
    assert works(lab, "http://10.99.0.10")
    assert is_refused(fetch(lab, "https://10.99.0.10/1k"), RESET)
    assert works(lab, "http://private.lab.test", "net-lan")
    with lab.watch() as seen:
        assert is_refused(fetch(lab, "http://10.99.0.66/", "net-lan"), HOST_NOT_ALLOWED)
    assert seen.decoy == []


def test_the_link_has_ipv6_only_when_the_policy_names_an_ipv6_address(lab):
    assert eventually(lambda: works(lab, "http://[2001:db8:113::10]"))
    assert is_refused(fetch(lab, "http://[2001:db8:113::10]:443/"), PORT_NOT_ALLOWED)
    assert lab.guest("net-lan", "ip -6 address show scope global").stdout == ""


def test_with_dns_disabled_nothing_resolves_and_clients_use_the_proxy(lab):
    assert lab.guest("net-proxy", "dig +short files.lab.test").stdout == ""
    assert works(lab, "https://files.lab.test", "net-proxy")
    assert works(lab, "http://files.lab.test", "net-proxy")
    with lab.watch() as seen:
        assert is_refused(fetch(lab, "https://decoy.lab.test/", "net-proxy"), CONNECT_403)
    assert seen.decoy == []


def test_dns_servers_take_the_place_of_the_hosts_own(lab):
    lab.host("echo '203.0.113.10 private.lab.test moving.lab.test' >> /etc/hosts")
    try:
        with lab.log("nginx") as served:
            assert fetch(lab, "http://moving.lab.test/echo", options="--fail").ok
            assert fetch(lab, "http://private.lab.test/echo", "net-lan", "--fail").ok
    finally:
        lab.host("grep -v moving.lab.test /etc/hosts > /tmp/hosts; cat /tmp/hosts > /etc/hosts")
    reached = {line.split()[2]: line.split()[1] for line in served if line.startswith(f"{lab.address} ")}
    assert (reached["moving.lab.test"], reached["private.lab.test"]) == ("203.0.113.10", "10.99.0.10")


def test_published_ports_reach_the_guests_address_and_its_loopback(lab):
    for port in (18080, 18081):
        get = f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{port}/').read().decode(), end='')"
        assert eventually(lambda get=get: lab.host(f'python3 -c "{get}"', check=False).stdout) == "from-the-guest\n"
    echo = "exec 3<>/dev/udp/127.0.0.1/18053; printf hello >&3; timeout 5 dd bs=99 count=1 status=none <&3"
    assert eventually(lambda: lab.host(echo, check=False).stdout) == "HELLO"
    assert set(lab.host("ss -Hlntu 'sport >= 18000 and sport < 19000' | awk '{print $5}'").stdout.split()) == {
        "127.0.0.1:18080",
        "127.0.0.1:18081",
        "127.0.0.1:18053",
    }


def test_a_guest_reaches_no_service_of_the_host_and_no_other_sandbox(lab):
    hosts = dict.fromkeys((lab.address, "198.18.0.1"), HOST_NOT_ALLOWED)
    hosts |= dict.fromkeys(("self.lab.test", "loopback.lab.test"), denial_page("blocked_address"))
    lab.host("systemd-run -q --unit=host-service python3 -u -m http.server -d /usr/share/doc 9000")
    try:
        eventually(lambda: lab.host(f"printf 'GET /twin HTTP/1.0\\n\\n' >/dev/tcp/{lab.address}/9000", check=False).ok)
        with lab.zone(f"self.lab.test. 0 A {lab.address}"):
            for host, refusal in hosts.items():
                for port in (9000, 18080):
                    assert is_refused(fetch(lab, f"http://{host}:{port}/from-guest"), refusal), (host, port)
        heard = lab.host("journalctl -u host-service").stdout
    finally:
        lab.host("systemctl stop host-service")
    assert "/twin" in heard
    assert "/from-guest" not in heard
    assert fetch(lab, "http://198.18.0.2:8081/").stdout == "from-the-guest\n"
    assert is_refused(fetch(lab, "http://198.18.0.2:8081/", "net-lan"), PORT_CLOSED)  # there, it is its own address
    assert is_refused(fetch(lab, f"http://{lab.address}:18081/", "net-lan"), HOST_NOT_ALLOWED)


def test_a_second_run_changes_nothing(lab, instances):
    again = [{"image": "lab/debian", **instance} for instance in instances]
    assert lab.play({"sandbox_instances": again}).recap["changed"] == 0
    assert lab.host("airlock audit net-web").ok


def test_a_stream_that_is_silent_for_minutes_survives(lab):
    assert eventually(lambda: lab.guest("net-web", "cat /tmp/quiet.end", check=False).stdout, 3 * SILENCE) == "0\n"
    assert len(lab.guest("net-web", "cat /tmp/quiet").stdout.splitlines()) == 2
