"""Cutting a virtual host's power at a moment that is told by what it does, and so is the same at any speed."""

import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from tests.lab.labctl import hosts
from tests.lab.labctl.layout import CHECKOUT

PATIENCE = 1200
_ENDED = "ended"


@dataclass(frozen=True)
class Moment:
    """A step is the first word of a line that the activity prints, or of an operation that Incus begins."""

    step: str
    count: int
    part: float  # of an average step's time, for which the power stays on; never beyond the next step

    def __str__(self):
        return f"{self.part:.2f} of a step after {self.step} number {self.count}"


def cut_during(lab, command, moment):
    """Run a command of this machine, cut the power, and boot again. Gives the lines that the command printed."""
    host, steps, lines = hosts.selected(lab.name), queue.SimpleQueue(), []

    def on_line(line):
        lines.append(line.strip())
        steps.put("".join(line.split()[:1]))

    monitor = host.command("incus", "monitor", "--type=operation", "--all-projects", "--format=json")
    with ExitStack() as stack:
        stack.enter_context(_reading(monitor, _operations(steps), lambda: None))
        lab.host("incus query /1.0 >/dev/null")  # which takes as long as the monitor does to connect
        stack.enter_context(_reading(command, on_line, lambda: steps.put(_ENDED)))
        _wait_for(moment, steps, lines)
        host.cut()
    host.reboot(hard=True)
    lab.host("systemctl start airlock.service")  # which waits for the sandboxes to come back
    return lines


def _wait_for(moment, steps, lines):
    began, seen = time.monotonic(), Counter()
    while seen[moment.step] < moment.count:
        seen[step := steps.get(timeout=PATIENCE)] += 1
        assert step != _ENDED, f"it ended before {moment}, after {dict(seen)}:\n" + "\n".join(lines[-40:])
    with suppress(queue.Empty):
        steps.get(timeout=moment.part * (time.monotonic() - began) / seen.total())


def _operations(steps):
    begun = set()

    def on_line(line):
        if line.startswith("{") and line.endswith("}\n"):
            operation = json.loads(line)["metadata"]
            if operation["id"] not in begun:
                begun.add(operation["id"])
                steps.put(operation["description"].split()[0])

    return on_line


@contextmanager
def _reading(command, on_line, on_end):
    """The command ends with the block, and so does all that it started: no play goes on once the host is back."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, **pipes, errors="replace", cwd=CHECKOUT, start_new_session=True) as process:

        def read():
            for line in process.stdout:
                on_line(line)
            on_end()

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            reader.join(60)
