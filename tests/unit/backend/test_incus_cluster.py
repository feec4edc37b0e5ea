"""What a two-member lab does not get to on its own: interrupted turns and a member that never ran."""

import pytest

from airlock.host.backends.incus import backend as incus
from airlock.host.backends.interface import Machine
from ansible_collections.airlock.sandbox.plugins.module_utils._backend import incus_cluster
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure

TOKEN = "/profiles/airlock-preparing?project=airlock"


@pytest.fixture
def database(monkeypatch):
    objects = {}

    def query(path, method="GET", body=None):
        if method == "POST":
            objects[TOKEN] = body
        return objects.pop(path) if method == "DELETE" else objects.get(path)

    monkeypatch.setattr(incus_cluster, "query", query)
    monkeypatch.setattr(incus, "query", query)
    monkeypatch.setattr(incus_cluster, "_PATIENCE", -1)
    return objects


def test_a_turn_ends_even_if_its_work_fails(database):
    with pytest.raises(Failure, match="no such disk"), incus_cluster.turn("one"):
        assert database[TOKEN]["description"] == "one"
        raise Failure("no such disk")
    assert database == {}


def test_a_turn_that_was_interrupted_is_taken_up_by_its_member_and_no_other(database):
    database[TOKEN] = {"description": "one"}
    with pytest.raises(Failure, match="member one is still preparing"), incus_cluster.turn("two"):
        pytest.fail("two had the turn")
    with incus_cluster.turn("one"):
        pass
    assert database == {}


def test_creating_a_sandbox_names_the_members_that_the_pool_waits_for(database):
    database[""] = {"environment": {"server_clustered": True, "server_name": "one"}}
    database["/storage-pools/airlock"] = {"status": "Pending", "locations": ["one"]}
    database["/cluster/members?recursion=1"] = [{"server_name": name} for name in ("one", "two", "three")]
    with pytest.raises(Failure, match="awaits three, two; run the role incus on every member"):
        incus.Incus().create(Machine("box", "image", False, 1, 2**30, None, 100, "wire", "hash"))
