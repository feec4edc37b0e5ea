"""An agent's login, in a folder that root shares with the Guard of each sandbox that uses it.

    login.json          the login that its user has confirmed
    NAME.pending.json   written by `airlock login`: for a while, the sandbox NAME may log in once

A file is replaced whole, and only under the folder's `flock`. Readers take no lock. `airlock.login_file` has both.
"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

FORMAT = 1
VARIABLE = "LOGIN_DIRECTORY"  # tells Guard the folder
CONFIRMED = "login.json"
FIELDS = ("access_token", "refresh_token", "id_token")
MAX_FORMER = 9
TOKEN_PREFIX = "airlock-placeholder-token-"  # begins the placeholder of every token that a host has issued
_MAX_ANSWER = 1 << 16
# Any other error may be the fault of the request, which a guest can spoil.
_ENDED = re.compile(rb'"(?:invalid_grant|invalid_refresh_token|refresh_token_\w+|token_expired|token_revoked)"')


@dataclass(frozen=True)
class Login:
    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)  # by FIELDS; none before the first answer
    former: tuple[str, ...] = field(default=(), repr=False)  # replaced, and perhaps still valid
    answer: str = "{}"  # the provider's answers as the guest got them, the later over the earlier: a JSON object
    received: float = 0  # the Unix time of the last
    ended: bool = False  # the provider has refused the refresh token
    until: float = 0  # the Unix time at which a pending login stops counting
    client: str = ""  # the OAuth client that logged in
    format: int = FORMAT

    def after(self, client: str, tokens: Mapping[str, str], shown: bytes) -> "Login":
        """What a provider's answer to a grant makes of it. `shown` is the answer as the guest gets it."""
        if not tokens:
            return replace(self, ended=self.ended or bool(self.tokens and _ENDED.search(shown)))
        answer = json.loads(self.answer)
        with suppress(ValueError, TypeError):  # the tokens are worth keeping without it
            answer |= json.loads(shown[:_MAX_ANSWER])
        replaced = [old for name, old in self.tokens.items() if tokens.get(name, old) != old]
        former = (*self.former, *replaced)[-MAX_FORMER:]
        now = replace(self, tokens={**self.tokens, **tokens}, former=former, client=self.client or client)
        return replace(now, answer=json.dumps(answer), received=time.time(), ended=False)


def pending(sandbox: str) -> str:
    return f"{sandbox}.pending.json"


def placeholder(name: str) -> str:
    """How the guest's copy of that field ends. It is no secret, and it outlasts every refresh and new login."""
    return TOKEN_PREFIX + name


def name_of(shown: bytes) -> bytes:
    """The name in a token's placeholder. What comes before the prefix only gives it the token's shape."""
    return shown.rpartition(TOKEN_PREFIX.encode())[2]
