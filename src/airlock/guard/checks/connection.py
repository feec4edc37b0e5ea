"""The checks that come before HTTP, or instead of it: of a look-up, of a connection, and of the addresses to dial.

A connection is tunnelled only if the policy allows its host and port and has no rule on its requests. Whatever
speaks HTTP in the clear, or is decrypted, goes through the pipeline, one request at a time.
"""

import enum
from collections.abc import Callable, Sequence

from airlock.library.policy import Decision, Reason, hosts

from ..config import Config
from ..counters import Counters
from ..flow import Flow
from ..inspectors.authority import split_authority
from ..inspectors.first_bytes import MAX_FIRST_BYTES, FirstBytes, Protocol, classify
from ..messages import Destination, Request
from ..refusal import Refusal, require


class Handling(enum.Enum):
    TUNNEL = enum.auto()
    DECRYPT = enum.auto()
    CLOSE = enum.auto()  # the guest left without a word


def check_lookup(config: Config, name: str, admit: Callable[[Decision], None]) -> Decision:
    """`admit` refuses if Guard answers nothing just now. A canary counts even then."""
    admit(decision := check_name(config, name))
    return require(decision)


def check_connect_request(config: Config, head: Request) -> Destination:
    """A CONNECT to the explicit proxy. What follows it is checked as any other connection is."""
    config.canaries.check_head(head)
    host, port = split_authority(head.target)
    return Destination(host, port or 443)


def shared_host(first: FirstBytes) -> str:
    """The host of a connection that is not HTTP, and was aimed at the address that names share."""
    if not (name := hosts.canonical_host(first.server_name)):
        raise Refusal(Reason.NAMES_FULL, detail="Its name shares an address, so only TLS and HTTP can reach it.")
    return name


def choose(config: Config, to: Destination, first: FirstBytes, data: bytes) -> Handling:
    """For a connection that is not HTTP in the clear. `first` describes `data`, which is all that it has said."""
    config.canaries.check(to.host.encode())
    route = config.guest.connect(to.host, to.port)
    if not route.allowed:
        check_name(config, first.server_name)
        config.canaries.check(data)
    _check_first_bytes(config, first, to, require(route).inspected)
    if not route.inspected:
        return Handling.TUNNEL
    if first.protocol is Protocol.TLS and route.decrypt:
        return Handling.DECRYPT
    if first.protocol is Protocol.TLS or data:
        reason = Reason.NOT_VISIBLE if first.protocol is Protocol.TLS else Reason.NOT_TLS_OR_HTTP
        raise Refusal(reason, route.rule, origin=route.origin)
    return Handling.CLOSE


def check_addresses(flow: Flow, found: Sequence[str]) -> list[str]:
    """Those of a name's real addresses that may be dialled. Refuses if there are none."""
    decisions = {address: flow.decider.dial(flow.to.host, flow.to.port, address) for address in found}
    passed = [address for address, decision in decisions.items() if decision.allowed]
    if not passed:
        require(decisions[found[0]], found[0])
    return passed


def check_name(config: Config, name: str) -> Decision:
    """For any name that the guest gave, whatever else is wrong with it: it may be a canary, or hold one."""
    config.canaries.check(name.encode(errors="replace"))
    decision = config.guest.resolve(name)
    return require(decision) if decision.reason.is_canary else decision


def check_server_name(config: Config, name: str, to: Destination, inspected: bool) -> None:
    """A TLS server name or a Host header must be the name that was connected to.

    An address with no rules on its requests takes any name, except one whose own rules that would get round.
    """
    if name == to.host or hosts.canonical_host(name) == to.host:
        return
    check_name(config, name)
    if inspected or not hosts.is_address(to.host):
        raise Refusal(Reason.NAME_MISMATCH, f"a connection to {to.host} may name no other host")
    by_name = config.guest.connect(name, to.port)
    if by_name.reason in (Reason.BLOCKED_HOST, Reason.MODEL_OUTSIDE):
        require(by_name)
    if by_name.inspected:
        raise Refusal(Reason.NAME_MISMATCH, f"{name} has rules on its requests, so is reached only by name")


class Decrypted(Flow):
    def reconfigure(self, config: Config) -> None:
        super().reconfigure(config)
        if not config.guest.connect(self.to.host, self.to.port).decrypt:
            raise Refusal(Reason.POLICY_CHANGED)


class SpeaksHttp(Exception):
    """The guest began a request after its tunnel was made. The argument is all that it has sent."""


class Tunnel(Flow):
    """The origin's bytes flow at once, for protocols whose server speaks first. The guest's wait for their check."""

    def __init__(self, config: Config, counters: Counters, to: Destination, first: FirstBytes) -> None:
        super().__init__(config, counters, to)
        self._first, self._start, self._passed = first, b"", 0
        self._search = config.canaries.search() if config.canaries else None

    @property
    def needs_checks(self) -> bool:
        """Once this is false it stays so, and the guest's bytes may go on unread."""
        return self._first.partial or (self._search is not None and self._first.protocol is not Protocol.TLS)

    def check(self, data: bytes) -> bytes:
        """What may go on of the guest's bytes."""
        if self._first.partial:
            data = self._check_start(data)
        if self._search is not None and self._first.protocol is not Protocol.TLS:
            self._search.feed(data)
        return data

    def reconfigure(self, config: Config) -> None:
        super().reconfigure(config)
        if choose(config, self.to, self._first, b"") is not Handling.TUNNEL:
            raise Refusal(Reason.POLICY_CHANGED)

    def _check_start(self, data: bytes) -> bytes:
        self._start += data
        self._first = classify(self._start)
        if self._first.protocol is Protocol.HTTP:
            raise SpeaksHttp(self._start)
        _check_first_bytes(self.config, self._first, self.to, inspected=False)
        if self._first.protocol is Protocol.PARTIAL_TLS:
            return b""
        # Half a line asks nothing of an HTTP server, and may be all that another protocol's client has to say.
        data, self._start = self._start[self._passed :], self._start[-MAX_FIRST_BYTES:]
        self._passed = len(self._start)
        return data


def _check_first_bytes(config: Config, first: FirstBytes, to: Destination, inspected: bool) -> None:
    if first.protocol is Protocol.MALFORMED:
        raise Refusal(Reason.NAME_MISMATCH, detail="The TLS server name cannot be read.")
    if first.server_name:
        check_server_name(config, first.server_name, to, inspected)
    elif first.protocol is Protocol.TLS and to.port == 443 and not (inspected or hosts.is_address(to.host)):
        # A front end that many sites share would go by the Host header alone.
        raise Refusal(Reason.NAME_MISMATCH, detail=f"TLS to port 443 must give {to.host} as its server name (SNI).")
