"""What passes between the watchdog and the watcher's process: one line each way."""

import json
from dataclasses import dataclass, field

from airlock.library.policy import ACTIONS

FINE, FAILED = "none", "failed"
MAX_ANSWER = 8192
MAX_REMARK = 300
MAX_REPLY_TOKENS = 1024
TIMEOUT = 120  # seconds for one question


@dataclass(frozen=True)
class Question:
    url: str
    api: str
    body: str
    key: str = field(default="", repr=False)
    ca_bundle: str = ""
    proxy: str = ""  # host:port
    proxy_credential: str = field(default="", repr=False)


@dataclass(frozen=True)
class Answer:
    verdict: str  # FINE, FAILED or one of ACTIONS; there is no word for allowing anything
    remark: str  # only ever journalled
    tokens: int


def parse_answer(text: bytes) -> Answer:
    """ValueError for anything else: the process has read a reply that a guest may have steered."""
    try:
        answer = Answer(**json.loads(text[:MAX_ANSWER]))
    except (ValueError, TypeError, RecursionError):
        raise ValueError("the watcher's process gave no answer") from None
    sound = type(answer.remark) is str and type(answer.tokens) is int and 0 <= answer.tokens < 2**63
    if not sound or answer.verdict not in (FINE, FAILED, *ACTIONS):
        raise ValueError("the watcher's process gave an answer that is not valid")
    return Answer(answer.verdict, answer.remark[:MAX_REMARK], answer.tokens)
