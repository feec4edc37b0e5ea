"""Debian's Docker and podman in a sandbox with `nesting`, run by the guest's user."""

import pytest

from tests.lab.labctl.layout import LAB

IMAGE = "images.lab.test/debian"
PACKAGES = ["docker.io", "podman", "uidmap", "slirp4netns", "fuse-overlayfs"]
SITE = {
    "guard_boundary": {"public_cidrs": ["203.0.113.0/24", "2001:db8:113::/64"], "allow_nesting": True},
    "sandbox_registries": {"apt": "https://apt.lab.test/debian"},
}
# Podman's own network needs /dev/net/tun, which on the lab's machine may be for its root alone.
OPTIONS = {"docker": "", "podman": "--network=host"}
# The image has no CA, and its apt sources name a host that the policy does not allow.
DOCKERFILE = f"""\
FROM {IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl
RUN curl -fsS https://files.lab.test/1k -o /fetched
"""


def sandbox(**network):
    presets, hosts = ["apt", "pypi"], ["images.lab.test", "files.lab.test"]
    allowed = {"allowPresets": presets, "allow": [f"{host}:443" for host in hosts]}
    guard = {"l7": {"mode": "intercept", "intercept_ack": True}, "download_only": [*presets, *hosts]}
    overrides = {"packages": PACKAGES, "network": allowed | network}
    return {"name": "nested", "image": "lab/debian", "nesting": True, "overrides": overrides, "guard": guard}


@pytest.fixture(scope="module")
def guest(lab):
    lab.command("fill", "apt", LAB / "packages/apt-containers.list")
    lab.command("add", "images")
    with lab.sandboxes(sandbox(), **SITE):
        assert lab.guest("nested", "id -un").stdout == "agent\n"
        for engine, options in OPTIONS.items():
            lab.guest("nested", f"{engine} pull {IMAGE} && {engine} build {options} -t app -", stdin=DOCKERFILE)
        yield lambda script, **options: lab.guest("nested", script, **options)


@pytest.fixture(params=list(OPTIONS))
def engine(request):
    return request.param


@pytest.fixture
def run(engine):
    return f"{engine} run --rm {OPTIONS[engine]}"


def test_a_build_installs_a_package_and_trusts_a_host_that_guard_decrypts(guest, run):
    assert guest(f"{run} app stat --format=%s /fetched").stdout == "1024\n"
    images_own_roots = "--cacert /etc/ssl/certs/ca-certificates.crt"
    assert "SSL certificate" in guest(f"{run} app curl {images_own_roots} https://files.lab.test/", check=False).stderr


def test_pip_in_a_build_of_buildkit_uses_the_sites_index(guest):
    steps = "FROM app\nRUN apt-get install -y --no-install-recommends python3-pip && pip download --no-deps httptools\n"
    assert "Successfully downloaded httptools" in guest("DOCKER_BUILDKIT=1 docker build -", stdin=steps).output


def test_the_image_holds_nothing_of_the_sandbox(guest, engine):
    exported = f"{engine} export $({engine} create app true)"
    named = [path for path in guest(f"{exported} | tar -t").stdout.split() if "airlock" in path]
    assert named == ["etc/apt/trusted.gpg.d/airlock-lab.gpg"]  # which the base image has
    assert "http://blocked.lab.test/debian" in guest(f"{exported} | tar -xO etc/apt/sources.list").stdout
    assert "airlock" not in guest(f"{engine} image inspect app").stdout


def test_a_command_that_joins_a_running_container_trusts_the_ca_too(guest, engine, run):
    container = guest(f"{run} --detach --stop-signal=KILL app sleep 600").stdout.strip()
    try:
        assert guest(f"{engine} exec {container} curl -fsS https://files.lab.test/1k | wc -c").stdout == "1024\n"
    finally:
        guest(f"{engine} stop {container}")


def test_a_containers_own_variable_wins(guest, run):
    assert guest(f"{run} -e SSL_CERT_FILE=mine app printenv SSL_CERT_FILE").stdout == "mine\n"


def test_a_container_reaches_only_what_the_policy_allows(lab, guest, run):
    curl = f"{run} app curl -fsS -o /dev/null"
    with lab.watch() as seen:
        guest(f"{curl} https://files.lab.test/1k")
        assert "Could not resolve host" in guest(f"{curl} https://decoy.lab.test/", check=False).stderr
        assert "403" in guest(f"{curl} http://203.0.113.66/", check=False).stderr
    assert seen.decoy == []


def test_a_push_is_refused_and_the_registry_sees_none(lab, guest, engine):
    with lab.log("nginx") as requests:
        pushed = guest(f"{engine} tag app {IMAGE}:mine && {engine} push {IMAGE}:mine", check=False)
    assert not pushed.ok and "download_only" in pushed.output
    assert [line for line in requests if " images.lab.test " in line and "/uploads/" in line] == []


def test_with_no_look_ups_an_engine_and_its_containers_take_the_proxy(lab, guest):
    lab.play(SITE | {"sandbox_instances": [sandbox(dns={"disabled": True})]})
    for engine, options in OPTIONS.items():
        guest(f"{engine} pull {IMAGE} && {engine} run --rm {options} {IMAGE} apt-get update --error-on=any")
