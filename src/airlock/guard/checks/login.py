"""An agent's login: tokens that are issued like any others, but outlast Guard and serve several sandboxes.

A code is redeemed only while `airlock login` runs, and once. Its tokens reach the model only when their owner has
confirmed whose they are. `io/renewal.py` carries a grant under the login's lock, and stores `exchange.login`.
"""

from collections.abc import Iterable

from airlock.protocol.login import FIELDS, Login, placeholder

from ..inspectors import oauth
from ..inspectors.handouts import Handout
from ..issued import WITHHELD
from ..messages import Chunk, Request
from ..patterns import Redactor
from ..wording import keys as refusals
from .tokens import Tokens


class Logins(Tokens):
    def applies(self) -> bool:
        return self.has_login()

    def request_head(self, head: Request) -> None:
        exchange, login = self.exchange, self.exchange.counters.issued.login
        self._at_model = exchange.to.host == exchange.config.model_host
        if login is None or (self._at_model and not login.tokens) or (exchange.decision.model and login.until):
            raise refusals.no_login(pending=login is not None)
        super().request_head(head)
        self.handouts.expected = not self._at_model and head.method == "POST"
        exchange.reads_response, self._tokens = True, dict[str, str]()

    def request_body(self, chunk: Chunk) -> None:
        super().request_body(chunk)
        if not (self._at_model or chunk.held or self.grant or self._is_open()):
            raise refusals.no_login()

    def check(self, grant: oauth.Grant) -> oauth.Grant:
        """Other sandboxes share the outcome of a refresh, so the guest says only when."""
        self.exchange.changes_login, self._before = True, self.exchange.counters.issued.login or Login()
        if grant.redeems_a_code and self._is_open():
            return grant
        if grant.kind != "refresh_token" or "refresh_token" not in self._before.tokens:
            raise refusals.no_login()
        return super().check(grant).as_refresh(self._before.tokens["refresh_token"], self._before.client)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        super().response_body(chunk)
        if self.grant and chunk.end:  # `Handouts` has held the answer until now
            repeats = Redactor({token.encode(): WITHHELD.encode() for token in self._tokens.values()})
            chunk.data = repeats.feed(chunk.data, whole=True)
            self.exchange.login = self._before.after(self.grant.client, self._tokens, chunk.data)
        return (chunk,)

    def keep(self, found: Handout) -> str:
        if not (self.grant and self.exchange.status < 300 and found.field in FIELDS and found.is_usable):
            return WITHHELD
        self._tokens[found.field] = found.token
        return oauth.shaped(found.token, placeholder(found.field))

    def _is_open(self) -> bool:
        login = self.exchange.counters.issued.login
        return bool(login and login.until and not login.tokens)
