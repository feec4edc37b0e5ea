"""A mirror's state.json is its owner's, so damage to it shuts no sandbox. It must lose no work."""

import json

import pytest

from airlock.host import layout
from airlock.host.workspace.mirror import Mirror
from airlock.library.backend import Failure
from tests.unit.host.stored_files import WAYS, damage


def test_with_one_copy_damaged_the_work_is_still_kept(host, box):
    box.sh("echo a > a")
    box.transfer.export(True, 60)
    state = box.mirror.state()
    for path in (box.mirror.path / "state.json", box.mirror.path / "state.json.spare"):
        for way in WAYS:
            damage(path, way)
            assert box.mirror.exists() and box.mirror.state() == state, way
            box.mirror.save(state)
    damage(box.mirror.path / "state.json", "deleted")
    assert "+a" in host.airlock("diff", box.remove()).stdout


def test_with_both_lost_it_says_so_is_never_deleted_and_hides_no_other(host, box):
    box.sh("echo a > a")
    whole = box.remove()
    again = host.guest().copy()
    layout.spare(path := again.mirror.path / "state.json").unlink()
    damage(path, "empty")
    with pytest.raises(Failure, match=r"state\.json is damaged \(it is empty\); restore"):
        again.transfer.export(True, 60)
    lost = again.transfer.retire()
    listed = host.airlock("kept", "--json")
    assert [each["name"] for each in json.loads(listed.stdout)] == [whole, lost] and "is damaged" in listed.stderr
    assert "+a" in host.airlock("diff", whole).stdout
    host.airlock("discard", lost)
    assert [each.name for each in Mirror.kept()] == [whole]
