from types import SimpleNamespace

import pytest

from airlock.host.guest.agents import INSTALLERS
from airlock.host.guest.discovery import image_registries
from airlock.host.guest.packages import install_packages
from airlock.host.guest.shell import GuestError, Shell
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure, Result
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import AGENTS


def guest_that_says(*results):
    replies = iter(results)
    return Shell(SimpleNamespace(run=lambda *_, **__: next(replies)), "box")


def test_what_a_failing_guest_says_is_short_and_inert():
    noise = "x" * 10**6 + "\x1b[2J\u202e{{ lookup('pipe', 'id') }}\r\nfailed"
    with pytest.raises(GuestError) as failure:
        install_packages(guest_that_says(Result(0, "apt\n", ""), Result(1, "", noise)), ["git"])
    message = str(failure.value)
    assert message.startswith("could not install git. The guest said: ")
    assert message.endswith("?[2J??? lookup('pipe', 'id') ?? failed")
    assert len(message) < 1000


@pytest.mark.parametrize(
    ("manager", "said"),
    [
        ("apk", "WARNING: fetching https://mirror.test/v3.22/main: temporary error (try again later)"),
        ("apk", "WARNING: updating and opening https://mirror.test/v3.24/main: DNS: name does not exist"),
        ("dnf", ">>> Curl error (6): Could not resolve hostname for https://mirror.test/repodata/repomd.xml"),
    ],
    ids=["apk 2", "apk 3", "dnf 5"],
)
def test_a_package_manager_whose_look_up_is_denied_is_told_of_its_preset(manager, said):
    with pytest.raises(GuestError, match=f"needs the preset {manager}"):
        install_packages(guest_that_says(Result(0, manager, ""), Result(1, "", said)), ["git"])


def test_a_guest_that_hangs_fails_only_its_own_step():
    def run(*_, **__):
        raise Failure("no answer in 120 seconds")

    with pytest.raises(GuestError, match="could not find the package manager: no answer"):
        install_packages(Shell(SimpleNamespace(run=run), "box"), ["git"])


def test_a_guest_cannot_name_a_preset_of_its_own_choosing():
    with pytest.raises(GuestError, match="apt, dnf or apk"):
        install_packages(guest_that_says(Result(0, "github\n", "")), ["git"])


def test_only_a_few_well_formed_urls_are_taken_from_an_image():
    urls = ["file:///srv", "http://a.test/$(id)", "http://[", *(f"http://h{number}.test/" for number in range(100))]
    registry = image_registries(guest_that_says(Result(0, "".join(f"apt {url}\n" for url in urls), "")))["apt"]
    assert registry.urls == tuple(f"http://h{number}.test" for number in range(16))


def test_every_agent_has_an_installer():
    assert INSTALLERS.keys() == AGENTS.keys()
