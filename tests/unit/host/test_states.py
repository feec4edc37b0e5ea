import pytest

from airlock.host.state.states import TRANSITIONS, State, Step, require
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure

MOVES = [
    (state, step, after) for state, steps in TRANSITIONS.items() for step, after in steps.items() if after != state
]


def test_only_a_heartbeat_opens_a_sandbox():
    assert {step for _, step, after in MOVES if after is State.OPEN} == {Step.HEARTBEAT}


def test_only_a_release_ends_a_quarantine():
    assert {step for state, step, _ in MOVES if state is State.QUARANTINED} == {Step.RELEASE}


def test_provisioning_returns_only_with_a_new_instance():
    assert {state for state, _, after in MOVES if after is State.PROVISIONING} == {State.ABSENT}


@pytest.mark.parametrize("state", State)
def test_each_step_that_the_table_lacks_is_refused_with_a_cure(state):
    for step in set(Step) - set(TRANSITIONS[state]):
        with pytest.raises(Failure, match=rf"cannot {step} box while it is {state}; \S"):
            require("box", state, step)
