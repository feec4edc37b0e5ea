"""A user's terminal on a lab host, with their own interactive bash in it.

    with Terminal(lab, "ann") as terminal:
        terminal.enter("airlock shell coder")
        terminal.expect("agent@coder")

Leaving the block closes the terminal, as closing its window does.
"""

import io
import json
import os
import re
import select
import time
from contextlib import ExitStack, suppress

from .driver import Lab

PROMPT = "host-prompt>"
CTRL_C, CTRL_Z, DETACH = "\x03", "\x1a", "\x1c"

# Runs on the host and owns the terminal. Each line of its input is keys to type, or a size. Its output is the screen's.
_EMULATOR = """
import fcntl, json, os, pty, pwd, select, struct, sys, termios
user, variables = pwd.getpwnam(sys.argv[1]), json.loads(sys.argv[2])
pid, terminal = pty.fork()
if not pid:
    os.fchown(0, user.pw_uid, -1)
    os.initgroups(user.pw_name, user.pw_gid); os.setgid(user.pw_gid); os.setuid(user.pw_uid); os.chdir(user.pw_dir)
    own = {"HOME": user.pw_dir, "USER": user.pw_name, "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    os.execve("/bin/bash", ["bash", "--norc"], own | variables)
orders = open(0, "rb", buffering=0)
while True:
    if terminal in select.select([orders, terminal], [], [])[0]:
        sys.stdout.buffer.write(os.read(terminal, 65536)); sys.stdout.flush()
    elif not (line := orders.readline()):
        break
    elif isinstance(order := json.loads(line), str):
        os.write(terminal, order.encode())
    else:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *order, 0, 0))
os.close(terminal)
os.waitpid(pid, 0)
"""
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_][^\x07\x1b]*|[ -/]*[0-~])|[\x00-\x09\x0b-\x1f]")


class Terminal:
    def __init__(self, lab: Lab, user: str, **variables: str) -> None:
        self._lab, self._user = lab, user
        self._variables = {"TERM": "xterm-256color", "PS1": f"{PROMPT} ", **variables}
        self._stack = ExitStack()
        self.output = b""  # all that was written to it
        self._seen = 0  # how much of `text` lies before the end of the last match

    def __enter__(self) -> "Terminal":
        emulator = ("host", "python3", "-c", _EMULATOR, self._user, json.dumps(self._variables))
        self._process = self._stack.enter_context(self._lab.background(*emulator))
        assert isinstance(self._process.stdout, io.TextIOWrapper)
        self._process.stdout.reconfigure(errors="ignore")  # what is left unread at the end may begin in mid-character
        self.resize(30, 100)
        self.expect(PROMPT)
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._process.communicate(timeout=60)

    @property
    def text(self) -> str:
        """The output, less its escape sequences."""
        return _ESCAPES.sub("", self.output.decode(errors="ignore"))

    def fileno(self) -> int:
        """For reading its output in another way. What is read there is not in `output`."""
        assert self._process.stdout
        return self._process.stdout.fileno()

    def type(self, keys: str) -> None:
        self._order(keys)

    def enter(self, line: str) -> None:
        self.type(f"{line}\r")

    def resize(self, rows: int, columns: int) -> None:
        self._order([rows, columns])

    def expect(self, words: str | re.Pattern[str], seconds: float = 60) -> str:
        """Wait for them to show after the last match, and give the text up to their end.

        Spaces between them are optional, since full-screen programs move the cursor instead.
        """
        pattern = re.compile(r"\s*".join(map(re.escape, words.split())) if isinstance(words, str) else words)
        deadline = time.monotonic() + seconds
        assert self._process.stdout
        while not (found := pattern.search(self.text, self._seen)):
            is_ready = select.select([self._process.stdout], [], [], max(0, deadline - time.monotonic()))[0]
            more = os.read(self._process.stdout.fileno(), 65536) if is_ready else b""
            assert more, f"{words!r} did not show after:\n{self.text[self._seen :][-3000:]}"
            self.output += more
        start, self._seen = self._seen, found.end()
        return self.text[start : self._seen]

    def enter_until(self, words: str) -> None:
        """For a program that drops the keys that come too soon."""
        for _ in range(45):
            self.enter("")
            with suppress(AssertionError):
                self.expect(words, seconds=2)
                return
        self.expect(words, seconds=0)

    def status(self) -> int:
        """Wait for the host's prompt, and give the status of the command before it."""
        self.expect(PROMPT)
        self.enter("echo status=$?.")
        return int(re.findall(r"status=(\d+)\.", self.expect(PROMPT))[0])

    def _order(self, order: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(order) + "\n")
        self._process.stdin.flush()
