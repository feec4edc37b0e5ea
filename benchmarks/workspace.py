"""Giving a running guest its private copy, beside a local clone of the same repository."""

from functools import partial

from tests.lab.driver import Lab
from tests.lab.temporary import installed_host

from .measure import ON_HOST, Report

_FILES = 20_000
_ROUNDS = 7
_AS_OWNER = "runuser --user dev --"
# The guest and the host forget the copy, so that the next `airlock start` makes it.
_FORGET = """
airlock exec --root --cwd / box -- rm -rf /workspace /var/lib/airlock-workspace
rm -rf /var/lib/airlock/workspaces/*/box /home/dev/clone
/opt/airlock/venv/bin/python -c 'from airlock.host.state.store import SandboxPaths, Store
Store(SandboxPaths("box")).progress(copy=None)'
sync
"""


def measure(report: Report) -> None:
    with installed_host("host8") as lab:
        lab.host("useradd --create-home dev")
        maker = ON_HOST / "repository.py"
        lab.host(f"{_AS_OWNER} python3 - /home/dev/app {_FILES}", stdin=maker.read_text())
        lab.play({"sandbox_instances": [{"name": "box", "image": "lab/debian", "owner": "dev", "workspace": "~/app"}]})

        def copy() -> float:
            taken = _seconds(lab, "airlock start box")
            assert lab.guest("box", "git status --porcelain; git ls-files | wc -l").stdout == f"{_FILES}\n"
            return taken

        clone = partial(_seconds, lab, "git clone --quiet --no-local app clone")
        jobs = {f"a private copy of {_FILES:,} files, s": copy, "git clone --no-local, s": clone}
        report.compare("workspace_copy", *report.take_turns(jobs, _ROUNDS))


def _seconds(lab: Lab, command: str) -> float:
    timed = lab.host(f"set -e; {_FORGET} cd /home/dev; TIMEFORMAT=%R; time {_AS_OWNER} {command}")
    return float(timed.stderr.split()[-1])
