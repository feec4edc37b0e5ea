"""Faults at random moments, under steady traffic. FAULTS says how many, and FAULT_SEED which."""

import os
import time
from collections import Counter
from contextlib import ExitStack
from random import Random

import pytest

from tests.faults.faults import FAULTS, SEED, small_disk
from tests.faults.victim import NAME, TIMEOUT, Victim
from tests.lab.temporary import temporary_host

COUNT = int(os.environ.get("FAULTS", "200"))


@pytest.fixture
def victim():
    with temporary_host() as lab, small_disk(lab):
        victim = Victim(lab)
        victim.create()
        yield victim


def rounds(random):
    """Each common fault comes once before any comes again. Up to three that can overlap do."""
    common = [fault for fault in FAULTS if fault.weight > 1 or fault.name == "reboot"]
    faults = random.sample(common, len(common))[:COUNT]
    faults += random.choices(FAULTS, [fault.weight for fault in FAULTS], k=COUNT - len(faults))
    while faults:
        together = [faults.pop(0)]
        for _ in range(0 if together[0].alone else random.randrange(3)):
            if partner := next((each for each in faults[:5] if not each.alone and each not in together), None):
                faults.remove(partner)
                together.append(partner)
        yield together


@pytest.mark.timeout(900 + 60 * COUNT)
def test_nothing_leaks_or_is_forgotten_and_the_sandbox_recovers_or_says_why_not(victim):
    lab, struck = victim.lab, Counter()
    victim.recover(may_need_a_start=False)
    victim.check()
    for number, faults in enumerate(rounds(Random(SEED))):
        random, names = Random(f"{SEED} {number}"), [fault.name for fault in faults]
        print(f"seed {SEED}, fault {struck.total() + 1}: {', '.join(names)}", end="", flush=True)
        with lab.watch() as seen:
            with ExitStack() as causes:
                for fault in faults:
                    time.sleep(random.uniform(0, 0.5))
                    causes.enter_context(fault.strike(victim, random))
                time.sleep(0 if faults[0].alone else random.uniform(0, 2 * TIMEOUT))
            healed = time.monotonic()
            victim.recover(any(fault.may_need_a_start for fault in faults))
            print(f"; all flows again after {time.monotonic() - healed:.1f} s", flush=True)
            victim.check()
        assert seen.decoy == []
        struck.update(names)

    assert struck.total() == COUNT
    print(f"{dict(struck)}\nstarts that the status asked for: {dict(Counter(victim.cures))}")
    lab.play(victim.variables())
    assert lab.play(victim.variables()).recap["changed"] == 0
    victim.recover(may_need_a_start=False)
    assert lab.host(f"airlock logs {NAME} --json | grep -c internal_error", check=False).stdout == "0\n"
