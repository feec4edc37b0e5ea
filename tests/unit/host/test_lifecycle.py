"""What each command does or refuses in each state, and the state that results."""

import fcntl
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from airlock.host.backends.interface import Power
from airlock.host.layout import SandboxPaths
from airlock.host.operations import first_boot, lifecycle, quarantine
from airlock.host.operations.instance import Instance
from airlock.library.backend import Failure
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import NAME, FakeHost

STATES = ("absent", "provisioning", "stopped", "cut", "open", "quarantined")
IN_A_REFUSAL = {"cut": "running", "open": "running"}
# The state that results from each of STATES, or - where the command is refused.
RESULTS = {
    "start {}":                "-           -            open        open        open        -",
    "stop {}":                 "-           provisioning stopped     stopped     stopped     -",
    "exec {} true":            "-           -            -           cut         open        -",
    "open {} --for=1m":        "-           -            stopped     open        open        -",
    "snapshot create {} new":  "-           -            stopped     cut         open        -",
    "snapshot delete {} old":  "-           -            stopped     cut         open        -",
    "snapshot restore {} old": "-           -            stopped     open        open        quarantined",
    "quarantine {}":           "quarantined quarantined  quarantined quarantined quarantined quarantined",
    "release {}":              "-           -            -           -           -           open",
    "rm {}":                   "removed     removed      removed     removed     removed     -",
}  # fmt: skip
CASES = [(command, *case) for command, row in RESULTS.items() for case in zip(STATES, row.split(), strict=True)]


@pytest.fixture
def host(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    return FakeHost(monkeypatch, tmp_path)


@pytest.mark.parametrize(("command", "before", "after"), CASES)
def test_a_command_leads_to_its_state_or_is_refused_and_changes_nothing(host, command, before, after):
    host.bring_to(before)
    assert host.state() == before
    instance = (host.backend.state, list(host.backend.taken))
    result = host.airlock(command)
    if after == "-":
        assert result.exit_code and f"{NAME} while it is {IN_A_REFUSAL.get(before, before)}; " in result.output
        assert (host.state(), host.backend.state, host.backend.taken) == (before, *instance)
    else:
        assert (result.exit_code, host.state()) == (0, after), result.output


@pytest.mark.parametrize("before", STATES)
def test_only_a_new_instance_is_provisioned(host, before):
    host.bring_to(before)
    if before == "provisioning":
        host.locked(first_boot.first_boot)
        assert host.state() == "open"
    else:
        with pytest.raises(Failure, match=f"cannot provision {NAME} while it is {IN_A_REFUSAL.get(before, before)}"):
            host.locked(first_boot.first_boot)


@pytest.mark.parametrize("before", ["provisioning", "stopped", "cut", "open"])
def test_a_release_returns_to_where_the_quarantine_began(host, before):
    host.bring_to(before)
    host.succeeds("quarantine {}")
    assert host.backend.state is not Power.RUNNING
    host.succeeds("release {}")
    assert host.state() == ("open" if before == "cut" else before)


def test_a_guest_that_is_booted_only_to_be_read_counts_as_stopped(host):
    host.bring_to("stopped")
    host.locked(Instance.start_offline)
    assert (host.backend.state, host.guard_runs, host.state()) == (Power.RUNNING, False, "stopped")
    assert "while it is stopped" in host.airlock("exec {} true").output
    host.succeeds("start {}")
    host.succeeds("exec {} true")


def test_nobody_enters_a_guest_before_it_has_its_settings(host):
    host.bring_to("provisioning")
    host.locked(first_boot.first_boot)
    assert "does not have its settings yet" in host.airlock("exec {} true").output
    host.succeeds("start {}")
    host.succeeds("exec {} true")


@pytest.mark.parametrize(("before", "after"), [("open", "removed"), ("quarantined", "quarantined")])
def test_the_end_of_a_ttl_removes_no_quarantined_sandbox(host, before, after):
    host.bring_to(before)
    host.store.amend(expires=1.0)
    host.succeeds("host expire {}")
    assert host.state() == after


@pytest.mark.parametrize("deletion", [lifecycle.remove, lifecycle.create])
def test_a_quarantine_that_comes_as_the_guest_stops_prevents_its_deletion(host, deletion):
    host.bring_to("open")
    stop = host.backend.stop

    def quarantine_and_stop(name, force):
        quarantine.impose(host.store, quarantine.new_record("a canary", "root"))
        stop(name)

    host.backend.stop, host.backend.image_digest = quarantine_and_stop, lambda image, virtual: ("digest", image)
    with pytest.raises(Failure, match="while it is quarantined"):
        host.locked(deletion)
    assert (host.state(), host.backend.state, host.backend.taken) == ("quarantined", Power.STOPPED, ["old"])
    assert "quarantined" in host.journalled() and "removed" not in host.journalled()


def test_a_quarantine_that_comes_during_the_deletion_is_told_that_there_is_no_sandbox(host, monkeypatch):
    host.bring_to("open")
    delete, flock, asked, results = host.backend.delete, fcntl.flock, threading.Event(), []

    def flock_that_tells(file, operation):
        """Tells when the other thread has to wait for a lock."""
        try:
            flock(file, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            asked.set()
            flock(file, operation)

    def quarantine_and_delete(name):
        monkeypatch.setattr(fcntl, "flock", flock_that_tells)
        results.append(pool.submit(host.airlock, "quarantine {}"))
        assert asked.wait(60)
        delete(name)

    host.backend.delete = quarantine_and_delete
    with ThreadPoolExecutor() as pool:
        host.locked(lifecycle.remove)
    assert f"this host has no sandbox {NAME}" in results[0].result().output
    assert host.state() == "removed"
    assert "removed" in host.journalled() and "quarantined" not in host.journalled()


def test_a_quarantine_record_that_was_never_stored_goes_with_its_sandbox(host):
    host.bring_to("stopped")
    host.store.paths.spooled(quarantine.new_record("a canary", "watchdog").incident, pause=False).touch()
    assert len(host.store.paths.all_spooled()) == 1
    host.locked(lifecycle.remove)
    assert (host.state(), host.store.paths.all_spooled()) == ("removed", [])


@pytest.mark.parametrize("step", ["network.units.stop", "network.units.forget", "journal.Journal.append"])
def test_a_removal_that_was_killed_is_taken_up_again(host, monkeypatch, step):
    host.bring_to("stopped" if step.endswith("append") else "open")

    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"airlock.host.{step}", killed)
        host.locked(lifecycle.remove)
    assert host.state() in ("stopped", "absent")
    host.succeeds("rm {}")
    assert (host.state(), host.backend.state, host.journalled().count("removed")) == ("removed", None, 1)


def test_exec_loads_none_of_the_policy_code():
    program = "import sys, airlock.cli.enter, airlock.host.backends.incus.backend; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "airlock.host.operations.sessions" in loaded
    assert not {"airlock.library.policy", "airlock.library.compiler", "airlock.library.profile"} & set(loaded)


def test_ctrl_z_is_ignored_only_while_the_lock_is_held(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    with lifecycle.holding(SandboxPaths(NAME)):
        assert signal.getsignal(signal.SIGTSTP) == signal.SIG_IGN
    assert signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
