"""The manual's links lead somewhere, and the troubleshooting page quotes messages that exist."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

from airlock.library.policy import Reason

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TROUBLESHOOTING = (ROOT / "docs/troubleshooting.md").read_text()


@cache
def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def quoted_under(title):
    """The code spans in the first column of each table that has this title there."""
    tables = re.findall(rf"(?m)^\| {title} \|.*\n((?:\|.*\n)+)", TROUBLESHOOTING)
    return [span for row in "".join(tables).splitlines() for span in re.findall(r"`(.+?)`", row.split("|")[1])]


def strings(node):
    """Those that code can print, so no docstring. An f-string has … for each of its fields."""
    match node:
        case ast.Expr(ast.Constant()):
            pass
        case ast.Constant(str(text)):
            yield text
        case _:
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
            for child in ast.iter_child_nodes(node):
                yield from strings(child)


def has(file, code, message):
    """Parsing is slow, so a file that lacks one of the words is passed over."""
    if not all(word in code for word in re.findall(r"\w+", message)):
        return False
    return any(message in text for text in (strings(ast.parse(code)) if file.suffix == ".py" else [code]))


def test_troubleshooting_quotes_only_messages_that_the_source_has():
    patterns = ("src/**/*.py", "src/**/*.sh", "plugins/**/*.py")
    sources = [(file, file.read_text()) for pattern in patterns for file in ROOT.glob(pattern)]
    messages = quoted_under("Message")
    assert messages
    assert [message for message in messages if not any(has(*source, message) for source in sources)] == []


def test_troubleshooting_has_each_reason_for_a_refusal_once():
    assert sorted(quoted_under("Code")) == sorted(reason for reason in Reason if not reason.allows)
