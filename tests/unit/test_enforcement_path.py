"""docs/enforcement.md lists all that a reviewer must read, and that stays short enough for an afternoon."""

import re
from pathlib import Path

from airlock.guard.checks.pipeline import STAGES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/enforcement.md").read_text()
MOST_LINES = 3000


def section(title):
    return PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


LISTED = {
    ROOT / path for path in re.findall(r"\]\(\.\./(\S+\.py)\)", section("Reading order") + section("The pipeline"))
}


def test_the_listed_files_fit_an_afternoon():
    assert 0 < sum(len(path.read_text().splitlines()) for path in LISTED) <= MOST_LINES


def test_no_check_of_guards_is_left_off_the_list():
    guard = ROOT / "src/airlock/guard"
    unlisted = {path.name for path in {*guard.glob("*.py"), *guard.glob("checks/*.py")} - LISTED}
    assert unlisted == {"__init__.py", "__main__.py", "explain.py"}


def test_the_page_gives_the_stages_in_their_order():
    assert re.findall(r"^\| \[`(\w+)`\]", section("The pipeline"), re.MULTILINE) == [stage.__name__ for stage in STAGES]
