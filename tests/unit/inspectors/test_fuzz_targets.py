"""Replays what `make fuzz` starts from, and everything that it has ever found."""

from pathlib import Path

import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.TARGETS)
def test_a_parser_holds_on_its_seeds_and_findings(name):
    check, seeds = targets.TARGETS[name]
    findings = Path(targets.__file__).with_name("findings").glob(f"{name}-*")
    for data in [*seeds(), *map(Path.read_bytes, findings)]:
        check(data)
