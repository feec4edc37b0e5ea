"""A token that the sandbox's own key has earned is a secret too: the guest gets a placeholder for it.

Hiding and accepting are apart. Whatever looks like such a token is hidden. Its placeholder works only if the server
itself issued it, for a request in which nothing could be a stranger's.
"""

import time
from collections.abc import Iterable

from airlock.library.policy import LOGIN

from ..inspectors import keys, oauth
from ..inspectors.handouts import Handout, Handouts
from ..issued import PREFIX, WITHHELD, Key
from ..messages import Chunk, Request, Response
from ..wording import keys as refusals
from .stage import Stage

MAX_ECHOES = 512  # each is searched for in all of the answer, and one LFS batch can hold thousands of tokens


class Tokens(Stage):
    grant: oauth.Grant | None = None

    def applies(self) -> bool:
        route = self.exchange.decision
        return bool(route.credentials or route.download_only) and not self.has_login()

    def has_login(self) -> bool:
        return LOGIN in [credential.type for credential in self.exchange.decision.credentials]

    def request_head(self, head: Request) -> None:
        exchange = self.exchange
        self.handouts = Handouts(exchange.counters.issued, exchange.to.host, head, self.keep)
        self._call = oauth.Call(head) if keys.is_token_call(head) and exchange.decision.credentials else None
        exchange.reads_response |= self.handouts.expected or self._call is not None

    def request_body(self, chunk: Chunk) -> None:
        self.handouts.read_call(chunk.data, chunk.end)
        if (call := self._call) is None:
            return
        chunk.become(body := call.feed(chunk.data, chunk.end))
        if body is not None:
            self._call, self._last, self.grant = None, chunk, call.grant
            self.handouts.read_grant(call)
            if self.grant:
                self.check(self.grant)
            elif keys.has_key_for_user(self.exchange.request):
                raise refusals.foreign("the user name", self.exchange.decision.credentials)

    def check(self, grant: oauth.Grant) -> oauth.Grant:
        """With the real values of its secrets. One that has expired stays a placeholder, which the server refuses."""
        bound = self.exchange.decision.credentials
        real = {name: self.exchange.swap.real(shown, bound) for name, shown in grant.secrets.items()}
        if not grant.rests_on_secrets or None in real.values():
            raise refusals.foreign("a request for a token", bound)
        return grant.holding({name: value or WITHHELD.encode() for name, value in real.items()})

    def depart(self, head: Request) -> None:
        if self.grant:
            self._last.data = self.check(self.grant).write(head)  # with the keys of this moment

    def response_head(self, head: Response) -> None:
        every, used = self.exchange.config.revision.policy.credentials, self.exchange.swap.used
        self.handouts.read_head(head, own=[each for each in every if each.name in used or self.has_login()])

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        chunk.data = self.handouts.feed(chunk.data, chunk.end)
        return (chunk,)

    def keep(self, found: Handout) -> str:
        """What the guest gets in its place."""
        exchange, (name, scheme) = self.exchange, found.in_header
        ports = {443, exchange.to.port, *(each.port for each in exchange.config.revision.policy.credentials)}
        routes = [(host, exchange.decider.connect(host, port)) for host in found.hosts for port in ports]
        # A host with no credential of its own cannot name a token for one that takes writes.
        may_name = exchange.decision.credentials or not found.elsewhere
        swapped_at = tuple({host for host, route in routes if route.download_only or (route.credentials and may_name)})
        if not exchange.credential:  # it was issued to nobody
            for host in swapped_at if found.vouched else ():
                exchange.counters.issued.add(host, name, scheme + found.value)
            return found.token
        if PREFIX not in (own := exchange.swap.echoes.get(found.value, PREFIX)):
            return own.decode()  # it is the key itself
        if found.vouched and found.hosts and not swapped_at:  # a store that is tunnelled needs the real one
            return found.token if found.elsewhere and any(route.allowed for _, route in routes) else WITHHELD
        return self._accept(found, swapped_at) if found.vouched and found.is_usable else WITHHELD

    def _accept(self, found: Handout, hosts: tuple[str, ...]) -> str:
        """With no hosts it counts where its key does, unless it is unsure which key that is."""
        exchange, issued, (credential, *others) = self.exchange, self.exchange.counters.issued, self.exchange.swap.used
        if not hosts and (others or all(credential != each.name for each in exchange.decision.credentials)):
            hosts = (exchange.to.host,)
        shown = oauth.shaped(found.token, issued.placeholder(found.token))
        issued.keep(key := Key(credential, shown.encode(), found.value, hosts, time.time() + found.life))
        exchange.swap.echoes |= key.echoes if len(exchange.swap.echoes) < MAX_ECHOES else {}
        return shown
