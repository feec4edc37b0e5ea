"""airlock-disks.service: guests' limits follow the free space, which they and the host's own programs change."""

import sys
import time

from airlock.host import backends
from airlock.library.backend import Failure

_INTERVAL = 5


def tend_for_ever() -> None:
    """While a pass fails, the last limits stay in force, and `airlock doctor` says so."""
    told = ""
    while True:
        try:
            backends.named("incus").tend_disks()
            told = ""
        except (Failure, OSError) as error:
            if told != (told := str(error)):
                print(told, file=sys.stderr)
        time.sleep(_INTERVAL)
