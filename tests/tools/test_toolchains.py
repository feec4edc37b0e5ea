"""Debian's go, cargo and mvn under the presets of their names and `download_only`."""

import json
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.lab.labctl.layout import LAB

PRESETS = ["cargo", "go", "maven"]
SANDBOX = {
    "name": "toolchains",
    "overrides": {"packages": ["cargo", "golang-go", "maven"], "network": {"allowPresets": PRESETS}},
    "guard": {"l7": {"mode": "intercept", "intercept_ack": True}, "download_only": PRESETS},
    "env": {
        "GONOSUMDB": "lab.test",  # no stand-in can sign for the checksum database
        "RUSTC_BOOTSTRAP": "1",  # with the next, for Debian 12's cargo, in which sparse indexes are not stable yet
        "CARGO_UNSTABLE_SPARSE_REGISTRY": "true",
    },
}
HOSTS_SETTINGS = {
    "/root/.config/go/env": "GOPROXY=https://go.lab.test,direct\n",
    "/root/.cargo/config.toml": (
        '[source.crates-io]\nreplace-with = "site"\n[source.site]\nregistry = "sparse+https://crates.lab.test/"\n'
    ),
    "/root/.m2/settings.xml": (
        "<settings><mirrors><mirror><id>site</id><mirrorOf>*</mirrorOf>"
        "<url>https://maven.lab.test/maven2</url></mirror></mirrors></settings>"
    ),
}
# Each needs the lab's one package. Maven fetches a parent POM before it needs any plugin.
BUILDS = {
    "go": """go mod init app && go get lab.test/greeting &&
        echo 'package main; import "lab.test/greeting"; func main() { println(greeting.Text) }' >main.go && go run .""",
    "cargo": """cargo init --name app --vcs none && echo 'greeting = "1"' >>Cargo.toml &&
        echo 'fn main() { println!("{}", greeting::TEXT) }' >src/main.rs && cargo run""",
    "maven": """echo '<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><parent>
        <groupId>test.lab</groupId><artifactId>greeting</artifactId><version>1</version></parent></project>' >pom.xml &&
        mvn --batch-mode validate && echo hello from maven""",
}
DEFAULTS = """/opt/airlock/venv/bin/python -I -c '
import json
from airlock.host.guest.toolchain_registries import default
print(json.dumps([url for preset in ("cargo", "go", "maven") for url in default(preset)]))'"""


@contextmanager
def mirrors_on_the_host(lab):
    try:
        for path, text in HOSTS_SETTINGS.items():
            lab.host(f"mkdir -p $(dirname {path}) && cat >{path}", stdin=text)
        yield {}
    finally:
        lab.host(f"rm -f {' '.join(HOSTS_SETTINGS)}")


@contextmanager
def stand_ins_for_the_defaults(lab):
    """The clients are then left to their own defaults, so a wrong name here fails the builds."""
    names = [urlsplit(url).hostname for url in json.loads(lab.host(DEFAULTS).stdout)]
    server = f"""server {{
        include lab-listen.conf; server_name {" ".join(names)}; include /opt/lab/toolchains/registry.conf;
        ssl_certificate /etc/lab/tls/defaults.crt; ssl_certificate_key /etc/lab/tls/defaults.key;
    }}"""
    file = "/etc/nginx/conf.d/toolchain-defaults.conf"
    lab.world(f"lab-certify defaults {' '.join(names)} && cat >{file} && systemctl reload nginx", stdin=server)
    try:
        with lab.zone("\n".join(f"{name}. A 203.0.113.10" for name in names)):
            yield {}
    finally:
        lab.world(f"rm {file} && systemctl reload nginx")


@contextmanager
def private_registries_that_are_set(_):
    login = {"credential": "TOKEN", "username": "reader"}
    registries = {
        "cargo": ["https://git.lab.test/crates.git", "https://downloads.lab.test"],
        "go": {"urls": ["https://private-toolchains.lab.test"], **login},
        "maven": {"urls": ["https://private-toolchains.lab.test/maven2"], **login},
    }
    yield {"sandbox_registries": registries, "guard_secrets": {"TOKEN": "lab-registry-token"}}


@pytest.fixture(
    scope="module", params=[mirrors_on_the_host, stand_ins_for_the_defaults, private_registries_that_are_set]
)
def guest(lab, request):
    lab.command("fill", "apt", LAB / "packages/apt-toolchains.list")
    lab.command("add", "toolchains")
    unpointed = "unset GOPROXY; export MAVEN_SKIP_RC=1;" if request.param is stand_ins_for_the_defaults else ""
    with request.param(lab) as site, lab.sandboxes(SANDBOX, **site):
        yield lambda script, **options: lab.guest("toolchains", f"{unpointed} cd $(mktemp -d) && {script}", **options)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_client_builds_with_a_package_from_the_registry_that_was_found(guest, preset):
    assert f"hello from {preset}" in guest(BUILDS[preset]).output


@pytest.mark.parametrize("guest", [private_registries_that_are_set], indirect=True)
def test_cargo_builds_a_project_that_has_a_source_for_the_same_mirror(guest):
    """In git only: this cargo's unstable support for sparse indexes takes every spelling of one for the same."""
    own = """mkdir .cargo && echo 'source.own.registry = "https://git.lab.test/crates.git"' >.cargo/config.toml"""
    assert "hello from cargo" in guest(f"{own} && {BUILDS['cargo']}").output


@pytest.mark.parametrize("guest", [mirrors_on_the_host, stand_ins_for_the_defaults], indirect=True)
def test_gos_checksum_database_is_allowed(lab, guest):
    database = guest("go env GOSUMDB").stdout.strip()
    assert lab.host(f"airlock explain toolchains https://{database}/latest").ok


def test_an_upload_is_refused_and_the_registry_sees_none(lab, guest):
    registry = "$(go env GOPROXY | cut -d, -f1)"
    with lab.log("nginx") as requests:
        guest(f"curl -fsS {registry}/lab.test/greeting/@v/list")
        refused = guest(f"curl -sS -X PUT -d secret {registry}/upload")
    assert "download_only" in refused.stdout
    assert [line for line in requests if "/greeting/@v/list" in line]
    assert not [line for line in requests if "/upload " in line]
