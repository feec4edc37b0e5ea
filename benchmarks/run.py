"""How long `airlock run` keeps a user waiting for a command's first output, beside bare Incus."""

import shlex
from functools import partial

from tests.lab.driver import Lab, eventually
from tests.lab.temporary import installed_host

from .measure import ON_HOST, Report

_FILES = 100
_ROUNDS = 11
_INCUS = "incus --project airlock"
_WORD = "first-output"
_RUN = f"airlock run shell -- echo {_WORD}"
_EXEC = f"{_INCUS} exec bare -- echo {_WORD}"
_SPARES = f"{_INCUS} list --format=csv --columns=n airlock-spare-"


def measure(report: Report) -> None:
    with installed_host("host8") as lab:
        _prepare(lab)
        _compare(lab, report)


def _prepare(lab: Lab) -> None:
    """The bare container has had its first start, as a spare has."""
    lab.host("useradd --create-home dev")
    lab.host(f"runuser --user dev -- python3 - /home/dev/app {_FILES}", stdin=(ON_HOST / "repository.py").read_text())
    template = {"name": "shell", "image": "lab/debian", "users": ["dev"]}
    lab.play({"sandbox_instances": [], "sandbox_templates": [template]})
    lab.host(f"{_INCUS} launch --no-profiles --storage airlock lab/debian bare && {_INCUS} stop --force bare")


def _compare(lab: Lab, report: Report) -> None:
    def run_new(with_spare: bool = True) -> float:
        _settle(lab)
        if not with_spare:
            lab.host(f"set -e; spare=$({_SPARES}); {_INCUS} delete $spare; sync; sleep 1")
        taken = _seconds(lab, "dev", _RUN)
        (name,) = (status["name"] for status in lab.host("airlock list --json").json())
        assert lab.guest(name, "git ls-files | wc -l").stdout == f"{_FILES}\n"
        lab.host(f"airlock rm {name}")
        return taken

    def start_bare() -> float:
        _settle(lab)
        taken = _seconds(lab, "root", f"{_INCUS} start bare && {_EXEC}")
        lab.host(f"{_INCUS} stop --force bare")
        return taken

    new, bare, no_spare = report.take_turns(
        {
            "airlock run with no sandbox yet, s": run_new,
            "incus start and exec, s": start_bare,
            "airlock run with no spare either, s": partial(run_new, with_spare=False),
        },
        _ROUNDS,
    )
    report.compare("run_new", new, bare)
    report.compare("run_new_no_spare", no_spare, bare)

    _seconds(lab, "dev", _RUN)
    lab.host(f"{_INCUS} start bare")
    _settle(lab)
    again = {
        "airlock run in a running sandbox, s": partial(_seconds, lab, "dev", _RUN),
        "incus exec, s": partial(_seconds, lab, "root", _EXEC),
    }
    report.compare("run_again", *report.take_turns(again, 2 * _ROUNDS - 1))


def _settle(lab: Lab) -> None:
    """Until the spare is back, and the last sample's writes are on disk."""
    eventually(lambda: lab.host(f"! systemctl --quiet is-active airlock-spares && {_SPARES}", check=False).stdout)
    lab.host("sync; sleep 1")


def _seconds(lab: Lab, user: str, command: str) -> float:
    probe = (ON_HOST / "first_output.py").read_text()
    return float(lab.host(f"cd /home/dev/app && python3 - {user} {_WORD} {shlex.quote(command)}", stdin=probe).stdout)
