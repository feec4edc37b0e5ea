"""A guest that ends by itself just as it is to be killed."""

from contextlib import nullcontext

import pytest

from airlock.host.backends.incus import backend
from airlock.host.backends.interface import Power
from airlock.library.backend import Failure


def refusing(monkeypatch, powers):
    def refuse(*arguments):
        raise Failure("container is not running")

    incus = backend.Incus()
    monkeypatch.setattr(incus, "_change", refuse)
    monkeypatch.setattr(incus, "_writing", lambda name: nullcontext())
    monkeypatch.setattr(incus, "power", lambda name: powers.pop(0))
    monkeypatch.setattr(backend, "_detach_folders", lambda name: None)
    monkeypatch.setattr(backend.time, "sleep", lambda seconds: None)
    return incus


def test_it_counts_as_stopped_once_incus_has_cleared_up(monkeypatch):
    powers = [Power.RUNNING] * 3 + [Power.STOPPED]
    refusing(monkeypatch, powers).stop("box", force=True)
    assert powers == []


def test_one_that_goes_on_running_is_a_failure(monkeypatch):
    monkeypatch.setattr(backend, "_CLEAR_UP_SECONDS", -1)
    with pytest.raises(Failure, match="not running"):
        refusing(monkeypatch, [Power.RUNNING] * 2).stop("box", force=True)
