"""Regular expressions must mean the same on Debian 12's Python as on the one that runs these tests.

Before 3.11.5, a group that is repeated possessively keeps what a failed last round has read (CPython's gh-106052). So
`(?:ab?c)*+` takes the `a` of `ax`. An atomic group gives it back: `(?>ab?c)*+` is right on every version.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ESCAPED_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]")
PARENTHESIS = re.compile(r"\(\?>|\(|\)(?:[*+?]|\{[0-9,]+\})\+|\)")


def is_at_risk(line):
    opened = []
    for mark in PARENTHESIS.findall(ESCAPED_OR_CLASS.sub("x", line)):
        if mark[0] == "(":
            opened.append(mark)
        elif (opened.pop() if opened else "(") == "(" and mark != ")":
            return True
    return False


@pytest.mark.parametrize(
    ("pattern", "at_risk"),
    [("(?:ab?c)*+", True), ("(?>(a|bc){2,}+)", True), ("(?>a(b|c))*+", False), (r"[(]a*+\)++(b)+", False)],
)
def test_the_search_tells_the_two_forms_apart(pattern, at_risk):
    assert is_at_risk(pattern) == at_risk


def test_every_group_that_is_repeated_possessively_is_atomic():
    sources = [path for folder in ("src", "plugins") for path in (ROOT / folder).rglob("*.py")]
    assert len(sources) > 100
    assert [line for path in sources for line in path.read_text().splitlines() if is_at_risk(line)] == []
