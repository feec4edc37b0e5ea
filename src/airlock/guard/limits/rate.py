"""At most so many in any minute."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable


class Window:
    """Counts by the second, and keeps each second until all of it is a minute old."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seconds: deque[tuple[int, int]] = deque()  # those that are over, each with its count
        self._now = self._count = self._total = 0

    def admit(self, limit: int | None) -> int:
        """Count one and return 0, or count none and return the seconds to wait."""
        now, seconds = int(self._clock()), self._seconds
        if now != self._now:
            if self._count:
                seconds.append((self._now, self._count))
            self._now, self._count = now, 0
            while seconds and seconds[0][0] < now - 60:
                self._total -= seconds.popleft()[1]
        if limit is not None and self._total >= limit:
            return min((seconds[0][0] if seconds else now) + 61 - now, 60)
        self._count += 1
        self._total += 1
        return 0
