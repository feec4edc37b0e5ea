"""The user's end of a holder: it relays keys, output and the window's size, and leaves the terminal as it found it.

The guest says when its command has stopped, and may lie. So the user's own job is stopped only just after a Ctrl-Z.
"""

import os
import re
import select
import signal
import termios
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from airlock.terminal import messages
from airlock.terminal.caller import ENDING, PATIENCE, Caller
from airlock.terminal.holders import terminal_size
from airlock.terminal.messages import CHUNK, Connection
from airlock.terminal.screen import Modes

DETACH_KEY = "Ctrl-\\"
# A key as it is, in kitty's protocol (also with Caps Lock or Num Lock, or on another layout), and in xterm's.
_WITH_CTRL = rb";(?:5|69|133|197)(?::1)?u"
_KEYS = re.compile(
    rb"(?P<detach>\x1c|\x1b\[92(?::\d*)*%s|\x1b\[27;5;92~)" % _WITH_CTRL
    + rb"|(?P<suspend>\x1a|\x1b\[(?:\d+:\d*:)?(?:122|90)(?::\d*)*%s|\x1b\[27;5;(?:122|90)~)" % _WITH_CTRL
    + rb"|\x1b\[20(?P<paste>[01])~"
)
_LONGEST_KEY = 32
_SUSPEND_SECONDS = 5  # for a program to tidy its screen and stop
_MOST_QUEUED = 256


class Left(Enum):
    EXITED = auto()
    DETACHED = auto()
    REPLACED = auto()  # by another client
    SIGNALLED = auto()
    GAVE_UP = auto()
    LOST = auto()  # the holder closed the connection


@dataclass(frozen=True)
class Leaving:
    how: Left
    status: int = 0
    errors: str = ""  # of the holder's command


_HUNG_UP = Leaving(Left.SIGNALLED, 128 + signal.SIGHUP)


class Keys:
    """Finds the detach key and Ctrl-Z among what is typed, and not in what is pasted."""

    def __init__(self, may_detach: bool = True) -> None:
        self._may_detach, self._is_pasting, self._tail = may_detach, False, b""
        self._suspends_until = 0.0

    def before_detach(self, typed: bytes) -> bytes | None:
        text, old = self._tail + typed, len(self._tail)
        self._tail = text[-_LONGEST_KEY:]
        for found in _KEYS.finditer(text):
            if found.end() <= old:
                continue
            if found["paste"]:
                self._is_pasting = found["paste"] == b"0"
            elif found["suspend"] and not self._is_pasting:
                self._suspends_until = time.monotonic() + _SUSPEND_SECONDS
            elif self._may_detach and not self._is_pasting:
                return typed[: max(0, found.start() - old)]
        return None

    def take_ctrl_z(self) -> bool:
        """Whether it was typed just now. Each counts once."""
        until, self._suspends_until = self._suspends_until, 0.0
        return time.monotonic() < until


class Client:
    def __init__(self, holder: Connection, may_detach: bool, gives_up: Callable[[], bool]) -> None:
        self._holder, self._gives_up = holder, gives_up
        self._keys = Keys(may_detach)
        self._modes = Modes()
        self._settings: list[Any] = []

    def run(self) -> Leaving:
        with Caller(signal.SIGWINCH, signal.SIGTSTP) as caller:
            self._take_terminal()
            leaving = None
            try:
                while not leaving:
                    leaving = self._step(caller)
            finally:
                self._give_terminal_back(interrupts=not leaving or leaving.how is not Left.EXITED)
                self._holder.socket.close()
            if leaving == _HUNG_UP or caller.has_hung_up:
                caller.outlive()
        return leaving

    def _step(self, caller: Caller) -> Leaving | None:
        holder = self._holder
        sources = [caller.fileno(), holder.fileno(), *[0] * (len(holder.queued) < _MOST_QUEUED)]
        ready = select.select(sources, [holder] * bool(holder.queued), [], PATIENCE)[0]
        holder.flush()
        for number in caller.signals():
            if number in ENDING:
                return Leaving(Left.SIGNALLED, 128 + number)
            if number == signal.SIGTSTP:
                self._suspend()
                return None
            holder.send(messages.RESIZE, terminal_size())
        if 0 in ready and (leaving := self._read_keys()):
            return leaving
        if holder.fileno() in ready:
            return self._receive()
        return Leaving(Left.GAVE_UP) if self._gives_up() else None

    def _read_keys(self) -> Leaving | None:
        typed = b""
        with suppress(OSError):
            typed = os.read(0, CHUNK)
        if not typed:
            return _HUNG_UP
        before = self._keys.before_detach(typed)
        self._holder.send(messages.INPUT, typed if before is None else before)
        return None if before is None else Leaving(Left.DETACHED)

    def _receive(self) -> Leaving | None:
        kind, data = self._holder.receive()
        if kind == messages.OUTPUT:
            self._modes.feed(data)
            _write(data)
        elif kind == messages.SUSPENDED and self._keys.take_ctrl_z():
            self._suspend()
        elif kind == messages.SUSPENDED:
            self._resume_at_once()
        elif kind == messages.EXITED:
            self._holder.queued.clear()
            self._holder.send(messages.SEEN)
            status, _, errors = data.decode(errors="replace").partition(" ")
            return Leaving(Left.EXITED, int(status), errors.strip())
        return {messages.REPLACED: Leaving(Left.REPLACED), messages.CLOSED: Leaving(Left.LOST)}.get(kind)

    def _suspend(self) -> None:
        """Stop as a job does at Ctrl-Z. With no shell to say `fg`, the kernel drops the signal and it goes on."""
        self._give_terminal_back(interrupts=False)
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        self._take_terminal()
        self._holder.send(messages.RESUME, terminal_size())

    def _resume_at_once(self) -> None:
        """The holder answers by setting the modes again. Asking once is enough, however often a guest says it."""
        if not any(packet.startswith(messages.RESUME) for packet in self._holder.queued):
            self._undo_modes()
            self._holder.send(messages.RESUME, terminal_size())

    def _undo_modes(self) -> None:
        _write(self._modes.undo())
        self._modes = Modes()

    def _take_terminal(self) -> None:
        with suppress(termios.error):  # a terminal that is closed shows at the next read
            self._settings = termios.tcgetattr(0)
            tty.setraw(0, termios.TCSADRAIN)

    def _give_terminal_back(self, interrupts: bool) -> None:
        """A program that is interrupted may have its cursor anywhere, with text below it."""
        self._undo_modes()
        _write(b"\r\n\x1b[J" * interrupts)
        with suppress(termios.error):
            if self._settings:
                termios.tcsetattr(0, termios.TCSAFLUSH, self._settings)


def _write(output: bytes) -> None:
    with suppress(OSError):
        while output:
            select.select([], [1], [])  # another program may have left it non-blocking
            with suppress(BlockingIOError):
                output = output[os.write(1, output) :]
