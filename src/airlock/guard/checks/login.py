"""An agent's login: tokens that are issued like any others, but outlast Guard and serve several sandboxes.

A code is redeemed only while `airlock login` runs, and once. Its tokens reach the model only when their owner has
confirmed whose they are. `io/renewal.py` carries a grant under the login's lock, and stores `exchange.login`.
"""

from collections.abc import Iterable

from airlock.protocol.login import FIELDS, placeholder

from ..inspectors import oauth
from ..inspectors.handouts import Handout
from ..issued import WITHHELD
from ..messages import Chunk, Request
from ..wording import keys as refusals
from .tokens import TOKEN, Tokens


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
        exchange.reads_response, self._tokens, self._shown = True, dict[str, str](), b""

    def request_body(self, chunk: Chunk) -> None:
        super().request_body(chunk)
        if not (self._at_model or chunk.held or self.grant or self._is_open()):
            raise refusals.no_login()

    def check(self, grant: oauth.Grant) -> dict[str, bytes]:
        self.exchange.changes_login, self._before = True, self.exchange.counters.issued.login
        if grant.redeems_a_code and self._is_open():
            return {}
        if grant.kind != "refresh_token" or not (self._before and self._before.tokens):
            raise refusals.no_login()
        return super().check(grant)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        super().response_body(chunk)
        if self.grant and self._before:
            self._shown += chunk.data[: oauth.MAX_GRANT - len(self._shown)]
            if chunk.end:
                self.exchange.login = self._before.after(self.exchange.status, self._tokens, self._shown)
        return (chunk,)

    def keep(self, found: Handout) -> str:
        if not (self.grant and found.field in FIELDS and TOKEN.fullmatch(found.token.encode(errors="replace"))):
            return WITHHELD
        self._tokens[found.field] = found.token
        return oauth.shaped(found.token, placeholder(found.field))

    def _is_open(self) -> bool:
        login = self.exchange.counters.issued.login
        return bool(login and login.until and not login.tokens)
