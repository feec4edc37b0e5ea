"""How a pool's room is shared."""

import random
from dataclasses import replace

import pytest

from airlock.host.backends.incus import shares
from airlock.host.backends.incus.shares import MARGIN, Guest, Limits, Volume

MiB, GiB = 2**20, 2**30
IMAGE = GiB // 2


def guest(name, own=0, size=20 * GiB, nested=(), **more):
    volumes = (Volume(0, IMAGE + own, own), *(Volume(number, held, held) for number, held in enumerate(nested, 1)))
    return Guest(name, size, volumes, **more)


def hog_among(others, room, copies=1, **more):
    """Writes all that it may, pass after pass. Gives what it has then, the room left, and the last shares."""
    own = 0
    for _ in range(300):
        hog = guest("hog", own, **more)
        allowed = shares.share([hog, *others], room)
        written = min(allowed["hog"], hog.unused)
        own, room = own + written, room - copies * written
    return own, room, allowed


@pytest.mark.parametrize("seed", range(5))
def test_all_that_guests_may_write_fits_the_room_twice_and_each_ones_size(seed):
    chosen = random.Random(seed)

    def amount():
        return chosen.randrange(2 ** chosen.randrange(20, 37))

    for _ in range(60):
        guests = [
            guest(str(name), amount(), amount() + GiB, [amount() for _ in range(name % 3)], size_is_set=amount() % 2)
            for name in range(chosen.randrange(1, 9))
        ]
        room, total = amount() - 100 * MiB, 0
        allowed = shares.share(guests, room)
        for each in guests:
            limits = shares.limits(each, allowed[each.name], Limits())
            assert all(limit.referenced > 0 for limit in limits.values())
            if each.held <= each.size - MARGIN:
                assert sum(limit.referenced for limit in limits.values()) <= each.size - MARGIN
            # No exclusive limit is needed where the referenced one is the tighter.
            total += sum(
                max(0, min(limit.referenced, limit.exclusive or limit.referenced) - volume.exclusive)
                for volume, limit in limits.items()
            )
        assert 2 * total <= max(room, 0) + 2 * 3 * len(guests)  # a limit is at least 1


def test_with_room_for_all_only_the_size_limits_a_guest():
    guests = [guest("one"), guest("two", 3 * GiB)]
    allowed = shares.share(guests, 100 * GiB)
    for each in guests:
        assert shares.limits(each, allowed[each.name], Limits()) == {each.volumes[0]: Limits(20 * GiB - MARGIN, 0)}


def test_idle_guests_do_not_keep_one_from_its_size_while_the_pool_has_room():
    own, _, _ = hog_among([guest(str(name)) for name in range(20)], 90 * GiB)
    assert own == 20 * GiB - MARGIN - IMAGE


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("size_is_set", [False, True])
def test_a_hog_stops_while_its_neighbours_can_still_write(copies, size_is_set):
    others = [guest("default", 100 * MiB), guest("set", 100 * MiB, size_is_set=True)]
    own, room, allowed = hog_among(others, 10 * GiB, copies, size_is_set=size_is_set)
    assert 2 * GiB < own <= 8 * GiB and room >= GiB
    assert allowed["hog"] < MiB and min(allowed["default"], allowed["set"]) > 100 * MiB


def test_a_size_that_a_person_set_comes_first_and_leaves_the_others_something():
    guests = [guest("set", size=3 * GiB, size_is_set=True), *(guest(str(name)) for name in range(50))]
    allowed = shares.share(guests, 10 * GiB)
    assert allowed.pop("set") == 3 * GiB and min(allowed.values()) > 40 * MiB


def test_with_no_room_nobody_may_write_and_no_limit_is_lifted():
    new = Guest("new", 20 * GiB, (Volume(0, IMAGE, 0),))
    assert shares.share([new], -GiB) == {"new": 0}
    assert shares.limits(new, 0, Limits()) == {new.volumes[0]: Limits(20 * GiB - MARGIN, 1)}


def test_a_full_guest_that_keeps_each_loan_stays_within_its_size():
    own, loans = 2 * GiB - MARGIN - IMAGE, []
    for _ in range(40):
        full = guest("full", own, 2 * GiB)
        (limit,) = shares.limits(full, GiB, shares.loan(full, has_room=True)).values()
        loans.append(limit.referenced - full.held)
        own += loans[-1]
    assert loans[:3] == [32 * MiB, 16 * MiB, 8 * MiB] and IMAGE + own <= 2 * GiB


@pytest.mark.parametrize(("has_room", "lent"), [(True, 32 * MiB), (False, 0)])
def test_a_guest_with_no_share_is_lent_room_only_while_there_is_some(has_room, lent):
    hog = guest("hog", GiB)
    assert shares.limits(hog, 0, shares.loan(hog, has_room))[hog.volumes[0]].exclusive == GiB + lent


def test_a_virtual_machine_keeps_the_limit_that_incus_gave_its_disks_file():
    machine = guest("vm", virtual=True)
    machine = replace(machine, volumes=(replace(machine.volumes[0], limits=Limits(21 * GiB)),))
    assert list(shares.limits(machine, GiB, Limits()).values()) == [Limits(21 * GiB, GiB)]
