"""Where a request is going, for each way in which one can reach Guard. No I/O."""

from __future__ import annotations

from collections.abc import Callable

from airlock.library.policy import Reason, hosts

from ..core import Guard
from ..messages import Destination, Request
from ..refusal import Refused, require
from .judge import split_authority, take_url

_USUAL_KEY_HEADER = {"api.anthropic.com": b"x-api-key", "generativelanguage.googleapis.com": b"x-goog-api-key"}

Locate = Callable[[Request], Destination]


def at(to: Destination) -> Locate:
    """On a connection that was aimed at one host."""
    return lambda _: to


def by_host(port: int) -> Locate:
    """On a connection to the address that names share."""
    return lambda request: Destination(split_authority(request.authority)[0], port, "http")


def by_url(guard: Guard) -> Locate:
    """On the explicit proxy's port."""

    def locate(request: Request) -> Destination:
        guard.rules.tripwires.check_head(request)
        to = take_url(request)
        if to is None or to.scheme != "http":
            raise Refused(Reason.BAD_REQUEST, detail="The proxy takes CONNECT, and requests for http:// URLs.")
        return to

    return locate


def model(guard: Guard) -> Locate:
    """On the host's own socket, where each request is made into one that a guest with a placeholder would send."""

    def locate(request: Request) -> Destination:
        rules = guard.rules
        guard.require_lease()
        if (endpoint := rules.revision.policy.model) is None:
            raise Refused(Reason.HOST_NOT_ALLOWED, "the policy has no model")
        route = rules.outside.connect(endpoint.host, endpoint.port)
        require(route)
        take_url(request)
        request.authority = hosts.destination(endpoint.host, endpoint.port).removesuffix(":443")
        for credential in route.credentials:
            if credential.name == endpoint.credential:
                usual = _USUAL_KEY_HEADER.get(endpoint.host, b"authorization")
                request.headers = rules.keyring.present(request.headers, credential, usual)
        return Destination(endpoint.host, endpoint.port, endpoint.scheme)

    return locate
