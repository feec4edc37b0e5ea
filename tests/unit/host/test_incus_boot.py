"""How the wait for an Incus VM's agent ends, and what its stop leaves."""

from itertools import count
from types import SimpleNamespace

import pytest

from airlock.host.backends.incus import backend
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure, Result
from tests.unit.approvals.helpers import use_folder

SILENT, ANSWERS = Result(1, "", "VM agent isn't currently running"), Result(0, "", "")


@pytest.fixture
def agent(monkeypatch, tmp_path):
    """What the agent has yet to answer. After that it is silent. Each look at the clock takes a minute."""
    use_folder(monkeypatch, tmp_path)
    answers = []
    monkeypatch.setattr(backend, "time", SimpleNamespace(monotonic=count(step=60).__next__, sleep=lambda _: None))
    monkeypatch.setattr(backend.Incus, "run", lambda *_: answers.pop(0) if answers else SILENT)
    return answers


def test_it_lasts_until_the_agent_answers(agent):
    agent += [SILENT, SILENT, ANSWERS, ANSWERS]
    backend.Incus()._await_agent("box")
    assert agent == [ANSWERS]


def test_a_quarantine_ends_it_at_once(agent):
    agent += [SILENT, ANSWERS]
    record = SandboxPaths("box").quarantine
    record.parent.mkdir(parents=True)
    record.touch()
    with pytest.raises(Failure, match="quarantined as it booted"):
        backend.Incus()._await_agent("box")


@pytest.mark.usefixtures("agent")
def test_an_agent_that_never_starts_is_a_failure_that_names_the_consoles_log():
    with pytest.raises(Failure, match=r"/var/log/incus/airlock_box/console\.log"):
        backend.Incus()._await_agent("box")


def test_a_stop_detaches_the_folders_that_incus_left_mounted_and_no_other(monkeypatch, tmp_path):
    for left in ("airlock_box/disk.airlock--mount--0.shared", "airlock_box/config.mount", "airlock_other/disk.x"):
        (tmp_path / "devices" / left).mkdir(parents=True)
    calls = []
    monkeypatch.setenv("INCUS_DIR", str(tmp_path))
    monkeypatch.setattr(backend, "call", lambda *argv: calls.append(argv))
    monkeypatch.setattr(backend.Incus, "power", lambda *_: backend.Power.STOPPED)
    backend.Incus().stop("box")
    assert calls == [("umount", "--lazy", f"{tmp_path}/devices/airlock_box/disk.airlock--mount--0.shared")]
