"""What a terminal would show, for tests of a program that draws on the whole screen."""

import os
import select
import time

import pyte


class Screen(pyte.Screen):
    """It shows what can be read from the file descriptor `source`."""

    def __init__(self, source, rows=30, columns=100):
        super().__init__(columns, rows)
        self._source, self._stream = source, pyte.ByteStream(self)
        self.output = b""

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.display)

    def take(self, seconds):
        """Show what comes until there is a pause of this length. False if nothing more can come."""
        while select.select([self._source], [], [], seconds)[0]:
            try:
                more = os.read(self._source, 65536)
            except OSError:  # how a terminal tells that its program has ended
                more = b""
            if not more:
                return False
            self.output += more
            self._stream.feed(more)
        return True

    def shows(self, *words, seconds=60):
        """Wait until one line has all these words, and give that line."""
        deadline, is_open = time.monotonic() + seconds, True
        while not (found := [line for line in self.display if all(word in line for word in words)]):
            assert is_open and time.monotonic() < deadline, f"no line has {words}:\n{self.text}"
            is_open = self.take(0.02)
        return found[0].rstrip()

    def decide(self, press, words):
        """`airlock watch` refuses a key that comes too soon, so press it as a person would: after a pause."""
        for _ in range(10):
            time.sleep(1.1)
            press()
            time.sleep(0.3)
            self.take(0.1)
            if "too soon" not in self.text:
                break
        return self.shows(words)
