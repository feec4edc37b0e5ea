"""What follows the guides can tell a wrong page from a right one. `make test-guides` follows them for real."""

import pytest

from tests.lab.labctl.layout import CHECKOUT
from tests.lab.page import Block, Command, blocks, steps
from tests.lab.reader import Reader

GUIDES = sorted(str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob("docs/guides/*.md"))
PRINTED, REAL = "p-3f9a1c07be42", "p-0123456789ab"


class Typist:
    def __init__(self, *results):
        self.results, self.typed = list(results), []

    def run(self, line, said):
        self.typed.append(line)
        return self.results.pop(0)


def follow(text, *results):
    typist = Typist(*results)
    Reader([Block("One", "console", text)], {"$": typist}, {}).follow("One")
    return typist.typed


@pytest.mark.parametrize("page", GUIDES)
def test_each_guide_has_a_test_and_only_blocks_that_it_can_follow(page):
    assert any(f'"{page}"' in test.read_text() for test in CHECKOUT.glob("tests/guides/test_*.py"))
    assert all(steps(block) for block in blocks(page))


@pytest.mark.parametrize(("language", "text"), [("sh", "$ ls\n"), ("yaml", "a: b\n"), ("console", "output\n$ ls\n")])
def test_any_other_block_fails(language, text):
    with pytest.raises(AssertionError, match="no test can follow"):
        steps(Block("One", language, text))


@pytest.mark.parametrize(
    ("shown", "right", "wrong"),
    [
        ("a  b", "a b\n\n", "a b\nmore"),
        ("…\nb\n…", "a\nb", "a\nc"),
        ("a\n…\nb", "a\nb", "b\na"),
        ("until 2027-01-02 21:14:09", "until 2030-05-06 00:00:01", "until revoked"),
        ("a.py (1)", "a.py (1)", "aspy 1"),
    ],
)
def test_output_is_matched_whole_but_for_gaps_and_what_varies(shown, right, wrong):
    command = Command("$", "ls", shown=shown.splitlines())
    assert (command.match(right), command.match(wrong)) == ({}, None)


def test_a_printed_id_stands_for_the_real_one_in_later_commands():
    typed = follow(f"$ list\nid {PRINTED}\n$ approve {PRINTED}\n", (True, f"id {REAL}"), (True, ""))
    assert typed == ["list", f"approve {REAL}"]


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("$ ls\n", (True, "a"), (False, "a")),
        ("$ ls\n", (True, ""), (True, "[WARNING]: Skipping")),
        ("$ ls  # refused\n", (False, ""), (True, "")),
        ("$ ls\na\n", (True, "a"), (True, "b")),
    ],
)
def test_another_status_or_output_fails(text, right, wrong):
    follow(text, right)
    with pytest.raises(AssertionError, match="`ls"):
        follow(text, wrong)
