"""A model of all that surrounds the watchdog's machine: kernel, disk, Guard, guest and operator.

It carries out the machine's commands, and asserts from its own knowledge that each was allowed. It never looks at the
machine's phase. A command that waits takes two moves, one for its effect and one for its report, so anything can come
between them. The watchdog can be killed after any command.
"""

from collections import deque

from airlock.protocol.quarantine import QuarantineRecord
from airlock.watchdog import machine
from airlock.watchdog.machine import Facts
from airlock.watchdog.signals import AlarmRaised, Do, Failed, On

TIMEOUT = 4
FAULTS = ("disk full", "run full", "journal", "silent", "refusing", "damaged config", "nft fails", "link gone")
WAITING = {Do.CHECK, Do.BEAT_GUARD, Do.CUT_GUARD, Do.LOAD, Do.LOAD_WITH_LEASE, Do.REPAIR, Do.STORE, Do.START_JOBS}


class Killed(Exception):
    pass


class World:
    def __init__(self, random):
        self.random, self.now, self.faults, self.kill_chance = random, 1, set(), 0.02
        self.policy = 1
        self.stored, self.spooled = None, {}  # they outlast the airlock
        self.journal, self.incidents = [], 0
        self.owed = []  # the alarms that no stored record has answered yet
        self.volatile = False  # one of them could not be spooled
        self.unfounded = set()  # records that must never be stored, or never again
        self.forgiven = True  # the thresholds have been reset since the last quarantine that the watchdog saw
        self.build_airlock()

    def build_airlock(self):
        self.lease_until, self.link_up, self.ruleset, self.tampered = 0, False, None, False
        self.saved_end, self.saved_paths = 0, frozenset()
        self.replaced, self.known_paths = set(), set()
        self.faults.discard("link gone")
        self.restart()

    # What happens to the watchdog

    def restart(self):
        if self.volatile:
            self.owed, self.volatile = [], False  # there was nowhere to keep them
        self.known_paths = set(self.saved_paths)
        self.unfounded -= set(self.spooled.values())  # killed as it stored one: that errs towards a second quarantine
        self.queue, self.report, self.forgiven = deque(), None, True
        self.journal.append("opened" if self.saved_end else "cut")  # a kill may have come before a record
        self.state, commands = machine.start(bool(self.saved_end), tuple(self.spooled.values()), self.saved_paths)
        self.move(lambda: self.carry_out(commands))

    def work(self):
        """One move of the heartbeat's task."""
        if self.report:
            report, self.report = self.report, None
            report()
        elif self.queue:
            self.report = getattr(self, self.queue.popleft())()
        else:
            self.handle(On.HEARTBEAT)

    def heartbeat(self):
        for _ in range(100):
            self.work()
            if not (self.queue or self.report):
                return
        raise AssertionError("a heartbeat does not end")

    def wait(self):
        self.now += self.random.choice((1, 1, TIMEOUT))
        if self.has_expired() and self.random.random() < 0.6:  # or else a heartbeat comes before the timer
            self.handle(On.EXPIRED)

    def fault(self):
        self.faults.add(self.random.choice(FAULTS))

    def heal(self):
        self.faults &= {"link gone"}

    def tamper(self):
        self.tampered = self.ruleset is not None

    def lower_link(self):
        self.link_up = False

    def change_policy(self):
        self.policy += 1

    def quarantine(self):
        self.impose(self.new_record(pause=False))
        self.lease_until, self.link_up = 0, False

    def release(self):
        self.spooled.pop(self.stored and self.stored.incident, None)
        self.stored = None

    def alarm(self, action=None, paths=frozenset()):
        action = action or self.random.choice(("warn", "pause", "pause", "quarantine"))
        record = self.new_record(pause=action == "pause")
        if action == "warn" or (paths and paths <= self.known_paths):
            self.unfounded.add(record)
        else:
            self.owed.append(record)
            self.settle()
        self.known_paths |= paths
        self.handle(AlarmRaised(action, record, paths))

    def check_mounts(self):
        self.replaced.add(self.random.choice("ab"))
        self.alarm("quarantine", frozenset(self.replaced))

    # The driver

    def move(self, action):
        try:
            action()
        except Killed:
            self.restart()

    def handle(self, event):
        self.state, commands = machine.step(self.state, event)
        self.carry_out(commands)
        if isinstance(event, AlarmRaised) and event.record in self.owed:
            assert not self.link_up, "an alarm did not cut at once"

    def carry_out(self, commands):
        for command in commands:
            if command is Do.LOAD_WITH_LEASE:
                assert self.saved_end > self.now, "a load would begin a lease"
                self.require_lease_is_due()
            if command in WAITING:
                self.queue.append(command)
            else:
                getattr(self, command)()
                if self.random.random() < self.kill_chance:
                    raise Killed

    def observe(self, journal="", refusal="", answered=False):
        facts = Facts(
            expired=self.has_expired(),
            tampered=self.tampered,
            record_found=bool(self.stored),
            link_lost="gone" if "link gone" in self.faults else "",
            journal_trouble=journal,
            outdated=self.ruleset != self.config,
            guard_refuses=refusal,
            guard_ready=answered,
        )
        self.may_renew = answered and not refusal and self.journal_was_sound
        self.handle(facts)
        self.may_renew = False
        if facts.tampered or facts.record_found or facts.link_lost or journal:
            assert not self.passes_traffic(), "a failed check did not cut at once"
        if (facts.tampered or facts.record_found) and not facts.expired:
            assert not self.link_up, "the ruleset alone was relied on"

    def fail(self, cause):
        return lambda: self.handle(Failed(cause))

    def has_expired(self):
        return 0 < self.saved_end <= self.now

    def passes_traffic(self):
        return self.link_up and self.lease_until > self.now

    def new_record(self, pause):
        self.incidents += 1
        return QuarantineRecord(str(self.incidents), "a test", "watchdog", self.now, pause)

    def impose(self, record):
        if not self.stored or (self.stored.pause and not record.pause):
            assert record not in self.unfounded, "a release did not hold, or a warning became a quarantine"
            self.unfounded.add(record)
            self.release()
            self.stored = record
        self.settle()

    def settle(self):
        if self.stored:
            self.owed = [record for record in self.owed if self.stored.pause and not record.pause]

    def require_lease_is_due(self):
        assert not self.owed, "a lease in spite of an alarm"
        assert not self.stored, "a lease in spite of a quarantine"
        assert not self.tampered, "a lease under a ruleset that was tampered with"
        assert "link gone" not in self.faults and self.journal_was_sound

    # Commands that are done at once, under the names that the machine gives them

    def renew(self):
        assert self.may_renew, "a lease that Guard has not just answered for"
        assert self.ruleset == self.config, "a lease under another policy's ruleset"
        assert self.forgiven, "what came before a release still counts"
        assert not self.has_expired(), "a gap between two leases is not journalled"
        self.require_lease_is_due()
        self.lease_until = self.now + TIMEOUT
        if not self.link_up:
            self.link_up = True
            self.handle(On.LINK_RAISED)
        self.saved_end = self.lease_until
        self.handle(On.RENEWED)
        assert self.journal[-1] == "opened" or self.owed or self.stored

    def revoke(self):
        self.lease_until = self.saved_end = 0

    def seal(self):
        self.revoke()
        self.link_up = False

    def spool(self):
        if "run full" in self.faults:
            self.volatile = True
            self.handle(Failed("no room"))
        else:
            self.spooled[self.state.pending[-1].incident] = self.state.pending[-1]
            self.saved_paths = self.state.reported

    def journal_opened(self):
        assert self.journal[-1] == "cut" and self.passes_traffic()
        self.journal.append("opened")

    def journal_cut(self):
        assert self.journal[-1] == "opened" and not self.passes_traffic() and self.state.cause
        self.journal.append("cut")

    def journal_link(self):
        assert self.journal[-1] == "opened", "the link of a sandbox that was cut is no repair"

    def advertise(self):
        assert self.link_up

    def check_thresholds(self):
        if self.random.random() < self.kill_chance:
            self.alarm()

    def reset_thresholds(self):
        assert not self.stored
        self.forgiven = True

    def wake(self):
        """The next heartbeat comes whenever the seed says."""

    # Commands that wait. Each has its effect, and returns what reports it.

    def check(self):
        if "damaged config" in self.faults:
            return self.find_damage
        self.config = self.policy

        def report():
            self.journal_was_sound = "journal" not in self.faults
            self.observe(journal="" if self.journal_was_sound else "cannot write")

        return report

    def find_damage(self):
        self.handle(Failed("damaged", On.DAMAGED))
        assert not self.passes_traffic(), "damage did not cut at once"

    def beat_guard(self):
        if "silent" in self.faults:
            return self.fail("silent")
        refusal = "stalled" if "refusing" in self.faults else ""
        return lambda: self.observe(refusal=refusal, answered=True)

    def cut_guard(self):
        return self.fail("silent") if "silent" in self.faults else None

    def load(self, with_lease=False):
        if "nft fails" in self.faults:
            return self.fail("nft")
        self.ruleset, self.tampered = self.config, False
        self.lease_until = self.now + TIMEOUT if with_lease else 0

        def report():
            self.handle(On.LOADED)
            assert self.journal[-1] == "opened" or not self.passes_traffic(), "a load carried a lease that was cut"

        return report

    def load_with_lease(self):
        return self.load(with_lease=True)

    def repair(self):
        return self.load()

    def store(self):
        if "disk full" in self.faults:
            return self.fail("no room")
        record = self.state.pending[0]
        self.impose(record)
        self.forgiven = False
        if self.random.random() < self.kill_chance:
            raise Killed
        self.spooled.pop(record.incident, None)
        return lambda: self.handle(On.STORED)

    def start_jobs(self):
        return self.fail("damaged") if "damaged config" in self.faults else None
