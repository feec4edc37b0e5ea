"""Telling the operator how a long batch is going, although a module can only answer once.

A batch runs as ever until it first has something to tell. Then it forks. The parent answers with the name of a *job*,
and the child goes on, with the locks that they shared, and writes its lines and then its result to the job's file. The
controller asks for more until it has the result. A job that nobody has asked after for a minute belongs to a play that
was killed, and interrupts itself. It waits longer on a host that was slow to start this program, which each question
starts too, and for a controller that has been slow to come back before.
"""

import fcntl
import json
import os
import re
import secrets
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.library.codec import encode

ABANDONED_SECONDS = 60
_STARTS_OF_PATIENCE = 30  # a question takes about five times as long as this program's start
_SHORTEST_WAIT = 3  # each answer costs the controller a module's run, so lines that come close together share one
_LONGEST_WAIT = 30


@dataclass
class Attention:
    """Whether the controller still asks. Times are the monotonic clock's, so a laptop's sleep is no silence."""

    patience: float
    stamp: int = 0
    asked: float = 0
    silence: float = 0

    @classmethod
    def after_start(cls, seconds: float) -> "Attention":
        return cls(max(ABANDONED_SECONDS, _STARTS_OF_PATIENCE * seconds))

    def has_ended(self, stamp: int, now: float) -> bool:
        """`stamp` changes whenever the controller asks."""
        if stamp != self.stamp:
            self.patience, self.stamp, self.asked = max(self.patience, 5 * self.silence), stamp, now
        self.silence = now - self.asked
        return self.silence > self.patience


class _Job:
    def __init__(self) -> None:
        self.name = secrets.token_hex(16)
        self.file: TextIO | None = None  # until it detaches
        self.start_seconds = _process_age()

    def write(self, **entry: object) -> None:
        assert self.file
        print(json.dumps(entry), file=self.file, flush=True)

    def detach(self, first_line: str) -> None:
        _path(self.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.file = _path(self.name).open("x")
        fcntl.flock(self.file, fcntl.LOCK_EX)  # for as long as it lives
        if os.fork():
            sys.stdout.write(json.dumps({"job": self.name, "seen": 0, "lines": [first_line]}))
            sys.stdout.flush()
            os._exit(0)
        os.setsid()
        with Path(os.devnull).open("r+") as nothing:
            for stream in range(3):
                os.dup2(nothing.fileno(), stream)
        signal.signal(signal.SIGALRM, partial(self._end_if_abandoned, Attention.after_start(self.start_seconds)))
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)

    def _end_if_abandoned(self, attention: Attention, *_: object) -> None:
        assert self.file
        if attention.has_ended(os.fstat(self.file.fileno()).st_mtime_ns, time.monotonic()):
            signal.setitimer(signal.ITIMER_REAL, 0)
            _path(self.name).unlink(missing_ok=True)
            raise KeyboardInterrupt


_jobs: list[_Job] = []  # the one that this process runs, if any


def tell(line: str) -> None:
    """Does nothing unless the controller listens. No text of a guest's belongs here."""
    for job in _jobs:
        if job.file:
            job.write(line=line)
        else:
            job.detach(line)


def reporting(work: Callable[[], object]) -> object:
    """What `work` gives. If it tells of its progress, this process answers with a job to `follow`, and exits."""
    _jobs.append(job := _Job())
    try:
        result = work()
        if job.file:
            job.write(result=encode(result))
        return result
    except Exception as error:
        if job.file:
            job.write(failure=str(error) if isinstance(error, Failure | OSError) else traceback.format_exc())
        raise
    finally:
        _jobs.clear()
        signal.setitimer(signal.ITIMER_REAL, 0)


def follow(job: str, seen: int) -> object:
    """The job's lines after the first `seen`, and its `result` once it has one."""
    started = time.monotonic()
    with suppress(FileNotFoundError), _path(job).open() as file:
        while True:
            os.utime(file.fileno())
            is_alive = _is_locked(file)
            file.seek(0)
            entries = [json.loads(line) for line in file if line.endswith("\n")]
            lines = [entry["line"] for entry in entries if "line" in entry]
            answer = {"job": job, "seen": len(lines), "lines": lines[seen:]}
            if entries and "line" not in entries[-1]:
                _path(job).unlink()
                if "failure" in entries[-1]:
                    raise Failure(entries[-1]["failure"])
                return answer | entries[-1]
            if not is_alive:
                _path(job).unlink()
                break
            if time.monotonic() - started > (_SHORTEST_WAIT if lines[seen:] else _LONGEST_WAIT):
                return answer
            time.sleep(0.1)
    raise Failure("the work on this host was interrupted; run the playbook again, which takes it up")


def _process_age() -> float:
    started = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")


def _is_locked(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _path(job: str) -> Path:
    if not re.fullmatch("[0-9a-f]{32}", job):
        raise Failure("there is no such job")
    return layout.RUN / ".jobs" / job
