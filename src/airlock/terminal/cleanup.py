"""A command that runs if this process ends in any way, SIGKILL included, without having called it off."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress


class Cleanup:
    def __init__(self, command: Sequence[str]) -> None:
        self._waiter = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || exec "$@"', "airlock-cleanup", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def cancel(self) -> None:
        self._waiter.communicate(b"\n")

    def run(self, seconds: float) -> None:
        """It goes on by itself if it takes longer."""
        with suppress(subprocess.TimeoutExpired):
            self._waiter.communicate(timeout=seconds)
