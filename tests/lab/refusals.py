"""How Airlock's refusals look to curl in a guest, run with --show-error.

A command that fails has not thereby been refused: a missing tool, a wrong option, a stopped guest and a timeout all
fail too. So a test names the refusal that it expects, and both curl's status and its words must be that refusal's.
"""

import re
from dataclasses import dataclass

from .driver import Result


@dataclass(frozen=True)
class Refusal:
    """The statuses that curl may exit with, and a pattern for the start of a line that it prints."""

    statuses: tuple[int, ...]
    line: str


NOT_RESOLVED = Refusal((6,), r"curl: \(6\) Could not resolve host")
RESET = Refusal((35, 55, 56), r"curl: \(\d+\) .*(Connection reset by peer|Broken pipe)")
PORT_CLOSED = Refusal((7,), r"curl: \(7\) Failed to connect")
CONNECT_403 = Refusal((56,), r"curl: \(\d+\) CONNECT tunnel failed, response 403")
HTTP_403 = Refusal((22,), r"curl: \(22\) The requested URL returned error: 403")  # with --fail, which hides the page

# A name that was allowed until now may still be in the guest's cache. Then it is the connection that is refused.
NO_LONGER_ALLOWED = (NOT_RESOLVED, RESET)
# Only where the whole link is cut may packets go unanswered.
CUT = (NOT_RESOLVED, RESET, PORT_CLOSED, Refusal((28,), r"curl: \(28\) (Resolving|Connection|Failed to connect)"))


def denial_page(reason: str) -> Refusal:
    """Guard's own answer to an HTTP request, with this reason code."""
    return Refusal((0,), re.escape(f"Airlock refused this request ({reason})."))


def is_refused(result: Result, expected: Refusal, *others: Refusal) -> bool:
    """Tell whether curl met one of these refusals."""
    return any(
        result.status in refusal.statuses and re.search(f"^{refusal.line}", result.output, re.MULTILINE)
        for refusal in (expected, *others)
    )
