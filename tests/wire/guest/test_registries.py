"""Finding registries and pointing clients at them. test_stock_images.py has the whole way, from an inventory."""

import base64
from http.server import SimpleHTTPRequestHandler

import pytest

from airlock.host.guest.configuration import configure
from airlock.host.guest.discovery import discover_registries
from airlock.host.guest.packages import install_packages
from airlock.host.guest.shell import GuestError
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.registries import Registry
from tests.wire.guest.helpers import settings

SOURCES = """\
Types: deb
# http://comment.test/debian
URIs: http://me:secret@main.test/debian/
Suites: stable
Components: main

Types: deb
URIs: http://main.test/debian-security
Suites: stable-security
Components: main
"""


def found(guest, preset):
    return discover_registries("guest", [preset], guest.shell)[preset].urls


def test_apt_sources_are_found_without_user_info_and_left_as_they_are(debian):
    debian.write("/etc/apt/sources.list.d/debian.sources", SOURCES)
    registries = discover_registries("guest", ["apt", "github"], debian.shell)
    configure(debian.shell, settings(registries=registries))
    assert registries == {"apt": Registry(("http://main.test/debian", "http://main.test/debian-security"))}
    assert debian.sh("cat /etc/apt/sources.list.d/debian.sources") == SOURCES


def test_apt_follows_the_mirrors_that_are_set_and_keeps_other_sources(debian):
    debian.write("/etc/apt/sources.list.d/debian.sources", SOURCES)
    debian.write("/etc/apt/sources.list.d/vendor.list", "deb http://vendor.test/apt stable main\n")
    for host in ("one.test", "two.test"):
        mirrors = (f"https://{host}/main", f"https://{host}/security")
        configure(debian.shell, settings(registries={"apt": Registry(mirrors)}))
        assert found(debian, "apt") == (*mirrors, "http://vendor.test/apt")


def test_apk_is_pointed_at_the_mirror_that_is_set(alpine):
    alpine.write(
        "/etc/apk/repositories", "https://cdn.test/alpine/v3.22/main\n@e http://cdn.test/alpine/edge/testing\n"
    )
    configure(alpine.shell, settings(registries={"apk": Registry(("https://m.test/a/",))}))
    assert alpine.sh("cat /etc/apk/repositories") == "https://m.test/a/v3.22/main\n@e https://m.test/a/edge/testing\n"


def test_an_image_with_no_known_package_manager_is_refused(alpine):
    with pytest.raises(GuestError, match="apt, dnf or apk"):
        install_packages(alpine.shell, ["git"])


def test_a_preset_that_no_client_knows_names_the_variable_to_set(alpine):
    with pytest.raises(GuestError, match=r"set sandbox_registries\.apt"):
        found(alpine, "apt")


class Private(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:secret").decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="index"')
        return self.end_headers()


def test_pips_index_and_the_hosts_of_its_files_come_from_the_hosts_pip(alpine, serve, tmp_path, monkeypatch):
    (tmp_path / "simple/pip").mkdir(parents=True)
    links = ("https://files.test/a/pip-1.whl#sha256=0", "../../pip-2.tar.gz", "https://about.test/")
    (tmp_path / "simple/pip/index.html").write_text("".join(f'<a href="{link}">x</a>' for link in links))
    index = serve(tmp_path, Private) + "/simple"

    monkeypatch.setenv("PIP_INDEX_URL", index.replace("//", "//me:secret@"))
    assert found(alpine, "pypi") == (index, "https://files.test")

    monkeypatch.setenv("PIP_INDEX_URL", index.replace("//", "//me:mistaken@"))
    with pytest.raises(GuestError, match=r"set sandbox_registries\.pypi") as refusal:
        found(alpine, "pypi")
    assert "mistaken" not in str(refusal.value)


def point_npm(guest, host, placeholder="placeholder"):
    registries = {"npm": Registry((f"https://{host}",), "TOKEN", "ci")} if host else {}
    configure(guest.shell, settings(registries=registries, placeholders={"TOKEN": placeholder}))
    return guest.sh("cat /etc/airlock/npmrc")


def test_the_homes_npmrc_follows_the_registry_and_keeps_the_users_lines(alpine):
    first = point_npm(alpine, "one.test")
    assert alpine.sh("cat /home/agent/.npmrc; stat -c %u /home/agent/.npmrc") == first + "1000\n"
    as_npm_saves_it = first.replace("_auth=", '_auth="').rstrip() + '"\nprefix=/own\n'
    alpine.write("/home/agent/.npmrc", as_npm_saves_it)
    second = point_npm(alpine, "two.test", "another")
    assert "two.test" in second and alpine.sh("cat /home/agent/.npmrc") == second + "prefix=/own\n"
    point_npm(alpine, "")
    assert alpine.sh("cat /home/agent/.npmrc; ls -A /root") == "prefix=/own\n"


def test_an_npmrc_that_is_wholly_the_users_is_not_touched(alpine):
    alpine.write("/home/agent/.npmrc", "registry=https://own.test/")
    for host in ("one.test", "two.test"):
        point_npm(alpine, host)
    assert alpine.sh("cat /home/agent/.npmrc") == "registry=https://own.test/"


def test_a_home_that_is_a_mount_gets_no_clients_settings(alpine):
    alpine.sh("mkdir -p /proc /home/agent; mount -t proc proc /proc; mount -t tmpfs tmpfs /home/agent")
    npmrc = point_npm(alpine, "one.test")
    assert alpine.sh("ls -A /home/agent; cat /root/.npmrc") == npmrc
