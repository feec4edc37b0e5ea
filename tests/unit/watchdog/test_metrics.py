from airlock.host.journal import EventType, HostEvent
from airlock.protocol.control import Usage
from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog.metrics import Metrics, render
from tests.unit.policy.helpers import revision


def busy():
    guard = {"limits": {"bytes_out": 4000}}
    metrics = Metrics("reviewer", True, False, Usage(5000, 1000, 3, 70, 2), revision(guard, ["files.example.com"]))
    denial = Event(Kind.DNS, Verdict.DENY, "host_not_allowed", "decoy.example.com", count=4)
    carried = [Event(kind, Verdict.ALLOW, "allowed", "files.example.com") for kind in (Kind.CONNECT, Kind.TRANSFER)]
    metrics.count([denial, denial, *carried, HostEvent(EventType.LEASE_CUT)])
    return metrics


def test_events_the_lease_and_guards_counters_become_series():
    lines = render([busy(), Metrics("idle", quarantined=True)]).splitlines()
    assert {
        'airlock_decisions_total{sandbox="reviewer",kind="dns",verdict="deny",reason="host_not_allowed"} 8',
        'airlock_decisions_total{sandbox="reviewer",kind="connect",verdict="allow",reason="allowed"} 1',
        'airlock_host_records_total{sandbox="reviewer",reason="lease_cut"} 1',
        'airlock_host_records_total{sandbox="idle",reason="lease_cut"} 0',
        'airlock_sent_bytes_total{sandbox="reviewer"} 1000',
        'airlock_budget_used_ratio{sandbox="reviewer",budget="bytes_out"} 0.25',
        'airlock_lease_open{sandbox="reviewer"} 1',
        'airlock_lease_open{sandbox="idle"} 0',
        'airlock_quarantined{sandbox="idle"} 1',
    } <= set(lines)
    assert not [line for line in lines if "transfer" in line or 'bytes_total{sandbox="idle"' in line]


def test_neither_a_guest_nor_a_compromised_guard_can_add_series_or_text():
    metrics = Metrics("box")
    metrics.count(Event(Kind.DNS, Verdict.DENY, f'evil"{n}', f"evil{n}.example.com") for n in range(100))
    text = render([metrics])
    assert "evil" not in text
    assert text.count("airlock_decisions_total{") == 1
