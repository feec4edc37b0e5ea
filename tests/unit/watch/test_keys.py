"""A key decides only what its reader saw."""

import random

import pytest

from airlock.cli._watch.selection import HOLD_SECONDS, Decision, Selection
from airlock.host.operations.grants import Review
from tests.unit.watch.helpers import denial, proposal

ONE, TWO, EVIL = map(denial, ("one.example", "two.example", "evil.example"))


class Person:
    """At a view that is drawn after each key and each change."""

    def __init__(self, *rows, root=True):
        self.selection, self.now, self.fits, self.decided = Selection(root), 0, True, []
        self.arrive(*rows).wait(5)

    def arrive(self, *rows):
        self.rows = rows
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self.decided += filter(None, [self.selection.due(self.now)])
        self.selection.offer(self.rows, self.now)
        self.selection.drawn(self.fits and self.selection.chosen is not None, self.now)
        return self

    def press(self, *keys, pause=0.5):
        for key in keys:
            self.selection.press(key, self.now)
            self.wait(0).wait(pause)
        return self


@pytest.mark.parametrize(
    ("row", "key", "decided"),
    [
        (ONE, "a", [Decision(ONE, True, 8 * 3600)]),
        (ONE, "A", [Decision(ONE, True, None)]),
        (ONE, "d", []),
        (proposal("a.example"), "d", [Decision(proposal("a.example"), False)]),
    ],
)
def test_one_key_decides_the_chosen_row_once(row, key, decided):
    assert Person(TWO, row).press("down", "down", key, key, key).decided == decided


def test_nothing_is_chosen_until_a_key_chooses():
    person = Person(ONE).press("a")
    assert person.decided == [] and "Choose a row first" in person.selection.hint


def test_an_owner_is_told_who_decides():
    person = Person(ONE, root=False).press("down", "a")
    assert person.decided == [] and "sudo airlock watch" in person.selection.hint


def test_a_flood_moves_neither_the_chosen_row_nor_its_neighbours():
    person = Person(ONE, TWO).press("down").arrive(*(denial(f"n{number}.example") for number in range(99)))
    assert [each.row for each in person.press("down", "a").decided] == [TWO]
    assert len(person.selection.rows) == 99


def test_a_row_that_slips_in_ahead_of_the_first_key_is_not_decided_by_reflex():
    person = Person(ONE).arrive(EVIL, ONE).wait(0.05).press("down", "a")
    assert person.decided == [] and "too soon" in person.selection.hint
    assert [each.row for each in person.press("down", "a").decided] == [ONE]


@pytest.mark.parametrize("text", ["an apple", "data", "aa", "a\r", "Ad"])
@pytest.mark.parametrize("pause", [0, 0.1])
def test_text_decides_nothing(text, pause):
    person = Person(proposal("a.example")).press("down").press(*text, pause=pause).wait(1)
    assert person.decided == []
    assert person.press("a").decided


def test_a_row_that_was_not_drawn_or_did_not_fit_is_not_decided():
    person = Person(ONE, TWO).press("down")
    person.selection.press("down", person.now)
    person.selection.press("a", person.now + 1)
    person.fits = False
    assert person.wait(2).press("a").decided == [] and "enlarge" in person.selection.hint
    person.fits = True
    assert person.wait(0).press("a").decided == []
    assert [each.row for each in person.press("a").decided] == [TWO]


def test_the_view_is_live_again_after_escape_or_when_left_alone():
    for leave in (lambda person: person.press("escape"), lambda person: person.wait(HOLD_SECONDS)):
        person = leave(Person(ONE).press("down").arrive(EVIL)).wait(5)
        assert person.selection.rows == (EVIL,) and person.press("a").decided == []


def test_whatever_happens_a_decision_is_for_the_row_that_was_marked_before_its_key():
    chance, person, marked = random.Random(16), Person(), []
    for _ in range(5000):
        if chance.random() < 0.3:
            person.arrive(*chance.sample([ONE, TWO, EVIL], chance.randrange(4)))
        before, count = person.selection.chosen, len(person.decided)
        person.press(chance.choice(["up", "down", "pagedown", "escape", "a", "a", "x"]), pause=chance.random())
        marked += [before] * (len(person.decided) - count)
    assert len(marked) > 50 and [each.row for each in person.decided] == marked


def test_a_denial_is_decided_only_once_its_own_gains_have_been_on_the_screen():
    one, two, found = denial("one.example", review=None), denial("two.example", review=None), Review(("a gain",))
    person = Person(one, two).press("down", "down")
    person.selection.reviewed(one, found)
    assert person.press("a").decided == [] and "not shown yet" in person.selection.hint
    person.selection.reviewed(two, found)
    assert person.wait(0).press("a").decided == []
    assert [each.row for each in person.press("a").decided] == [denial("two.example", review=found)]
