"""The words in which a request is refused for the token budget, and how long its client should wait."""

from datetime import datetime, timedelta

from airlock.library.policy import Budget, Reason
from airlock.tokens import UNBOUNDED

from ..refusal import Refusal


def over_budget(budget: Budget, tokens: int, left: int, now: datetime, is_alone: bool) -> Refusal:
    """Other requests in flight give back what they do not spend."""
    wait = seconds_left(budget.per, now) if is_alone or tokens > budget.tokens else 5
    cost = f"may spend {tokens:,}, its cap on output included"
    detail = f"It {cost if tokens < UNBOUNDED else 'has no bound on its cost'}, and {left:,} are left."
    return Refusal(Reason.TOKEN_BUDGET, f"budget: {budget.tokens} tokens a {budget.per}", detail, retry_after=wait)


def seconds_left(per: str, now: datetime) -> int:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (midnight.replace(day=1) + timedelta(days=31)).replace(day=1)
    return int(((midnight + timedelta(days=1) if per == "day" else next_month) - now).total_seconds()) + 1
