"""The real addresses of names that are already allowed."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor

from airlock.library.policy import Reason, hosts

from ..refusal import Refusal

FRESH_SECONDS = 1.0  # long enough for a burst of connections, too short to hide a change of address
LOOKUP_SECONDS = 10
_MAX_LOOKUPS = 512


class Lookups:
    def __init__(self) -> None:
        # The C library would also try the host's search domains, and so reach a name that no rule allows.
        os.environ["LOCALDOMAIN"] = "."
        self._threads = ThreadPoolExecutor(8, "lookup")
        self._recent: dict[tuple[str, tuple[str, ...]], asyncio.Future[list[str]]] = {}

    async def addresses(self, host: str, servers: tuple[str, ...], again: bool = False) -> list[str]:
        """From `servers`, or with none as the host itself resolves. With `again`, no earlier answer will do."""
        if hosts.is_address(host):
            return [host]
        answer = self._recent.get((host, servers))
        if answer is None or (again and answer.done()):
            answer = self._start(host, servers)
        if not answer.done():
            await asyncio.wait([answer], timeout=LOOKUP_SECONDS)
        if not (answer.done() and answer.result()):
            asked = f"dns.servers ({', '.join(servers)})" if servers else "The host's resolver"
            raise Refusal(Reason.RESOLVE_FAILED, detail=f"{asked} gave no address for {host}.")
        return answer.result()

    def _start(self, host: str, servers: tuple[str, ...]) -> asyncio.Future[list[str]]:
        if len(self._recent) >= _MAX_LOOKUPS:
            raise Refusal(Reason.RESOLVE_FAILED, detail="Too many look-ups are waiting for an answer.")
        loop, key = asyncio.get_running_loop(), (host, servers)
        answer = self._recent[key] = loop.run_in_executor(self._threads, _ask, host, servers)

        def forget() -> None:
            if self._recent.get(key) is answer:
                del self._recent[key]

        answer.add_done_callback(lambda _: loop.call_later(FRESH_SECONDS if answer.result() else 0, forget))
        return answer


def _ask(host: str, servers: tuple[str, ...]) -> list[str]:
    if servers:
        return _ask_servers(host, servers)
    try:
        # systemd-resolved has its own search list, for names of one label.
        found = socket.getaddrinfo((host if "." in host else f"{host}.").encode(), None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _ask_servers(host: str, servers: tuple[str, ...]) -> list[str]:
    import dns.exception
    import dns.resolver

    resolver = dns.resolver.Resolver(configure=False)
    resolver.nameservers, resolver.lifetime = list(servers), LOOKUP_SECONDS / 2
    found: list[str] = []
    for kind in ("A", "AAAA"):
        try:
            found += [record.to_text() for record in resolver.resolve(f"{host}.", kind)]
        except (dns.exception.DNSException, OSError):
            continue
    return found
