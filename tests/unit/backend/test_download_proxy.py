"""The script and the settings that send a host's own downloads through its proxy."""

import subprocess
from urllib.parse import unquote, urlsplit

import pytest

from airlock.library.host_setup import download_proxy
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import UpstreamProxy

PROXY = UpstreamProxy("proxy.example", 3128, "LOGIN", ("*.inner.example", "10.0.0.0/8"))
PASSWORD = "p:a@s/s'\" $(word) %41#"


@pytest.fixture(autouse=True)
def script(monkeypatch, tmp_path):
    monkeypatch.setattr(download_proxy, "PYTHON", tmp_path / "python")
    return download_proxy.PYTHON


def seen_through(script, **env):
    lines = subprocess.check_output(["/bin/sh", script], env=env, text=True).splitlines()
    return dict(line.split("=", 1) for line in lines if "proxy=" in line.lower())


def test_any_password_arrives_whole_and_is_kept_for_a_run_that_gives_none(script):
    assert download_proxy.variables(PROXY, "") == {}
    wanted = download_proxy.variables(PROXY, f"corp\\me:{PASSWORD}")
    script.write_text(download_proxy.script(wanted, "/usr/bin/env"))
    assert seen_through(script) == wanted == download_proxy.variables(PROXY, "")
    url = urlsplit(wanted["https_proxy"])
    assert (unquote(url.username), unquote(url.password), url.hostname) == ("corp\\me", PASSWORD, "proxy.example")
    assert wanted["no_proxy"].endswith(",inner.example,10.0.0.0/8")
    assert download_proxy.variables(UpstreamProxy("2001:db8::1", 80), "")["http_proxy"] == "http://[2001:db8::1]:80"


def test_a_proxy_in_the_hosts_own_environment_wins(script):
    script.write_text(download_proxy.script(download_proxy.variables(PROXY, "me:secret"), "/usr/bin/env"))
    assert seen_through(script, HTTPS_PROXY="http://own.example") == {"HTTPS_PROXY": "http://own.example"}


@pytest.mark.parametrize("set_by", [{}, {"user.airlock.proxy": "another member"}])
def test_incus_keeps_a_proxy_that_somebody_else_gave_it(monkeypatch, set_by):
    config = {"core.proxy_https": "http://own.example"} | set_by

    def query(path, method="GET", body=None):
        config.update(body["config"] if body else {})
        return {"config": config}

    monkeypatch.setattr(download_proxy, "query", query)
    monkeypatch.setattr(download_proxy, "this_member", lambda: "here")
    wanted = download_proxy.variables(PROXY, "me:secret")
    assert [download_proxy.tell_incus(each) for each in (wanted, {})] == [False, False]
    assert config["core.proxy_https"] == "http://own.example"
    config.clear()
    assert [download_proxy.tell_incus(each) for each in (wanted, wanted, {})] == [True, False, True]
    assert not any(config.values())
