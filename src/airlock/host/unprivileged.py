"""Doing a job with an owner's rights and no others."""

import ctypes
import os
import select
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, NoReturn

from airlock.host.owner import Owner
from airlock.library.backend import Failure
from airlock.library.profile import Invalid

_PR_SET_PDEATHSIG = 1
_MAX_ANSWER = select.PIPE_BUF  # so that it arrives in one piece


def become(owner: Owner) -> None:
    """For good. The kernel then keeps the owner's other processes from reading this one's memory."""
    uid, gid = owner.own_ids
    if uid != os.geteuid():
        os.initgroups(owner.name, gid)
        os.setgid(gid)
        os.setuid(uid)
        os.environ.pop("XDG_CONFIG_HOME", None)
    os.environ["HOME"] = owner.home


def run_as(owner: Owner, job: Callable[[], str], seconds: float, pipes: Sequence[IO[bytes]] = ()) -> str:
    """What the job gives in a child process, which alone keeps `pipes` open. Only that short text comes back."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        _work(owner, job, writer)
    try:
        os.close(writer)
        for pipe in pipes:
            pipe.close()
        if not select.select([reader], [], [], seconds)[0]:
            raise Failure(f"it did not end within {seconds:.0f} seconds")
        answer = os.read(reader, _MAX_ANSWER).decode(errors="replace")
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # and whatever it started
        os.waitpid(child, 0)
    if not answer.startswith("+"):
        raise Failure(answer[1:] or f"{owner.name}'s process was killed")
    return answer[1:]


def _work(owner: Owner, job: Callable[[], str], writer: int) -> NoReturn:
    answer = ""
    try:
        os.setsid()
        become(owner)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # or it would hold its parent's locks
        os.chdir("/")
        answer = "+" + job()
    except (Failure, Invalid, OSError) as error:
        answer = f"-{error}"
    except Exception:
        answer = "-" + traceback.format_exc(limit=-2)
    finally:
        try:
            os.write(writer, answer.encode(errors="backslashreplace")[:_MAX_ANSWER])
        finally:
            os._exit(0)
