"""The words for denials that take some working out. The Decider has said no by then, and nothing here can allow."""

from __future__ import annotations

from collections.abc import Sequence

from ..schema import paths
from ..schema.policy import Egress
from .decision import Decision, RequestRule
from .reasons import Reason

BOUNDARY = "guard_boundary"  # the origin of what the host forbids


def no_rule(where: str, near: Sequence[Egress]) -> Decision:
    """`near` are the rules for the same host on other ports."""
    if near:
        return Decision(Reason.PORT_NOT_ALLOWED, f"no rule allows {where}; the nearest is {near[0]}", near[0].origin)
    return Decision(Reason.HOST_NOT_ALLOWED, f"no rule allows {where}")


def blocked_address(host: str, address: str, in_range: str) -> Decision:
    return Decision(Reason.BLOCKED_ADDRESS, _whereabouts(host, address, in_range), BOUNDARY)


def private_address(host: str, address: str, in_range: str) -> Decision:
    cure = "give the entry its ports" if host == address else "list the name under private_hosts"
    rule = f"{_whereabouts(host, address, in_range)}; {cure}, or set denyLAN: false"
    return Decision(Reason.PRIVATE_ADDRESS, rule, BOUNDARY)


def outside_rules(layer: Sequence[RequestRule], here: Sequence[RequestRule], method: str, path: str) -> Decision:
    """The request passes no rule of `layer`. `here` are those that cover its path."""
    nearest = (here or layer)[0]
    if here:
        return Decision(Reason.METHOD_NOT_ALLOWED, f"{method} is outside {nearest}", nearest.origin)
    if paths.is_ambiguous(path):
        return Decision(Reason.AMBIGUOUS_PATH, f"the path could lead outside {nearest}", nearest.origin)
    return Decision(Reason.PATH_NOT_ALLOWED, f"the path is outside {nearest}", nearest.origin)


def _whereabouts(host: str, address: str, in_range: str) -> str:
    return f"{host} is in {in_range}" if host == address else f"{host} resolves to {address}, in {in_range}"
