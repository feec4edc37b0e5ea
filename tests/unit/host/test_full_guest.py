"""What a guest that has filled its disk can and cannot make fail."""

import pytest

from airlock.library.backend import Failure, Result
from tests.unit.host.test_tightening import box, changed, host  # noqa: F401


@pytest.mark.parametrize("is_full", [True, False])
def test_settings_that_cannot_be_written_fail_the_play_unless_the_host_sees_a_full_disk(host, is_full):  # noqa: F811
    host.run(box())
    run, host.backend.is_full = host.backend.run, lambda name: is_full
    host.backend.run = lambda *_, **__: Result(1, "", "Disk quota exceeded")
    assert not host.declare(changed(env={"NEW": "1"})).error
    outcome = host.converge()
    assert (bool(outcome.error), "raise diskSize" in outcome.warning) == (not is_full, is_full)
    assert host.reaches() == ["kept.example", "added.example"]

    host.backend.run = run
    outcome = host.converge()
    assert (outcome.lines, outcome.error, outcome.warning) == (("write the guest's settings",), "", "")


def test_a_quarantine_with_no_snapshot_fails_and_is_tried_again(host):  # noqa: F811
    def refuse(name, snapshot):
        raise Failure("the pool is read-only")

    host.run(box())
    take, host.backend.take_snapshot = host.backend.take_snapshot, refuse
    result = host.airlock("quarantine {}")
    assert result.exit_code and "cut off and frozen, but has no snapshot yet: the pool is read-only" in result.output
    assert (host.state(), host.store.quarantine().contained) == ("quarantined", False)

    host.backend.take_snapshot = take
    host.succeeds("host contain {}")
    assert (host.backend.taken, host.store.quarantine().contained) == ([host.store.quarantine().incident], True)
