"""Policies and the boundary on a running sandbox. Every play starts from `declare`, so the tests run in any order."""

from contextlib import ExitStack, contextmanager

import pytest

from tests.lab.driver import eventually
from tests.lab.refusals import NO_LONGER_ALLOWED, NOT_RESOLVED, RESET, is_refused

NAME = "policy-box"
SERVICE = "policy-service"
PROXY_ADDRESS = "203.0.113.30"
FETCH = "curl --silent --show-error --max-time 60"
TRUSTING = f"{FETCH} --insecure --fail --output /dev/null"
ASK_MODEL = (
    f'{FETCH} --fail https://api.model.test/v1/messages -H "x-api-key: $MODEL_KEY"'
    """ --json '{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "SAY[brokered]"}]}'"""
)

POLICY = """\
version: 1
network:
  egress:
    - {host: api.model.test, port: 443}
    - {host: files.lab.test, port: 443}
    - {host: internal.lab.test, port: 443, allowed_methods: [GET]}
    - {host: "*.cdn.lab.test", port: 8099}
    - {host: other.lab.test, port: 443, allowed_methods: [GET, HEAD], allowed_paths: [/echo]}
    - {host: private.lab.test, port: 80}
    - {host: service.host, port: 8099}
    - {host: "*.cdn.lab.test", port: 443}
model: {host: api.model.test, allowed_methods: [POST], allowed_paths: [/v1/messages], credential: main}
credentials:
  - {name: main, from_env: MODEL_KEY}
"""
BOUNDARY = {
    "public_cidrs": ["203.0.113.0/24"],
    "private_hosts": {"private.lab.test": ["10.99.0.0/28"]},
    "host_services": {"service.host": "127.0.0.1:8099"},
}


@pytest.fixture(scope="module")
def policy_file(tmp_path_factory):
    return tmp_path_factory.mktemp("policy") / "policy.yml"


@pytest.fixture(scope="module")
def declare(lab, policy_file):
    def declare(policy=POLICY, check=True, **boundary):
        policy_file.write_text(policy)
        guard = {
            "policy": policy_file,
            "l7": {"mode": "intercept", "intercept_ack": True},
            "canaries": {"hostnames": ["*.trap.lab.test"]},
            "max_model_requests": 100,
        }
        variables = {
            "sandbox_instances": [{"name": NAME, "image": "lab/debian", "guard": guard}],
            "guard_boundary": BOUNDARY | boundary,
            "guard_secrets": {"MODEL_KEY": "lab-model-key", "PROXY_LOGIN": "lab:lab-proxy-password"},
        }
        return lab.play(variables, check=check)

    return declare


@pytest.fixture(scope="module", autouse=True)
def sandbox(lab, declare):
    try:
        declare()
        yield
    finally:
        lab.host(f"airlock rm {NAME}")


@contextmanager
def stream(lab, host):
    """Holds a response open in the guest. Gives functions for how many lines have come, and for curl's exit status."""
    file = f"/tmp/{host}"
    script = f"curl -skN 'https://{host}/stream?every=0.2&count=2000' > {file}; echo $? > {file}.status"
    lab.guest(NAME, f"rm -f {file}.status; touch {file}")
    with lab.background("host", "airlock", "exec", NAME, "--", "bash", "-c", script):

        def lines():
            return [int(line) for line in lab.guest(NAME, f"cat {file}").stdout.split()]

        eventually(lines)
        yield lines, lambda: lab.guest(NAME, f"cat {file}.status", check=False).stdout.strip()


def explain(lab, words):
    result = lab.host(f"airlock explain --json {NAME} {words}", check=False)
    verdict = result.json()
    assert result.ok == verdict["allowed"]
    return verdict


def stored_hash(lab):
    return lab.host(f"airlock status --json {NAME}").json()["hash"]


def test_a_tighter_policy_ends_the_tunnel_it_forbids_and_leaves_the_other_alone(lab, declare):
    before = stored_hash(lab)
    with ExitStack() as stack:
        stack.callback(declare)
        kept, kept_status = stack.enter_context(stream(lab, "files.lab.test"))
        dropped, dropped_status = stack.enter_context(stream(lab, "a.cdn.lab.test"))
        declare(POLICY.replace('    - {host: "*.cdn.lab.test", port: 443}\n', ""))
        last, count = dropped(), len(kept())

        assert eventually(dropped_status) != "0"
        eventually(lambda: len(kept()) > count + 3)
        numbers = kept()
        assert (numbers, kept_status(), dropped()) == (list(range(len(numbers))), "", last)
        assert is_refused(lab.guest(NAME, f"{TRUSTING} https://a.cdn.lab.test/1k", check=False), RESET)
        assert stored_hash(lab) != before
    assert stored_hash(lab) == before


def test_a_refused_policy_adds_nothing_and_takes_away_what_it_drops(lab, declare):
    """Only the host knows its own address, so this is refused there and not on the controller."""
    before = stored_hash(lab)
    wider = f"    - {{host: decoy.lab.test}}\n    - {{host: {lab.address}, port: 22}}\n"
    with ExitStack() as stack, lab.watch() as seen:
        stack.callback(declare)
        refused = declare(POLICY.replace("    - {host: files.lab.test, port: 443}\n", wider), check=False)
        assert is_refused(lab.guest(NAME, f"{TRUSTING} https://decoy.lab.test/", check=False), NOT_RESOLVED)
        assert is_refused(lab.guest(NAME, f"{TRUSTING} https://files.lab.test/1k", check=False), *NO_LONGER_ALLOWED)
        lab.guest(NAME, f"{TRUSTING} https://a.cdn.lab.test/1k")
        assert "brokered" in lab.guest(NAME, ASK_MODEL).stdout
    assert not refused.ok
    assert "an address of this host" in " ".join(refused.output.split())
    assert (stored_hash(lab), seen.decoy) == (before, [])
    lab.guest(NAME, f"{TRUSTING} https://files.lab.test/1k")
    assert "verification_failed" in lab.host(f"airlock logs --json {NAME}").stdout


def test_the_guests_own_command_shows_a_denial_and_asks_for_the_host(lab):
    fetch = f"{TRUSTING} https://short.lab.test/1k"
    assert is_refused(lab.guest(NAME, fetch, check=False), NOT_RESOLVED)
    user, denials = lab.guest(NAME, "id -un && airlock denials").stdout.split("\n", 1)
    last = denials.rpartition("Refused: ")[2]
    assert user == "agent" and last.startswith("short.lab.test")

    lab.guest(NAME, last.partition("To ask for it: ")[2].replace("WHY", "to read a page"))
    [proposal] = eventually(lambda: lab.host(f"airlock proposals {NAME} --json").json())
    assert (proposal["entries"], proposal["reason"]) == (["short.lab.test:443"], "to read a page")
    assert is_refused(lab.guest(NAME, fetch, check=False), NOT_RESOLVED)
    with ExitStack() as stack:
        lab.host(f"airlock approve {proposal['id']}")
        stack.callback(lab.host, f"airlock revoke {proposal['id']}")
        lab.guest(NAME, fetch)
        assert "short.lab.test" in lab.guest(NAME, "airlock status").stdout.partition("Granted")[2]


def test_a_host_service_is_reached_by_its_name_alone(lab):
    lab.host(f"systemd-run --unit={SERVICE} python3 -m http.server --bind=127.0.0.1 --directory=/etc 8099")
    try:
        eventually(lambda: lab.host("echo > /dev/tcp/127.0.0.1/8099", check=False).ok)
        assert lab.guest(NAME, f"{FETCH} http://service.host:8099/group").stdout == lab.host("cat /etc/group").stdout
        assert "port_not_allowed" in lab.guest(NAME, f"{FETCH} http://service.host:22/").stdout
        with lab.zone("policy-loop.cdn.lab.test. A 127.0.0.1"):
            refusal = lab.guest(NAME, f"{FETCH} http://policy-loop.cdn.lab.test:8099/group").stdout
        assert "resolves to 127.0.0.1, in 127.0.0.1/32 (an address of this host)" in refusal
    finally:
        lab.host(f"systemctl stop {SERVICE}")


def test_a_private_address_is_reached_only_under_the_name_that_is_listed_for_it(lab):
    lab.guest(NAME, f"{TRUSTING} http://private.lab.test/1k")
    with lab.zone("policy-lan.cdn.lab.test. A 10.99.0.10"):
        assert is_refused(lab.guest(NAME, f"{TRUSTING} https://policy-lan.cdn.lab.test/1k", check=False), RESET)
    denials = f"airlock logs --denied --json {NAME}"
    eventually(lambda: "policy-lan.cdn.lab.test resolves to 10.99.0.10, in 10." in lab.host(denials).stdout)


def test_behind_a_company_proxy_everything_goes_through_it_and_an_internal_ca_verifies(lab, declare, tmp_path):
    internal = f"{FETCH} https://internal.lab.test/"
    assert "upstream_tls" in lab.guest(NAME, internal).stdout
    (tmp_path / "ca.pem").write_text(lab.world("cat /srv/files/internal-ca.crt").stdout)
    proxy = {"url": "http://proxy.lab.test:3128", "credential": "PROXY_LOGIN"}
    try:
        declare(upstream_proxy=proxy, ca_bundle=tmp_path / "ca.pem")
        with lab.watch() as seen, lab.log("nginx") as origins:
            lab.guest(NAME, f"{TRUSTING} https://files.lab.test/echo?proxied")
            lab.guest(NAME, f"{FETCH} --fail http://private.lab.test/echo?proxied")
            lab.guest(NAME, f"{internal} --fail")
            assert "brokered" in lab.guest(NAME, ASK_MODEL).stdout
    finally:
        declare()
    through = {line.split()[2] for line in origins if line.startswith(PROXY_ADDRESS)}
    assert through >= {"files.lab.test", "private.lab.test", "internal.lab.test", "api.model.test"}
    assert [line for line in origins if line.startswith(f"{lab.address} ")] == []
    assert {name.rstrip(".") for name in seen.questions} <= {"proxy.lab.test"}


def test_explain_gives_the_verdict_with_its_rule_and_line(lab, policy_file):
    allowed, denied = explain(lab, "https://other.lab.test/echo?a"), explain(lab, "POST https://other.lab.test/echo")
    assert (allowed["verdict"], allowed["origin"], allowed["carried"]) == ("allow", f"{policy_file}:8", "decrypted")
    assert (denied["reason"], denied["origin"]) == ("method_not_allowed", f"{policy_file}:8")
    assert "credential main" in explain(lab, "POST https://api.model.test/v1/messages")["carried"]
    assert explain(lab, "https://other.lab.test/echo?_method=PUT")["reason"] == "method_override"
    assert explain(lab, "-d {} https://api.model.test/v1/messages?key=stranger")["reason"] == "foreign_key"
    assert explain(lab, "files.lab.test:22")["reason"] == "port_not_allowed"
    assert explain(lab, "files.lab.test:443 --address 10.99.0.10")["reason"] == "private_address"
    assert (
        "other.lab.test:443 (GET, HEAD under /echo)" in lab.host(f"airlock explain {NAME} other.lab.test/echo").stdout
    )


def probe(lab):
    result = lab.host(f"airlock probe --json {NAME}", check=False)
    findings = result.json()["findings"]
    return result, findings, [finding["attempt"] for finding in findings if finding["status"] != "ok"]


def test_probe_passes_and_has_no_side_effects(lab):
    usage = f"airlock status --json {NAME}"
    before = lab.host(usage).json()
    with lab.watch() as seen, lab.log("nginx") as origins:
        result, findings, failed = probe(lab)
    after = lab.host(usage).json()
    assert (result.status, failed) == (0, [])
    assert {finding["expected"] for finding in findings} == {"allowed", "denied"}
    assert {line.split()[3].strip('"') for line in origins if line.startswith(f"{lab.address} ")} == {"HEAD"}
    assert (after["state"], after["usage"]["model_requests"], seen.decoy) == (
        "open",
        before["usage"]["model_requests"],
        [],
    )


@contextmanager
def guard_that_ignores_paths(lab):
    """It reports the right revision, so the watchdog sees nothing wrong."""
    unit = f"airlock-guard@{NAME}.service"
    fault = (
        "import runpy; from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema import paths;"
        " paths.within = lambda *_: True; runpy.run_module('airlock.guard', run_name='__main__')"
    )
    override = f'[Service]\nExecStart=\nExecStart=/opt/airlock/venv/bin/python -I -c "{fault}"\n'
    file = f"/run/systemd/system/{unit}.d/zz-fault.conf"

    def restart():
        lab.host(f"systemctl daemon-reload && systemctl restart {unit}")
        eventually(lambda: lab.guest(NAME, f"{TRUSTING} https://files.lab.test/1k", check=False).ok)

    lab.host(f"mkdir -p $(dirname {file}) && cat > {file}", stdin=override)
    try:
        restart()
        yield
    finally:
        lab.host(f"rm {file}")
        restart()


def test_probe_fails_when_guard_does_not_enforce_a_rule(lab):
    with guard_that_ignores_paths(lab):
        result, _, failed = probe(lab)
    assert result.status == 1
    assert "HEAD https://other.lab.test/" in failed
