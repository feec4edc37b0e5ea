"""The user's end of a holder: it relays keys, output and the window's size, and leaves the terminal as it found it."""

import os
import re
import select
import signal
import termios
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
# That key as it is, in kitty's protocol (also with Caps Lock or Num Lock), and in xterm's. Then the ends of a paste.
_KEYS = re.compile(rb"(\x1c|\x1b\[92(?::\d*)*;(?:5|69|133|197)(?::1)?u|\x1b\[27;5;92~)|\x1b\[20([01])~")
_PASTE_MARK = len(b"\x1b[200~")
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
    """Finds the detach key among what is typed, and not in what is pasted."""

    def __init__(self) -> None:
        self._is_pasting, self._tail = False, b""

    def before_detach(self, typed: bytes) -> bytes | None:
        text, old = self._tail + typed, len(self._tail)
        self._tail = text[1 - _PASTE_MARK :]
        for found in _KEYS.finditer(text):
            if found[2]:
                self._is_pasting = found[2] == b"0"
            elif not self._is_pasting and found.end() > old:
                return typed[: max(0, found.start() - old)]
        return None


class Client:
    def __init__(self, holder: Connection, may_detach: bool, gives_up: Callable[[], bool]) -> None:
        self._holder, self._gives_up = holder, gives_up
        self._keys = Keys() if may_detach else None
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
        before = self._keys.before_detach(typed) if self._keys else None
        self._holder.send(messages.INPUT, typed if before is None else before)
        return None if before is None else Leaving(Left.DETACHED)

    def _receive(self) -> Leaving | None:
        kind, data = self._holder.receive()
        if kind == messages.OUTPUT:
            self._modes.feed(data)
            _write(data)
        elif kind == messages.SUSPENDED:
            self._suspend()
        elif kind == messages.EXITED:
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

    def _take_terminal(self) -> None:
        with suppress(termios.error):  # a terminal that is closed shows at the next read
            self._settings = termios.tcgetattr(0)
            tty.setraw(0, termios.TCSADRAIN)

    def _give_terminal_back(self, interrupts: bool) -> None:
        """A program that is interrupted may have its cursor anywhere, with text below it."""
        _write(self._modes.undo() + b"\r\n\x1b[J" * interrupts)
        self._modes = Modes()
        with suppress(termios.error):
            if self._settings:
                termios.tcsetattr(0, termios.TCSAFLUSH, self._settings)


def _write(output: bytes) -> None:
    with suppress(OSError):
        while output:
            select.select([], [1], [])  # another program may have left it non-blocking
            with suppress(BlockingIOError):
                output = output[os.write(1, output) :]
