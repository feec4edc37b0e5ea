"""What a program has done to a terminal, so that it can be undone on that one and done again on another.

This is no terminal emulator. `Modes` picks out the few escape sequences whose effect lasts. `Screen` also keeps the
latest output, and replays only its text, colours and cursor movements: no query, which the terminal would answer as
if the user had typed, and no bell or write to the clipboard. The bytes are hostile, so all that is kept is bounded.
"""

import re

KEPT_BYTES = 256 * 1024  # for each of the main and the alternate screen
SUSPENDED = 26026  # a private mode that no terminal has. The guest's enter.sh sets it when its command stops.

_ALTERNATE = (47, 1047, 1049)
_ON_BY_DEFAULT = (7, 25)  # wrapping, and the cursor
# Cursor keys, reverse video, origin, the mouse, focus, paste, held drawing, and reports of theme and size.
_OFF_BY_DEFAULT = (1, 5, 6, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016, 2004, 2026, 2031, 2048)
_MOST_KEYBOARDS = 16

_LASTING = re.compile(
    rb"\x1b(?:\[\?(?P<private>[0-9;]{1,64})[hl]|\[(?P<keyboard>[<=>][0-9;]{0,16})u|(?P<reset>c)|(?P<keypad>[=>])"
    rb"|(?P<other_keys>\[>4(?:;[0-9]?)?m)|(?P<cursor>\[[0-9]? q)|(?P<margins>\[[0-9;]{0,16}r)|(?P<insert>\[4[hl]))"
)
_DEFAULTS = {
    "keypad": b"\x1b>",
    "other_keys": b"\x1b[>4m",
    "cursor": b"\x1b[0 q",
    "margins": b"\x1b[r",
    "insert": b"\x1b[4l",
    **{f"?{mode}": b"\x1b[?%dh" % mode for mode in _ON_BY_DEFAULT},
    **{f"?{mode}": b"\x1b[?%dl" % mode for mode in _OFF_BY_DEFAULT},
}
_UNFINISHED = re.compile(rb"\x1b(?:\[[ -?]{0,66})?\Z")
_PLAIN_TEXT = b"\x1b\\\x1b[m\x1b(B\x0f"  # ends an unfinished sequence, colours and line drawing

# The first group draws. The rest is every other sequence and control character.
_SEQUENCE = re.compile(
    r"(\x1b(?:\[[0-9;:]*[@A-MPSTXZ`abdefmrsu]|[78DEM]|[()][0B]))"
    r"|\x1b[\]PX^_][^\x07\x1b]*|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[ -/]*[0-~]?|[\x00-\x07\x10-\x1f\x7f-\x9f]"
)


class Modes:
    def __init__(self) -> None:
        self.suspended = False
        self._unfinished = b""
        self._has_escapes = False
        self._reset()

    def feed(self, output: bytes) -> None:
        output, self._unfinished = self._unfinished + output, b""
        self._has_escapes |= b"\x1b" in output
        if unfinished := _UNFINISHED.search(output[-70:]):
            output, self._unfinished = output[: -len(unfinished[0])], unfinished[0]
        start = 0
        for found in _LASTING.finditer(output):
            self._draw(output[start : found.end()])
            start = found.end()
            self._take(str(found.lastgroup), found)
        self._draw(output[start:])

    def undo(self) -> bytes:
        """What brings the terminal back to its defaults."""
        main, alternate = (b"\x1b[<%du\x1b[=0u" % len(stack) if stack else b"" for stack in self._keyboards)
        leave = alternate + b"\x1b[?%dl" % self._alternate if self._alternate else b""
        defaults = _in_place(b"".join(_DEFAULTS[name] for name in self._changed))
        return _PLAIN_TEXT * self._has_escapes + leave + main + defaults

    def redo(self, main_text: bytes = b"", alternate_text: bytes = b"") -> bytes:
        """What brings a terminal from its defaults to these modes."""
        main, alternate = (b"".join(b"\x1b[>%du" % flags for flags in stack) for stack in self._keyboards)
        enter = b"\x1b[?%dh\x1b[H" % self._alternate + alternate_text + alternate if self._alternate else b""
        return main_text + main + enter + _in_place(b"".join(self._changed.values())) + self._unfinished

    def _reset(self) -> None:
        self._alternate = 0  # the mode by which the alternate screen was entered
        self._changed: dict[str, bytes] = {}
        self._keyboards: tuple[list[int], list[int]] = ([], [])  # kitty's protocol has a stack for each screen

    def _draw(self, output: bytes) -> None:
        """Output for the screen that is showing."""

    def _switch(self, alternate: int) -> None:
        self._alternate = alternate
        self._keyboards[1].clear()

    def _take(self, kind: str, found: re.Match[bytes]) -> None:
        if kind == "reset":
            self._reset()
        elif kind == "keyboard":
            self._take_keyboard(found[kind])
        elif kind == "private":
            for mode in filter(None, found[kind].split(b";")):
                self._take_private(int(mode), found[0][-1:])
        else:
            self._set(kind, found[0])

    def _take_private(self, mode: int, letter: bytes) -> None:
        is_on = letter == b"h"
        if mode == SUSPENDED:
            self.suspended = is_on
        elif mode in _ALTERNATE and is_on != bool(self._alternate):
            self._switch(mode if is_on else 0)
        elif f"?{mode}" in _DEFAULTS:
            self._set(f"?{mode}", b"\x1b[?%d%s" % (mode, letter))

    def _take_keyboard(self, request: bytes) -> None:
        stack = self._keyboards[bool(self._alternate)]
        first, _, how = request[1:].partition(b";")
        number, current = int(first or 0), stack[-1] if stack else 0
        if request.startswith(b"<"):
            del stack[-(number or 1) :]
        elif request.startswith(b">"):
            stack[:] = [*stack, number][-_MOST_KEYBOARDS:]
        else:
            stack[-1:] = [{b"2": current | number, b"3": current & ~number}.get(how, number)]

    def _set(self, name: str, sequence: bytes) -> None:
        self._changed.pop(name, None)  # the order counts among the mouse's modes
        if sequence != _DEFAULTS[name]:
            self._changed[name] = sequence


class Screen(Modes):
    def __init__(self) -> None:
        super().__init__()
        self._texts = (bytearray(), bytearray())

    def replay(self, rows: int) -> bytes:
        """For a terminal that has seen none of it. What that shows now is scrolled away, not erased."""
        main, alternate = map(_drawing, self._texts)
        return self.redo(b"\n" * rows + b"\x1b[H" + main, alternate)

    def resume(self) -> bytes:
        """For the terminal that it was suspended on, whose main screen still shows it."""
        return self.redo(b"", _drawing(self._texts[1]))

    def _draw(self, output: bytes) -> None:
        text = self._texts[bool(self._alternate)]
        text += output
        if (excess := len(text) - KEPT_BYTES) > 0:
            del text[: max(excess, text.find(b"\n", excess, excess + 4096))]

    def _switch(self, alternate: int) -> None:
        super()._switch(alternate)
        self._texts[1].clear()


def _drawing(output: bytearray) -> bytes:
    return _SEQUENCE.sub(r"\1", output.decode(errors="ignore")).encode()


def _in_place(sequences: bytes) -> bytes:
    """Setting margins or the origin moves the cursor."""
    return b"\x1b7" + sequences + b"\x1b8" if re.search(rb"r|\?6[hl]", sequences) else sequences
