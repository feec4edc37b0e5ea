"""What a login lets through before it is made, while it is pending and once it is confirmed."""

import json
from dataclasses import replace

import pytest

from airlock.guard.config import Config
from airlock.guard.counters import Counters
from airlock.guard.issued import WITHHELD
from airlock.protocol.control import Configure
from airlock.protocol.login import MAX_FORMER, Login, placeholder
from tests.unit.checks.scripts import JSON, Script
from tests.unit.checks.test_tokens import bearer, dump, sent
from tests.unit.policy.helpers import NO_HOST, revision

CONFIG = Config(Configure(revision(None, agent="claude", agent_auth="login"), NO_HOST))
OLD = {"access_token": "sk-ant-oat01-old-5b1e0c7d", "refresh_token": "sk-ant-ort01-old-9a3f4e62"}
NEW = {"access_token": "sk-ant-oat01-new-0a9b8c7d", "refresh_token": "sk-ant-ort01-new-6e5f4a3b"}
OPEN, PENDING, CONFIRMED = Login(until=1), Login(OLD, until=1), Login(OLD, answer='{"account": "me"}')
ACCESS = bearer("sk-ant-oat01-" + placeholder("access_token"))


def at_token_host(**fields):
    return Script("platform.claude.com", "/v1/oauth/token", dump(**fields), JSON, response_body=dump(**NEW))


REQUESTS = {
    "code": at_token_host(grant_type="authorization_code", code="c", code_verifier="v"),
    "step": replace(at_token_host(device="d"), response_body=b"{}"),
    "refresh": at_token_host(grant_type="refresh_token", refresh_token=placeholder("refresh_token")),
    "exchange": at_token_host(grant_type="urn:token-exchange", subject_token=placeholder("id_token")),
    "account": Script("api.anthropic.com", "/api/oauth/profile", headers=ACCESS, method="GET"),
    "model": Script("api.anthropic.com", "/v1/messages", dump(model="m", max_tokens=1, messages=[]), JSON + ACCESS),
}


def run(script, login, piece=1 << 16):
    counters = Counters(CONFIG.revision.limits)
    counters.issued.use(CONFIG.login, login)
    return script.run(CONFIG, counters, piece)


@pytest.mark.parametrize(
    ("login", "allowed"),
    [(None, ""), (OPEN, "code step"), (PENDING, "refresh account"), (CONFIRMED, "refresh account model")],
)
def test_each_state_lets_through_only_its_own_requests(login, allowed):
    for name, script in REQUESTS.items():
        outcome = run(script, login, 7)
        expected = ("allowed", True) if name in allowed else ("login_required", False)
        assert (outcome.reason, outcome.request is not None) == expected, name


def test_a_refresh_sends_the_real_token_and_leaves_the_next_to_be_stored():
    outcome = run(REQUESTS["refresh"], CONFIRMED, 3)
    login, shown = outcome.pipeline.login, json.loads(outcome.shown)
    assert json.loads(outcome.sent)["refresh_token"] == OLD["refresh_token"]
    assert shown == {name: token[:13] + placeholder(name) for name, token in NEW.items()}
    assert (login.tokens, set(login.former), login.until) == (NEW, set(OLD.values()), 0)
    assert json.loads(login.answer) == shown | {"account": "me"}
    echo = run(replace(REQUESTS["model"], response_body=" ".join([*OLD.values(), *NEW.values()]).encode()), login)
    assert sent(echo) == f"Bearer {NEW['access_token']}".encode() and b"sk-ant" not in echo.shown


def test_a_redeemed_code_stays_pending():
    login = run(REQUESTS["code"], OPEN).pipeline.login
    assert (login.tokens, login.until) == (NEW, OPEN.until)


@pytest.mark.parametrize(("status", "error"), [(400, "invalid_grant"), (401, {"code": "refresh_token_reused"})])
def test_a_refused_refresh_keeps_the_tokens_and_says_so(status, error):
    login = run(
        replace(REQUESTS["refresh"], status=status, response_body=dump(error=error)), CONFIRMED, 5
    ).pipeline.login
    assert login == replace(CONFIRMED, ended=True)
    assert not run(REQUESTS["refresh"], login).pipeline.login.ended


def test_a_code_that_is_redeemed_in_disguise_gives_neither_tokens_nor_a_login():
    outcome = run(replace(REQUESTS["code"], headers=((b"content-type", b"text/plain"),)), OPEN)
    assert (set(json.loads(outcome.shown).values()), outcome.pipeline.login) == ({WITHHELD}, None)


def test_a_strangers_tokens_do_not_leave():
    stranger = "sk-ant-oat01-stranger"
    for script in (
        at_token_host(grant_type="refresh_token", refresh_token=stranger),
        replace(REQUESTS["model"], headers=JSON + bearer(stranger)),
    ):
        outcome = run(script, CONFIRMED)
        assert (outcome.reason, outcome.request) == ("foreign_key", None)
        assert "airlock login" in outcome.refusal.rule


def test_only_so_many_replaced_tokens_are_kept():
    login = CONFIRMED
    for number in range(2 * MAX_FORMER):
        login = login.after("", {"access_token": str(number)}, b"cut sho")
    assert login.former == tuple(map(str, range(MAX_FORMER - 1, 2 * MAX_FORMER - 1)))
    assert login.tokens["refresh_token"] == OLD["refresh_token"]


def test_a_guest_chooses_nothing_in_a_refresh_of_the_login_that_others_share():
    made = run(at_token_host(grant_type="authorization_code", code="c", client_id="agent"), OPEN).pipeline.login
    odd = {"client_id": "other", "scope": "none", "expires_in": 1, "password": placeholder("refresh_token")}
    script = at_token_host(grant_type="refresh_token", refresh_token=placeholder("access_token"), **odd)
    headers = (
        (b"content-type", b"application/json; charset=utf-16"),
        (b"accept", b"text/xml"),
        (b"range", b"bytes=9-"),
    )
    outcome = run(replace(script, target=script.target + "?audience=a", headers=headers), replace(made, until=0))
    wanted = {"grant_type": "refresh_token", "refresh_token": NEW["refresh_token"], "client_id": "agent"}
    assert (json.loads(outcome.sent), outcome.request.target) == (wanted, script.target)
    assert dict(outcome.request.headers) == dict(JSON) | {b"accept": JSON[0][1], b"accept-encoding": b"identity"}


@pytest.mark.parametrize("answer", [dump(error="invalid_request"), b"<h1>Bad Request</h1>", dump(**NEW)])
def test_a_refresh_that_is_refused_for_its_form_changes_nothing(answer):
    outcome = run(replace(REQUESTS["refresh"], status=400, response_body=answer), CONFIRMED, 5)
    assert outcome.pipeline.login == CONFIRMED and b"-new-" not in outcome.shown


@pytest.mark.parametrize("limit", ["max_response_bytes", "bytes_in"])
def test_no_limit_loses_the_answer_to_a_refresh(limit):
    counters = Counters(replace(CONFIG.revision.limits, **{limit: 1}))
    counters.issued.use(CONFIG.login, CONFIRMED)
    assert REQUESTS["refresh"].run(CONFIG, counters, 9).pipeline.login.tokens == NEW
    assert REQUESTS["account"].run(CONFIG, counters).refusal


@pytest.mark.parametrize(("name", "login"), [("code", OPEN), ("refresh", CONFIRMED)])
def test_a_token_that_the_answer_repeats_is_neither_shown_nor_kept_for_siblings(name, login):
    outcome = run(replace(REQUESTS[name], response_body=dump(**NEW, session=NEW)), login)
    assert outcome.pipeline.login.tokens == NEW
    assert "-new-" not in outcome.shown.decode() + outcome.pipeline.login.answer
