"""A token that the sandbox's own key has earned is a secret too: the guest gets a placeholder for it.

Hiding and accepting are apart. Whatever looks like such a token is hidden. Its placeholder works only if the server
itself issued it, for a request in which nothing could be a stranger's.
"""

import re
import time
from collections.abc import Iterable

from airlock.library.policy import LOGIN

from ..inspectors import keys, oauth
from ..inspectors.handouts import Handout, Handouts
from ..issued import PREFIX, WITHHELD, Key
from ..messages import Chunk, Request, Response
from ..wording import keys as refusals
from .stage import Stage

TOKEN = re.compile(rb"[ -~]{1,16384}")  # what a header can carry
MAX_ECHOES = 512  # each is searched for in all of the answer, and one LFS batch can hold thousands of tokens


class Tokens(Stage):
    grant: oauth.Grant | None = None

    def applies(self) -> bool:
        route = self.exchange.decision
        return bool(route.credentials or route.download_only) and not self.has_login()

    def has_login(self) -> bool:
        return any(credential.type == LOGIN for credential in self.exchange.decision.credentials)

    def request_head(self, head: Request) -> None:
        exchange = self.exchange
        self.handouts = Handouts(exchange.counters.issued, exchange.to.host, head, self.keep)
        self._held = b"" if keys.is_token_call(head) and exchange.decision.credentials else None
        exchange.reads_response |= self.handouts.expected or self._held is not None

    def request_body(self, chunk: Chunk) -> None:
        self.handouts.read_call(chunk.data, chunk.end)
        if self._held is None:
            return
        body, self._last = self._held + chunk.data, chunk
        self._held = body if not chunk.end and len(body) <= oauth.MAX_GRANT else None
        chunk.become(body if self._held is None else None)
        if chunk.end:
            self.grant = oauth.read_grant(self.exchange.request, body)
            self.handouts.expected |= self.grant is not None
            self.handouts.vouched = self.grant is not None or not (body or self.exchange.request.query)
        if self.grant:
            self.check(self.grant)

    def check(self, grant: oauth.Grant) -> dict[str, bytes]:
        """The real values of its secrets. One that has expired stays a placeholder, which the server refuses."""
        bound = self.exchange.decision.credentials
        real = {name: self.exchange.swap.real(shown, bound) for name, shown in grant.secrets.items()}
        if not grant.rests_on_secrets or None in real.values():
            raise refusals.foreign("a request for a token", bound)
        return {name: value or WITHHELD.encode() for name, value in real.items()}

    def depart(self, head: Request) -> None:
        if self.grant:
            self._last.data = self.grant.body(self.check(self.grant))  # with the keys of this moment
            head.length = len(self._last.data)

    def response_head(self, head: Response) -> None:
        every, used = self.exchange.config.revision.policy.credentials, self.exchange.swap.used
        self.handouts.read_head(head, own=[each for each in every if each.name in used or self.has_login()])

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        chunk.data = self.handouts.feed(chunk.data, chunk.end)
        return (chunk,)

    def keep(self, found: Handout) -> str:
        """What the guest gets in its place."""
        exchange, issued, value = self.exchange, self.exchange.counters.issued, found.token.encode(errors="replace")
        ports = {443, exchange.to.port, *(each.port for each in exchange.config.revision.policy.credentials)}
        routes = [(host, exchange.decider.connect(host, port)) for host in found.hosts for port in ports]
        # A host with no credential of its own cannot name a token for one that takes writes.
        may_name = exchange.decision.credentials or not found.elsewhere
        hosts = tuple({host for host, route in routes if route.download_only or (route.credentials and may_name)})
        if not exchange.credential:  # it was issued to nobody
            for host in hosts if found.vouched else ():
                issued.add(host, found.in_header[0], found.in_header[1] + value)
            return found.token
        if PREFIX not in (own := exchange.swap.echoes.get(value, PREFIX)):
            return own.decode()
        if found.vouched and found.elsewhere and not hosts and any(route.allowed for _, route in routes):
            return found.token  # for a store where Guard swaps nothing, like a signed URL
        if not (found.vouched and bool(hosts) == bool(found.hosts) and TOKEN.fullmatch(value)):
            return WITHHELD
        shown = oauth.shaped(found.token, issued.placeholder(found.token))
        issued.keep(key := Key(next(iter(exchange.swap.used)), shown.encode(), value, hosts, time.time() + found.life))
        exchange.swap.echoes |= key.echoes if len(exchange.swap.echoes) < MAX_ECHOES else {}
        return shown
