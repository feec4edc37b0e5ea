"""At most so many in any minute."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable


class Window:
    """Counts by the second, and keeps each second until all of it is a minute old."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seconds: deque[list[int]] = deque()
        self._total = 0

    def admit(self, limit: int | None) -> int:
        """Count one and return 0, or count none and return the seconds to wait."""
        now, seconds = int(self._clock()), self._seconds
        while seconds and seconds[0][0] < now - 60:
            self._total -= seconds.popleft()[1]
        if limit is not None and self._total >= limit:
            return min((seconds[0][0] if seconds else now) + 61 - now, 60)
        if not seconds or seconds[-1][0] != now:
            seconds.append([now, 0])
        seconds[-1][1] += 1
        self._total += 1
        return 0
