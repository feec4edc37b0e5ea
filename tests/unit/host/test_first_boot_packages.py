"""The profile terminal allows no package manager, so what it gained after its release goes only to new guests."""

import pytest

from airlock.host.owner import Owner
from airlock.host.state.store import Build, Guest, Record
from airlock.library.profile import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import built_in_profile
from tests.unit.policy.helpers import inputs


@pytest.mark.parametrize("in_use", [False, True])
def test_only_a_new_guest_must_install_pip(in_use):
    sandbox = Sandbox(name="box", image="debian", guard=inputs(None)[0], profile=built_in_profile("terminal"))
    record = Record(sandbox, Owner.named("nobody"), 0, Guest(Build.of(sandbox), handed_over=in_use))
    assert ("git" in record.packages, "python3-pip" in record.packages) == (True, not in_use)
