"""The guest scripts on roots that the lab has no image for."""

import json
from dataclasses import replace

import pytest

from airlock.certificates import new_authority
from airlock.host.guest.agents import INSTALLERS, install_agent
from airlock.host.guest.configuration import configure
from airlock.host.guest.provisioning import create_user
from airlock.host.guest.settings import environment
from airlock.host.guest.shell import GuestError
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import Credential, GuardPolicy
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Revision
from tests.wire.guest.helpers import CA, settings

EVERYTHING = "find /etc /home -type f | sort | xargs md5sum"


def test_busybox_is_enough_and_a_second_pass_changes_nothing(alpine):
    wanted = settings(agent="claude", placeholders={"ANTHROPIC_API_KEY": "p" * 40}, planted={"~/.aws/keys": "bait"})
    create_user(alpine.shell)
    configure(alpine.shell, wanted)
    before = alpine.sh(EVERYTHING)
    create_user(alpine.shell)
    configure(alpine.shell, wanted)

    assert alpine.sh(EVERYTHING) == before
    assert alpine.sh("id agent").startswith("uid=1000(agent) gid=1000(agent)")
    assert alpine.sh("cat /etc/airlock/ca-bundle.pem") == "the image's roots\n" + CA
    assert alpine.sh("cd /home/agent; stat -c %U . .aws .aws/keys .claude.json").split() == ["agent"] * 4
    assert json.loads(alpine.sh("cat /home/agent/.claude.json"))["customApiKeyResponses"]["approved"] == ["p" * 20]


def test_the_user_takes_its_ids_over_from_the_images_own(debian):
    debian.sh("sed -i '/^[^:]*:x:1000:/d' /etc/passwd /etc/group; useradd --uid 1000 --user-group stock")
    create_user(debian.shell)
    assert debian.sh("id 1000").startswith("uid=1000(agent) gid=1000(agent)")
    assert debian.sh("cat /etc/passwd /etc/shadow /etc/group /etc/gshadow | grep -c ^stock: || true") == "0\n"
    assert debian.sh("su agent -c 'echo $HOME'; stat -c %a /etc/shadow") == "/home/agent\n640\n"


def test_a_variable_reaches_a_login_shell_as_text(alpine):
    value = """$(touch /ran) `touch /ran` 'a' "b" \\n {{ 7 * 7 }} %s ü"""
    configure(alpine.shell, settings(env={"AWKWARD": value}))
    assert alpine.sh('. /etc/profile.d/airlock.sh; printf %s "$AWKWARD"; test ! -e /ran') == value


def test_a_variable_that_would_hide_a_placeholder_is_refused(alpine):
    with pytest.raises(GuestError, match=r"env sets TOKEN.*move it to secrets"):
        configure(alpine.shell, settings(env={"TOKEN": "x"}, placeholders={"TOKEN": "y"}))


def test_a_certificate_dropped_from_the_bundle_is_no_longer_trusted(debian):
    extra = new_authority("company").certificate
    configure(debian.shell, settings(ca_bundle="# Our root\r\n" + extra))
    assert extra in debian.sh("cat /etc/airlock/ca-bundle.pem")
    configure(debian.shell, settings())
    bundle = debian.sh("cat /etc/airlock/ca-bundle.pem")
    assert CA in bundle
    assert extra not in bundle
    assert bundle.count("BEGIN CERTIFICATE") > 50


def test_a_users_own_files_are_never_overwritten(alpine):
    alpine.write("/home/agent/.codex/config.toml", "mine")
    alpine.write("/workspace/.env", "mine")
    with pytest.raises(GuestError, match=r"/workspace/\.env exists already"):
        configure(alpine.shell, settings(agent="codex", planted={"/workspace/.env": "bait"}))
    assert alpine.sh("cat /workspace/.env /home/agent/.codex/config.toml") == "minemine"


def test_a_canary_file_that_the_guest_changed_does_not_fail_later_runs(alpine):
    wanted = settings(planted={"/srv/keys": "bait"})
    configure(alpine.shell, wanted)
    assert alpine.sh("cat /srv/keys; echo other >/srv/keys") == "bait\n"
    configure(alpine.shell, wanted)
    assert alpine.sh("cat /srv/keys") == "other\n"


def test_a_canary_file_that_holds_an_earlier_value_gets_the_new_one(alpine):
    for value in ("a" * 40, "b" * 40):
        configure(alpine.shell, settings(planted={"/srv/renewed": value}))
        assert alpine.sh("cat /srv/renewed") == f"{value}\n"


def test_git_offers_the_placeholder_to_the_bound_host_alone(debian):
    policy = GuardPolicy(credentials=(Credential("forge", "FORGE_TOKEN", ("forge.test",)),))
    configure(debian.shell, settings(Revision(policy), placeholders={"FORGE_TOKEN": "stand-in"}))
    ask = "echo url=https://%s/a.git | GIT_TERMINAL_PROMPT=0 git credential fill || true"
    assert "password=stand-in\n" in debian.sh(ask % "forge.test")
    assert debian.sh(ask % "other.test") == ""


def test_only_a_guest_without_dns_is_given_the_proxy():
    assert "https_proxy" not in environment(settings())
    assert environment(settings(Revision(dns_disabled=True)))["https_proxy"] == "http://198.18.0.1:3128"


def test_the_digest_follows_what_reaches_the_guest_and_nothing_else():
    assert settings(Revision(timeout_ms=2000)).digest == settings().digest
    assert settings(Revision(dns_disabled=True)).digest != settings().digest
    assert settings(env={"A": "b"}).digest != settings().digest


def test_an_agent_with_an_install_script_ends_up_on_every_users_path(debian, serve, tmp_path, monkeypatch):
    script = "mkdir -p ~/.local/bin; cd ~/.local/bin; printf '#!/bin/sh\\necho ran $1' >cursor-agent; chmod +x *"
    (tmp_path / "install").write_text(script)
    call = ("script_agent", "cursor-agent", serve(tmp_path) + "/install")
    monkeypatch.setitem(INSTALLERS, "cursor", replace(INSTALLERS["cursor"], call=call))
    create_user(debian.shell)
    install_agent(debian.shell, "cursor")
    (tmp_path / "install").unlink()
    install_agent(debian.shell, "cursor")
    assert debian.sh("su - agent -c 'cursor-agent once'") == "ran once\n"


STUB = "nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n"


def test_units_that_call_out_are_masked_once_and_the_images_own_version_of_one_stays(debian):
    units = "/etc/systemd/system"
    debian.write(f"{units}/chrony.service", "mine")
    configure(debian.shell, settings())
    assert debian.sh(f"readlink {units}/apt-daily.timer; cat {units}/chrony.service") == "/dev/null\nmine"
    debian.sh(f"rm {units}/apt-daily.timer")
    configure(debian.shell, settings())
    debian.sh(f"test ! -L {units}/apt-daily.timer")


@pytest.mark.parametrize(
    ("text", "command", "replaced"),
    [
        (STUB, "ln -s", True),
        (STUB, "cp", False),
        (STUB.replace("search .", "search corp.example"), "ln -s", False),
        ("nameserver 198.18.0.1\nsearch .\n", "ln -s", False),
    ],
)
def test_only_the_stock_link_to_systemd_resolved_is_replaced(alpine, text, command, replaced):
    alpine.write("/run/stub.conf", text)
    alpine.sh(f"{command} /run/stub.conf /etc/resolv.conf")
    configure(alpine.shell, settings())
    now = alpine.sh("cat /etc/resolv.conf")
    assert (now != text, "search" not in now) == (replaced, replaced) and now.startswith(text.splitlines()[0])
    assert alpine.sh("cat /run/stub.conf") == text
