"""A batch that tells of its progress goes on in the background, for as long as somebody follows it."""

import json
import subprocess
import sys

import pytest

from airlock.host import layout, progress
from airlock.library.backend import Failure
from tests.lab.driver import eventually

BATCH = """
import json, os, pathlib, sys, time
from airlock.host import layout, progress
from airlock.library.backend import Failure
layout.RUN = pathlib.Path(sys.argv[1])
def work():
    exec(sys.argv[2])
    return ["done"]
print(json.dumps(progress.reporting(work)))
"""


@pytest.fixture
def start(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "RUN", tmp_path)
    return lambda work: json.loads(subprocess.check_output([sys.executable, "-c", BATCH, tmp_path, work]))


def to_the_end(answer):
    lines = answer["lines"]
    while "result" not in answer:
        answer = progress.follow(answer["job"], answer["seen"])
        lines += answer["lines"]
    return lines, answer["result"]


def test_a_batch_with_nothing_to_tell_answers_at_once(start, tmp_path):
    assert start("pass") == ["done"]
    assert list(tmp_path.iterdir()) == []


def test_each_line_comes_once_and_before_the_batch_ends(start, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SHORTEST_WAIT", 0)
    wait = "[time.sleep(0.05) for _ in range(600) if not (layout.RUN / 'go').exists()]"
    first = start(f"progress.tell('a'); progress.tell('b'); {wait}; progress.tell('c')")
    second = progress.follow(first["job"], first["seen"])
    assert (first["lines"], second["lines"], "result" in second) == (["a"], ["b"], False)
    (tmp_path / "go").touch()
    assert to_the_end(second) == (["b", "c"], ["done"])
    assert list(tmp_path.glob(".jobs/*")) == []


@pytest.mark.parametrize(("end", "told"), [("raise Failure('no')", "^no$"), ("os._exit(9)", "was interrupted")])
def test_a_batch_that_fails_or_dies_is_no_success(start, end, told):
    with pytest.raises(Failure, match=told):
        to_the_end(start(f"progress.tell('a'); {end}"))


def test_a_batch_that_nobody_follows_cleans_up_and_ends(start, tmp_path):
    work = "try: progress.tell('a'); time.sleep(120)\nfinally: (layout.RUN / 'cleaned').touch()"
    answer = start(f"progress.ABANDONED_SECONDS = progress._STARTS_OF_PATIENCE = 0\n{work}")
    eventually((tmp_path / "cleaned").exists)
    with pytest.raises(Failure, match="was interrupted"):
        to_the_end(answer)


@pytest.mark.parametrize(("slowest", "is_given_up_after"), [(1, 60), (40, 200)])
def test_a_job_waits_longer_for_a_controller_that_has_been_slow_before(slowest, is_given_up_after):
    attention = progress.Attention(60)
    assert not any(attention.has_ended(1, 1000 + second) for second in range(slowest + 1))
    assert not any(attention.has_ended(2, 2000 + second) for second in range(is_given_up_after + 1))
    assert attention.has_ended(2, 2001 + is_given_up_after)


@pytest.mark.parametrize(("start_seconds", "is_given_up_after"), [(0.3, 60), (15, 450)])
def test_a_job_waits_longer_for_its_first_question_on_a_host_that_is_slow(start_seconds, is_given_up_after):
    attention = progress.Attention.after_start(start_seconds)
    assert not any(attention.has_ended(1, 1000 + second) for second in range(is_given_up_after + 1))
    assert attention.has_ended(1, 1001 + is_given_up_after)


def test_the_start_is_counted_from_before_the_imports():
    script = "import time; time.sleep(0.2); from airlock.host import progress; print(progress._Job().start_seconds)"
    assert 0.2 <= float(subprocess.check_output([sys.executable, "-c", script])) < 3600
