"""What the inspectors of request bodies have in common.

Each has `feed(data, end)`, which takes a piece of the body, perhaps empty. It returns None while nothing may be sent,
not even the head; that is never the answer to `end`. Otherwise it returns bytes, which together are the body,
unchanged. It raises a Refusal in the protocol's own words.
"""

import json

from airlock.library.policy import Reason

from ..refusal import LocalResponse, Refusal


def capped(text: str) -> str:
    """For words that quote a name of the guest's choosing."""
    return text if len(text) <= 300 else text[:300] + "..."


def unreadable(why: str, status: int = 403) -> Refusal:
    """For a request that cannot be checked. `why` goes to the journal, so it quotes nothing from the request."""
    return Refusal(Reason.UNINSPECTABLE, why, status=status)


def in_text(reason: Reason, rule: str, status: int = 403, origin: str = "") -> Refusal:
    body = f"Denied by Airlock: {rule}\n".encode()
    return Refusal(reason, rule, origin=origin, response=LocalResponse(status, "text/plain; charset=utf-8", body))


def in_json(reason: Reason, rule: str, status: int, body: object) -> Refusal:
    return Refusal(reason, rule, response=LocalResponse(status, "application/json", json.dumps(body).encode()))
