"""All that one Configure tells Guard, made ready for use. It is replaced whole, never changed."""

from __future__ import annotations

import base64
import functools
import ssl
from ipaddress import IPv4Network
from typing import TYPE_CHECKING

from airlock.library.policy import Decider, Reason, canonical_host, is_address
from airlock.protocol.control import Configure

from .broker.credentials import Keyring
from .canaries import Tripwires
from .messages import Destination
from .refusal import Refused, require

if TYPE_CHECKING:
    from .broker.judge import Judgement


class Rules:
    def __init__(self, settings: Configure) -> None:
        """ValueError if `settings` cannot be enforced."""
        self.revision = revision = settings.revision
        self.digest, self.stamp = revision.digest, settings.stamp
        self.limits = revision.limits
        self.guest = Decider(revision, settings.host_network)
        self.keyring = Keyring(settings.secrets)
        self.tripwires = Tripwires(settings.canaries, revision.canaries.credentials)
        self.names = IPv4Network(revision.boundary.names_cidr)
        self.listed = frozenset(rule.host for rule in (*revision.policy.egress, *revision.granted))
        self.model_host = revision.policy.model.host if revision.policy.model else None
        self.proxy_token = base64.b64encode(settings.proxy_credential.strip().encode())
        self.judged: dict[object, Judgement] = {}  # what `judge` remembers
        self._host_network = settings.host_network
        self._issuer = None
        if settings.authority and (revision.policy.model or revision.l7.intercept):
            from .net.certificates import Issuer  # large, and a sandbox that decrypts nothing never needs it

            self._issuer = Issuer(settings.authority)

    @functools.cached_property
    def outside(self) -> Decider:
        """For the agent loop on the host."""
        return Decider(self.revision, self._host_network, outside=True)

    def check_claim(self, claimed: str, to: Destination, inspected: bool) -> None:
        """A TLS server name or a Host header must be the name that was connected to.

        An address with no rules on its requests takes any name, except one whose own rules that would get round.
        """
        if claimed == to.host or canonical_host(claimed) == to.host:
            return
        self.check_canaries(claimed)
        if inspected or not is_address(to.host):
            raise Refused(Reason.NAME_MISMATCH, f"a connection to {to.host} may name no other host")
        by_name = self.guest.connect(claimed, to.port)
        if by_name.reason in (Reason.BLOCKED_HOST, Reason.MODEL_OUTSIDE):
            require(by_name)
        if by_name.inspected:
            raise Refused(Reason.NAME_MISMATCH, f"{claimed} has rules on its requests, so is reached only by name")

    def check_canaries(self, name: str) -> None:
        """For a name that the guest gave, whatever else is wrong with it."""
        self.tripwires.check(name.encode(errors="replace"))
        if (decision := self.guest.resolve(name)).reason.is_canary:
            raise Refused(decision.reason, decision.rule)

    def server_context(self, host: str, protocols: tuple[str, ...]) -> ssl.SSLContext:
        if self._issuer is None:
            raise Refused(Reason.SECRET_MISSING, detail="Guard was given no CA for this sandbox.")
        return self._issuer.context(host, protocols)
