import pytest

from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog.thresholds import LastMinute
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import Thresholds


def denials(count, reason="host_not_allowed"):
    return Event(Kind.CONNECT, Verdict.DENY, reason, count=count)


def alarms(thresholds, beats):
    """`beats` is (second, events, lifetime bytes out). Gives the seconds at which an alarm came."""
    minute, raised = LastMinute(), {}
    for second, events, bytes_out in beats:
        minute.count(events)
        if alarm := minute.check(thresholds, bytes_out, second):
            raised[second] = alarm
    return raised


def test_nothing_trips_without_a_threshold():
    assert not alarms(None, [(0, [], 0), (1, [denials(10**6)], 10**12)])


@pytest.mark.parametrize("action", ["warn", "pause", "quarantine"])
def test_the_denial_after_the_threshold_trips_it_once(action):
    raised = alarms(Thresholds(10, None, action), [(0, [], 0), (1, [denials(10)], 0), (2, [denials(1)], 0), (3, [], 0)])
    assert list(raised) == [2]
    assert (raised[2].action, raised[2].event.detail) == (action, "11 denials within a minute; the threshold is 10")


def test_a_burst_across_the_turn_of_a_minute_trips_and_a_trickle_does_not():
    burst = [(second, [denials(6)] * (second in (59, 61)), 0) for second in range(120)]
    trickle = [(second, [denials(1)] * (second % 7 == 0), 0) for second in range(600)]
    assert list(alarms(Thresholds(10), burst)) == [61]
    assert not alarms(Thresholds(10), trickle)


def test_errors_allowed_traffic_and_refusals_during_a_cut_are_not_counted():
    events = [
        denials(50, "cut"),
        Event(Kind.CONNECT, Verdict.ERROR, count=50),
        Event(Kind.DNS, Verdict.ALLOW, count=50),
    ]
    assert not alarms(Thresholds(10), [(0, [], 0), (1, events, 0)])


def test_an_upload_trips_while_it_runs_and_earlier_traffic_does_not():
    beats = [(second, [], 10**9 + 300 * second) for second in range(6)]
    assert list(alarms(Thresholds(None, 1000, "pause"), beats)) == [4]


def test_a_lasting_flood_warns_once_a_minute():
    beats = [(second, [denials(100)], 0) for second in range(130)]
    assert list(alarms(Thresholds(10, None, "warn"), beats)) == [1, 61, 121]
