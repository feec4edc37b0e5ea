"""Fedora, Alpine and Ubuntu guests, from an inventory's entry to each URL that their package managers ask for.

The play's steps, the builder, the guest's scripts and the policies are real. The instance is a root from `stock`, and
Guard is a server that asks the Decider about each request, under the policy that is stored at that moment.
"""

from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from airlock.host.guest.shell import Shell
from airlock.host.layout import SandboxPaths
from airlock.host.state.store import Store
from airlock.library.policy import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import built_in_profile
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.packages import MANAGERS, native_packages
from tests.unit.policy.helpers import NO_HOST
from tests.unit.templates import helpers
from tests.wire.guest import stock

FEDORA, NEXT_FEDORA, ALPINE, UBUNTU = stock.IMAGES
SHIPPED = Path(__file__).parents[3] / "inventory/group_vars/sandbox_hosts.yml"
# No image names these two: they come from the host's own clients, which would ask the internet.
OF_THE_HOST = {"npm": "https://npm.test", "pypi": "https://pypi.test/simple"}


class Host(helpers.Host):
    """It has one root, which a builder hands on to the sandbox that is copied from it."""

    def __init__(self, monkeypatch, folder):
        run = Shell.run
        super().__init__(monkeypatch, folder)
        monkeypatch.setattr(Shell, "run", run)
        self.backend.run, self.allowed, self.refused, self.decrypted = self._run, set(), set(), set()

    def declare(self, image, packages, presets=(), **registries):
        """The error, if the play fails for this sandbox."""
        overrides = {"packages": packages, "network": {"allowPresets": list(presets)}}
        entry = {"name": "box", "image": image, "overrides": overrides}
        return self.offer(sandboxes=[entry], registries=OF_THE_HOST | registries)["box"].error

    def installed(self):
        return {name.lower() for name in self.guest.sh("ls /opt").split()}

    def decide(self, host, *request):
        allowed = self._decider().request(host, *request).allowed
        (self.allowed if allowed else self.refused).add(host)
        return allowed

    def authority_for(self, host):
        if not self._decider().connect(host, 443).decrypt:
            return stock.PUBLIC
        self.decrypted.add(host)
        return helpers.vault(self.running).authority

    def _decider(self):
        return Decider(Store(SandboxPaths(self.running)).revision(), NO_HOST)

    def _run(self, name, *command, **options):
        self.running = name
        return self.guest.run(name, *command, **options)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """It has ShellCheck, and curl, which stands for all of the profile dev."""
    folder, dev = tmp_path_factory.mktemp("mirror"), ["curl", *built_in_profile("dev").packages]
    packages = {each: (native_packages(dev, each), native_packages(["shellcheck"], each)) for each in MANAGERS}
    stock.fill_mirror(folder, tmp_path_factory.mktemp("packages"), packages)
    return folder


@pytest.fixture
def host(image, mirror, monkeypatch, tmp_path, tmp_path_factory):
    with ExitStack() as stack:
        host = Host(monkeypatch, tmp_path)
        host.guest = stack.enter_context(stock.boot(image, tmp_path_factory.mktemp("guest") / "root"))
        stack.enter_context(stock.gate(mirror, host.decide, host.authority_for))
        yield host


@pytest.mark.parametrize(
    ("image", "install", "hosts"),
    [
        (FEDORA, "dnf install --assumeyes --refresh ShellCheck", {"dl.fedoraproject.org"}),
        (ALPINE, "apk add --quiet --no-cache --wait 1 shellcheck", {"dl-cdn.alpinelinux.org"}),
        (UBUNTU, "apt-get update && apt-get install --yes shellcheck", {"archive.ubuntu.com", "security.ubuntu.com"}),
    ],
    ids=["fedora", "alpine", "ubuntu"],
)
def test_the_shipped_template_gets_its_tools_and_its_user_can_install_more(host, image, install, hosts):
    shipped = next(each for each in yaml.safe_load(SHIPPED.read_text())["sandbox_templates"] if each["name"] == "shell")
    template = shipped | {"image": image, "users": [helpers.ALICE], "home_files": []}
    assert not host.offer(template, registries=OF_THE_HOST)["template shell"].error
    assert "curl" in host.installed() and (host.allowed, host.refused, host.decrypted) == (hosts, set(), set())

    name = host.runs("shell")
    host.guest.sh(install)
    assert "shellcheck" in host.installed() and (host.allowed, host.refused) == (hosts, set())
    assert host.decrypted == (set() if image == UBUNTU else hosts)  # Ubuntu's sources are plain HTTP
    assert helpers.vault(name).authority.certificate in host.guest.sh("cat /etc/airlock/ca-bundle.pem")
    assert host.guest.sh("id -u agent; id -Gn agent; cat /etc/hostname") == f"1000\nagent docker\n{name}\n"
    assert not any(host.decide(each, 443, "https", "PUT", "/upload") for each in hosts)
    assert not host.decide("mirrors.fedoraproject.org", 443, "https", "GET", "/metalink")


@pytest.mark.parametrize(("image", "preset"), [(NEXT_FEDORA, "dnf"), (ALPINE, "apk")])
def test_the_first_boot_needs_no_preset_and_a_later_package_names_the_one_that_it_needs(host, image, preset):
    assert not host.declare(image, ["curl"])
    reached = set(host.allowed)
    assert (host.installed(), host.refused) == ({"curl"}, set())

    assert f"needs the preset {preset}" in host.declare(image, ["curl", "shellcheck"])
    assert host.installed() == {"curl"} and host.refused and host.refused <= reached

    assert not host.declare(image, ["curl", "shellcheck"], [preset])
    assert (host.installed(), host.allowed) == ({"curl", "shellcheck"}, reached)


@pytest.mark.parametrize(
    ("image", "preset", "path"),
    [(FEDORA, "dnf", "pub/fedora/linux"), (ALPINE, "apk", "alpine"), (UBUNTU, "apt", "ubuntu")],
)
def test_a_sites_mirror_and_the_host_that_it_redirects_to_are_all_that_is_asked(host, image, preset, path):
    assert not host.declare(image, ["curl"], **{preset: [f"http://{stock.REDIRECTING}/{path}", "http://site.test"]})
    assert (host.installed(), host.allowed, host.refused) == ({"curl"}, {stock.REDIRECTING, "site.test"}, set())


@pytest.mark.parametrize("image", [ALPINE])
def test_a_redirect_to_a_host_that_is_not_listed_is_refused(host, image):
    assert "could not install curl" in host.declare(image, ["curl"], apk=f"http://{stock.REDIRECTING}/alpine")
    assert (host.installed(), host.allowed, host.refused) == (set(), {stock.REDIRECTING}, {"site.test"})


@pytest.mark.parametrize("image", [FEDORA])
def test_a_fedora_that_has_a_mirror_of_its_own_keeps_it(host, image):
    host.guest.sh("sed -i '/^metalink/d; s|^#baseurl=.*example|baseurl=https://site.test|' /etc/yum.repos.d/*")
    assert not host.declare(image, ["curl"], ["dnf"])
    assert (host.installed(), host.allowed, host.refused) == ({"curl"}, {"site.test"}, set())
    assert not host.decide("dl.fedoraproject.org", 443, "https", "GET", "/")
