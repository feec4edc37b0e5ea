"""What comes back when the host boots."""

from airlock.host.operations.instance import Instance
from airlock.library.backend import Failure
from tests.unit.host.test_tightening import box, host  # noqa: F401


def test_a_failed_cleanup_does_not_hide_why_a_start_failed(host):  # noqa: F811
    host.run(box())
    Instance(host.store.paths).stop()
    start, stop = host.backend.start, host.backend.stop

    def refuse_stop(name, force=False):
        host.backend.stop = stop
        raise Failure("the job was canceled")

    def time_out(name):
        start(name)
        host.backend.start, host.backend.stop = start, refuse_stop
        raise Failure("it timed out")

    host.backend.start = time_out
    said = host.airlock("host boot").output
    assert "it timed out; nor could it be stopped after that: the job was canceled" in said


def test_one_that_was_left_down_is_started_by_the_second_try(host):  # noqa: F811
    host.run(box())
    Instance(host.store.paths).stop()
    start = host.backend.start

    def time_out(name):
        host.backend.start = start
        raise Failure("it timed out")

    host.backend.start = time_out
    assert "it timed out" in host.airlock("host boot").output
    assert host.state() == "open"
