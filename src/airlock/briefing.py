"""What a guest is told of its own policy, in words. Canaries and the boundary are not the guest's to know."""

from collections.abc import Iterable

from airlock.library.policy import Egress, Reason, Revision, hosts

HOW_TO_ASK = 'airlock ask HOST:PORT --reason "WHY"'
ASKABLE = (Reason.HOST_NOT_ALLOWED, Reason.PORT_NOT_ALLOWED)  # the denials that a grant can cure


def allowed(revision: Revision, most: int) -> list[str]:
    """By the policy alone."""
    model = revision.policy.model
    first = [f"{model.host} (model calls only)"] if model and revision.topology == "inside" else []
    pushes = map(str, revision.l7.git[:most])  # so that an agent names its branch rightly the first time
    return [*first, *_lines(revision, revision.policy.egress, most), *pushes] or ["nothing"]


def granted(revision: Revision, most: int) -> list[str]:
    return _lines(revision, revision.granted, most)


def _lines(revision: Revision, rules: Iterable[Egress], most: int) -> list[str]:
    """One for each rule, and a count of those past `most`."""
    model = revision.policy.model
    download_only = hosts.index_of(revision.l7.download_only)
    listed = (rule for rule in rules if not (model and rule.host == model.host))
    lines = [f"{rule} (download only)" if download_only.find(rule.host) else str(rule) for rule in listed]
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]
