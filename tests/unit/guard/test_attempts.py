"""Which denied questions are one attempt."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airlock.guard.records.attempts import ATTEMPT_SECONDS, MAX_NAMES, Attempts
from airlock.library.policy import Reason

DENIED, OVER = Reason.HOST_NOT_ALLOWED, Reason.DNS_RATE_LIMIT


def count(questions, reason=DENIED, name="denied.test"):
    """Each question is its type and id, with + if it uses EDNS."""
    attempts = Attempts(lambda: 0.0)
    asked = (question.partition(":") for question in questions.split())
    return sum(attempts.is_new(name, kind, int(rest.rstrip("+")), "+" in rest, reason) for kind, _, rest in asked)


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        ("A:1 AAAA:2", 1),
        ("AAAA:1+ AAAA:1 A:2+ A:2", 1),
        ("A:1+ AAAA:2+ A:1 AAAA:2", 1),
        ("SRV:1 A:2 AAAA:3 HTTPS:4", 1),
        ("AAAA:1", 1),
        ("TXT:1+ TXT:1", 1),
        ("A:1 AAAA:2 " * 10, 10),
        ("A:1 A:2 A:3 AAAA:4 AAAA:5 AAAA:6", 3),
        ("A:1 AAAA:2 AAAA:3", 2),
        ("A:1 TXT:2 MX:3 NS:4", 4),
        ("A:7+ " * 10, 10),
        ("A:7+ " + "A:7 " * 10, 10),
        ("A:1+ A:2", 2),
    ],
)
def test_the_questions_of_one_attempt_count_once_and_no_others_do(questions, expected):
    assert count(questions) == expected


def test_a_question_that_is_sent_again_after_refused_is_the_same_attempt():
    assert count("A:1 AAAA:2 A:1 AAAA:2", OVER) == 1
    assert count("A:1 AAAA:2 A:3 AAAA:4", OVER) == 2


def test_a_pause_ends_an_attempt():
    times = iter([0, ATTEMPT_SECONDS * 1.1])
    attempts = Attempts(lambda: next(times))
    assert [attempts.is_new("denied.test", kind, 1, False, DENIED) for kind in ("A", "AAAA")] == [True, True]


def test_every_name_counts_and_only_so_many_are_remembered():
    attempts = Attempts(lambda: 0.0)
    assert all(attempts.is_new(f"{number}.test", "A", 1, True, DENIED) for number in range(MAX_NAMES + 1))
    assert [attempts.is_new(f"{number}.test", "AAAA", 2, True, DENIED) for number in (1, 0)] == [False, True]


KINDS = st.sampled_from(["A", "AAAA", "HTTPS", "SRV", "TXT"])


@given(
    st.lists(st.tuples(KINDS, st.integers(0, 1), st.sampled_from(["", "+"])), max_size=60),
    st.sampled_from([DENIED, OVER]),
)
def test_one_denial_stands_for_at_most_eight_questions(questions, reason):
    assert 8 * count(" ".join("{}:{}{}".format(*question) for question in questions), reason) >= len(questions)
