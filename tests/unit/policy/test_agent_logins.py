"""What each agent's file makes of a provider's answer to a login."""

import base64
import json

import pytest

from airlock.library.agents import AGENTS


def jwt(claims):
    return "e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + ".placeholder"


TOKENS = {"access_token": "access", "refresh_token": "refresh"}
CLAIMS = {"email": "ann@lab.test", "https://api.openai.com/auth": {"chatgpt_account_id": "team"}}
ANSWERS = {
    "claude": TOKENS | {"expires_in": 60, "scope": "a b", "account": {"email_address": "ann@lab.test"}},
    "codex": TOKENS | {"id_token": jwt(CLAIMS)},
}


def stored(agent):
    login = AGENTS[agent].login
    assert login.account(ANSWERS[agent]) == "ann@lab.test"
    return json.loads(login.files(ANSWERS[agent], 100.5)[login.token_file])


def test_claude_codes_token_expires_by_when_the_answer_came():
    tokens = {"accessToken": "access", "refreshToken": "refresh", "expiresAt": 160_500, "scopes": ["a", "b"]}
    assert stored("claude") == {"claudeAiOauth": tokens}


def test_codex_gets_its_workspace_from_the_id_token():
    tokens = ANSWERS["codex"] | {"account_id": "team"}
    assert stored("codex") == {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "1970-01-01T00:01:40Z"}


@pytest.mark.parametrize("agent", ANSWERS)
@pytest.mark.parametrize("wrong", [None, "", 7, [], {}, "a.b.c", "a.é.c", jwt([]), jwt({"email": 7})])
def test_an_answer_that_names_no_account_is_refused(agent, wrong):
    with pytest.raises(ValueError, match=r"."):
        AGENTS[agent].login.account(ANSWERS[agent] | {"account": wrong, "id_token": wrong})
