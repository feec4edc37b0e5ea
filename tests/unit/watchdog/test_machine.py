"""The watchdog's machine against a model of its world, which holds the assertions about each command."""

import random

import pytest

from airlock.protocol.quarantine import QuarantineRecord
from airlock.watchdog import machine
from airlock.watchdog.signals import AlarmRaised, Do, On
from tests.unit.watchdog.world import World

SEQUENCES, MOVES = 10_000, 24
WEIGHTS = {
    "work": 30,
    "heartbeat": 12,
    "wait": 6,
    "fault": 4,
    "heal": 4,
    "release": 8,
    "restart": 3,
    "alarm": 4,
    "tamper": 2,
    "change_policy": 3,
    "lower_link": 1,
    "check_mounts": 1,
    "quarantine": 1,
    "build_airlock": 1,
}


class Watched(dict):
    """A table that remembers what was looked up."""

    def __init__(self, table):
        super().__init__(table)
        self.unused = set(table)

    def __getitem__(self, key):
        self.unused.discard(key)
        return super().__getitem__(key)


def play(seed):
    world = World(random.Random(seed))
    if seed % 2:
        world.move(world.heartbeat)
    for name in world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=MOVES):
        world.move(getattr(world, name))
    recover(world)


def recover(world):
    """Once the faults end, every alarm has its record, and a release gives a lease that little disturbs."""
    world.kill_chance = 0
    world.heal()
    if "link gone" in world.faults:
        world.build_airlock()
    world.heartbeat()
    world.heartbeat()
    assert not world.owed, "a quarantine was lost"
    assert not world.spooled
    world.release()
    world.heartbeat()
    world.heartbeat()
    assert world.passes_traffic(), "a healthy sandbox has no lease"

    world.restart()
    world.change_policy()
    journal = list(world.journal)
    if world.known_paths:
        world.alarm("quarantine", frozenset(world.known_paths))
    while world.work() or world.queue or world.report:
        assert world.passes_traffic(), "a restart, a new policy or a path that was reported before cut the lease"
    assert (world.journal, world.ruleset) == (journal, world.policy)


def test_no_sequence_renews_a_lease_wrongly_or_loses_a_quarantine_and_every_row_is_used(monkeypatch):
    table = Watched(machine.TABLE)
    monkeypatch.setattr(machine, "TABLE", table)
    for seed in range(SEQUENCES):
        try:
            play(seed)
        except Exception as error:
            error.add_note(f"play({seed}) repeats it")
            raise
    assert not table.unused


def test_no_row_hides_another():
    assert len(machine.TABLE) == sum(len(row.phases) * len(row.signals) for row in machine.ROWS)


def alarm(number, action):
    return AlarmRaised(action, QuarantineRecord(str(number), "a test", "watchdog", 0, action == "pause"))


def test_a_flood_of_alarms_keeps_three_records_and_the_strongest_is_among_them():
    state, _ = machine.start(True, (), frozenset())
    for number, action in enumerate(["pause"] * 500 + ["quarantine", "pause"] * 500):
        state, _ = machine.step(state, alarm(number, action))
    assert [record.pause for record in state.pending] == [True, True, False]


def test_an_alarm_cuts_before_it_journals_and_has_its_record_stored_without_a_pause():
    state, commands = machine.step(machine.start(True, (), frozenset())[0], alarm(1, "quarantine"))
    assert commands == (Do.SPOOL, Do.SEAL, Do.WAKE, Do.JOURNAL_CUT)
    state, commands = machine.step(state, On.HEARTBEAT)
    assert Do.STORE in commands
    assert Do.START_JOBS in machine.step(state, On.STORED)[1]


@pytest.mark.parametrize(
    ("happening", "cause"),
    [
        ("silent", "silent"),
        ("refusing", "Guard says: stalled"),
        ("journal", "cannot write"),
        ("link gone", "gone"),
        ("damaged config", "damaged"),
        (World.quarantine, "it is quarantined"),
        (World.restart, "the watchdog was not running"),
        (World.heal, "the watchdog missed its heartbeats"),
    ],
)
def test_a_cut_names_its_cause(happening, cause):
    world = World(random.Random(0))
    world.kill_chance = 0
    world.heartbeat()
    if callable(happening):
        happening(world)
    else:
        world.faults.add(happening)
    if happening not in (World.restart, World.heal):
        world.heartbeat()
    if world.saved_end:
        world.handle(On.EXPIRED)
    assert (world.journal[-1], world.state.cause) == ("cut", cause)
