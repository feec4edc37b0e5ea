"""However a benchmark or a fault test ends, its lab host goes. A script that keeps a file stands in for `lab`."""

import os
import signal
import subprocess
import sys

import pytest

from tests.lab import temporary
from tests.lab.labctl.layout import CHECKOUT

LAB = """#!/bin/sh
cd "$(dirname "$0")"
case $1 in
    reset) echo making; [ ! -p gate ] || cat gate; touch $LAB_HOST; [ ! -e broken ] ;;
    rm) [ ! -e stuck ] && rm $LAB_HOST ;;
esac
"""
RUN = """
import pathlib, signal, sys
from tests.lab import temporary
signal.signal(signal.SIGINT, signal.default_int_handler)
temporary.LAB = pathlib.Path(sys.argv[1])
with temporary.temporary_host("host8"):
    print("running", file=sys.stderr, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    (tmp_path / "lab").write_text(LAB)
    (tmp_path / "lab").chmod(0o755)
    monkeypatch.setattr(temporary, "LAB", tmp_path)
    monkeypatch.delenv("KEEP_HOST", raising=False)
    return tmp_path / "host8"


def started(host):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    run = subprocess.Popen([sys.executable, "-c", RUN, host.parent], cwd=CHECKOUT, start_new_session=True, **pipes)
    assert run.stderr.readline() == "making\n"
    return run


@pytest.mark.parametrize("keep", ["", "1"])
def test_a_failed_run_leaves_its_host_only_if_asked_to(host, monkeypatch, keep):
    monkeypatch.setenv("KEEP_HOST", keep)
    with pytest.raises(SystemExit), temporary.temporary_host(host.name):
        assert host.exists()
        raise SystemExit("requests failed")
    assert host.exists() == bool(keep)


def test_a_host_that_did_not_come_up_goes(host):
    host.with_name("broken").touch()
    with pytest.raises(AssertionError, match="`lab reset` failed"), temporary.temporary_host(host.name):
        pass
    assert not host.exists()


def test_a_host_that_stays_fails_the_run(host):
    host.with_name("stuck").touch()
    with pytest.raises(AssertionError, match="could not be removed"), temporary.temporary_host(host.name):
        pass


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_host(host, blow):
    with started(host) as run:
        assert run.stderr.readline() == "running\n" and host.exists()
        os.killpg(run.pid, blow)
        run.stderr.read()  # until the keeper has ended too
    assert not host.exists()


def test_nor_does_one_that_is_killed_while_the_host_is_being_made(host):
    os.mkfifo(gate := host.with_name("gate"))
    with started(host) as run:
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        gate.write_text("made\n")
        assert run.stderr.readline() == "made\n"
        run.stderr.read()
    assert not host.exists()
