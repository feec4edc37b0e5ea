"""What `airlock doctor` makes of a sandbox that does not run, and of each way in which AppArmor can be missing."""

import json

import pytest

from airlock.host.backends.incus import confinement
from airlock.host.backends.interface import Power
from airlock.library.host_setup import kernel
from tests.unit.approvals.helpers import run
from tests.unit.host.two_sandboxes import Host

DISABLED = {"type": "AppArmor support has been disabled", "last_message": "Manually disabled", "location": "here"}
CONFINED = "incus-airlock_hurt_</var/lib/incus>//&:incus-airlock_hurt_<var-lib-incus>:unconfined (enforce)\n"
# What is removed or written, what Incus warns of, and the cause and cure that doctor must give.
MISSING = {
    "not built": ({"security": None, "enabled": None}, [], "has no AppArmor", "own kernel"),
    "turned off": ({"security": None, "enabled": "N\n"}, [], "turned off", "apparmor=0"),
    "no securityfs": ({"security": None}, [], "reach", "mount securityfs"),
    "no parser": ({"parser": None}, [], "apparmor_parser is missing", "site.yml"),
    "Incus without it": ({}, [DISABLED | {"status": "acknowledged"}], "Manually disabled", "restart incus"),
    "a guest without it": ({"7/attr/apparmor/current": "unconfined\n"}, [], "hurt", "airlock restart"),
}


@pytest.fixture
def host(monkeypatch, tmp_path):
    (tmp_path / "host").mkdir()
    host = Host(monkeypatch, tmp_path / "host")
    host.play()
    return host


def finding(subject):
    done = run("doctor", "--json")
    (found,) = (each for each in json.loads(done.stdout) if each["subject"] == subject)
    assert done.exit_code == 1 or found["verdict"] != "fail"
    return found["verdict"], found["detail"]


@pytest.mark.parametrize("power", [Power.STOPPED, Power.FROZEN])
def test_a_sandbox_that_should_run_and_does_not_fails_until_the_cure(host, power):
    host.backend.by_name["hurt"].state = power
    verdict, detail = finding("sandbox hurt")
    assert verdict == "fail" and "`airlock start hurt`" in detail
    assert finding("sandbox fine") == ("ok", "open")
    host.succeeds("start", "hurt")
    assert finding("sandbox hurt") == ("ok", "open")


def test_a_sandbox_that_was_stopped_is_no_fault_unless_that_was_for_want_of_keeping_its_work(host):
    host.succeeds("stop", "hurt")
    assert finding("sandbox hurt") == ("ok", "stopped")
    host.store.amend(overdue="no room")
    verdict, detail = finding("sandbox hurt")
    assert verdict == "warn" and "no room" in detail


@pytest.mark.parametrize("way", MISSING)
def test_missing_apparmor_fails_with_its_cure_and_warns_where_the_inventory_accepts_it(
    host, monkeypatch, tmp_path, way
):
    changes, warned, cause, cure = MISSING[way]
    warnings = [DISABLED | {"status": "resolved"}, DISABLED | {"status": "new", "location": "another member"}]
    answers = {"": {"environment": {"server_name": "here"}}, "/warnings": warnings, "/instances/hurt/state": {"pid": 7}}
    label = tmp_path / "7/attr/apparmor/current"
    label.parent.mkdir(parents=True)
    label.write_text(CONFINED)
    (tmp_path / "security").mkdir()
    (tmp_path / "enabled").write_text("Y\n")
    (tmp_path / "parser").touch()
    for name, file in {"_APPARMOR": "security", "_APPARMOR_ENABLED": "enabled", "WITHOUT_APPARMOR": "accepted"}.items():
        monkeypatch.setattr(kernel, name, tmp_path / file)
    monkeypatch.setattr(kernel, "has_apparmor_parser", (tmp_path / "parser").exists)
    monkeypatch.setattr(confinement, "_PROCESSES", tmp_path)
    monkeypatch.setattr(confinement, "query", lambda path: answers.get(path.partition("?")[0]))
    host.backend.health_checks = lambda: {"AppArmor": confinement.CHECKS["AppArmor"]}
    assert finding("AppArmor")[0] == "ok"

    warnings += warned
    for name, text in changes.items():
        path = tmp_path / name
        path.write_text(text) if text else path.rmdir() if path.is_dir() else path.unlink()
    verdict, detail = finding("AppArmor")
    assert verdict == "fail" and cause in detail and cure in detail

    (tmp_path / "accepted").touch()
    verdict, detail = finding("AppArmor")
    assert verdict == "warn" and cause in detail
