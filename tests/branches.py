"""Runs the tests that it is given, and fails unless they take 95% of the branches of the code that decides."""

import sys
from fnmatch import fnmatch

import coverage
import pytest

LEAST = 95
PARTS = {
    "the pipeline": "src/airlock/guard/checks/*",
    "the watchdog's machine": "src/airlock/watchdog/machine.py",
}


def main(tests):
    measured = coverage.Coverage(data_file=None, branch=True, include=list(PARTS.values()))
    with measured.collect():
        failed = bool(pytest.main(["-q", *tests]))
    for name, pattern in PARTS.items():
        files = [file for file in measured.get_data().measured_files() if fnmatch(file, f"*/{pattern}")]
        exits = [line for file in files for line in measured.branch_stats(file).values()]
        total, taken = sum(total for total, _ in exits), sum(taken for _, taken in exits)
        assert total, f"no test ran {name}"
        print(f"{name}: {taken} of {total} branches")
        if 100 * taken < LEAST * total:
            measured.report(include=[pattern], show_missing=True)
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
