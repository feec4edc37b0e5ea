"""An Incus instance exists only while no change to it is unfinished. tests/integration clears real leftovers away."""

import pytest

from airlock.host import files
from airlock.host.backends.incus import backend, images, leftovers, unfinished
from airlock.host.backends.interface import Power
from airlock.library.backend import Failure, Result
from tests.unit.host.test_id_ranges import PLAIN, daemon  # noqa: F401

CHANGES = {
    "create": (lambda incus: incus.create(PLAIN), ["box"]),
    "copy": (lambda incus: incus.images.copy("image", PLAIN), ["box"]),
    "rename": (lambda incus: incus.images.take("spare", PLAIN), ["box", "spare"]),
    "delete": (lambda incus: incus.delete("box"), ["box"]),
}


class PowerCut(BaseException):
    pass


@pytest.fixture
def incus(daemon, monkeypatch):  # noqa: F811
    daemon.holds(backend.config.definition(PLAIN))
    monkeypatch.setattr(backend.Incus, "settle", lambda *_: None)
    return backend.Incus()


def requests_end_in(monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(backend, "call", fail)
    monkeypatch.setattr(images, "query", fail)


@pytest.mark.parametrize("kind", CHANGES)
def test_a_name_is_marked_until_the_pool_is_on_disk(incus, monkeypatch, kind):
    (change, names), marked = CHANGES[kind], []
    monkeypatch.setattr(files, "flush_file_system", lambda _: marked.append(sorted(unfinished.names())))
    change(incus)
    assert (marked[0], unfinished.names()) == (names, [])


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_that_is_cut_short_leaves_no_instance_and_the_next_deletion_clears_it(incus, monkeypatch, kind):
    (change, names), cleared = CHANGES[kind], []
    requests_end_in(monkeypatch, PowerCut())
    with pytest.raises(PowerCut):
        change(incus)
    assert [incus.power(name) for name in (*names, "other")] == [*[None] * len(names), Power.STOPPED]
    monkeypatch.setattr(leftovers, "clear", lambda name, member: cleared.append(name))
    incus.delete("box")
    assert (cleared, unfinished.former_name("box")) == (["box"], names[-1])


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_that_incus_refuses_condemns_nothing(incus, monkeypatch, kind):
    requests_end_in(monkeypatch, Failure("it is protected"))
    with pytest.raises(Failure, match="protected"):
        CHANGES[kind][0](incus)
    assert (unfinished.names(), incus.power("box")) == ([], Power.STOPPED)


@pytest.mark.parametrize(
    ("kind", "status", "steps"),
    [
        ("container", "Running", ["host"]),
        ("virtual-machine", "Running", ["sync", "host"]),
        ("virtual-machine", "Frozen", ["host"]),
    ],
)
def test_only_a_running_vm_is_asked_to_sync(incus, daemon, monkeypatch, kind, status, steps):  # noqa: F811
    daemon.instance |= {"type": kind, "status": status}
    taken = []
    monkeypatch.setattr(incus, "run", lambda name, argv, timeout: taken.extend(argv) or Result(0, "", ""))
    monkeypatch.setattr(files, "flush_file_system", lambda _: taken.append("host"))
    incus.flush("box")
    assert taken == steps
