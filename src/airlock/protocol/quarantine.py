"""What the watchdog and `airlock` leave for each other in quarantine.json. Its field names are a stored format."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class QuarantineRecord:
    """While this exists, the sandbox is quarantined."""

    incident: str
    cause: str
    actor: str
    time: float
    pause: bool = False  # cut and frozen, with no snapshot or report
    contained: bool = False  # every step after the cut is done


def incident_at(when: float) -> str:
    return f"incident-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(when))}-{int(when % 1 * 1000):03}"
