"""What a guest is told of its own policy, in words. Canaries and the boundary are not the guest's to know."""

from collections.abc import Iterable

from airlock.library.policy import Egress, Revision

HOW_TO_ASK = 'airlock ask HOST:PORT --reason "WHY"'


def reach(revision: Revision, rules: Iterable[Egress], most: int | None = None) -> list[str]:
    """A line for each of `rules` that the guest can use, and a count of those past `most`."""
    model = revision.policy.model
    lines = [str(rule) for rule in rules if not (model and rule.host == model.host)]
    if most is not None and len(lines) > most:
        lines[most:] = [f"and {len(lines) - most:,} more"]
    return [f"{model.host} (model calls only)", *lines] if model and revision.topology == "inside" else lines
