"""Tokens that a bound host issues: what is hidden, what is accepted, and where."""

import base64
import gzip
import json
import time
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

import pytest

from airlock.guard.config import Config
from airlock.guard.counters import Counters
from airlock.guard.inspectors.answers import MAX_ANSWER, MAX_OTHER_ANSWER
from airlock.guard.inspectors.oauth import MAX_GRANT, shaped
from airlock.guard.issued import MAX_TOKENS, MAX_WATCHED, PREFIX, WITHHELD
from airlock.protocol.control import Secret
from tests.unit.checks import scripts
from tests.unit.checks.scripts import FORGE, JSON, KEY, PLACEHOLDER, TOOLS, Script

MIRROR, STORE, GOOGLE = "mirror.test", "store.test", "maps.googleapis.com"
REGISTRY = f"registry.{FORGE}"
TOKEN, STRANGER = "issued-5b1e0c7d9a3f4e62", "stranger-0a9b8c7d6e5f4a3b"
OPTIONS = {
    "allow": [f"{MIRROR}:443", f"{MIRROR}:80", f"{REGISTRY}:80,443", f"{STORE}:443", f"{GOOGLE}:443"],
    "download_only": [MIRROR, REGISTRY],
    "l7": scripts.INTERCEPT,
    "credentials": [{"name": "main", "from_env": "KEY", "hosts": [FORGE, TOOLS, GOOGLE, REGISTRY]}],
}
CONFIG = scripts.config(**OPTIONS)
FORM = ((b"content-type", b"application/x-www-form-urlencoded"),)
LFS = ((b"content-type", b"application/vnd.git-lfs+json"),)


def dump(**members):
    return json.dumps(members).encode()


def bearer(token):
    return ((b"authorization", b"Bearer " + token.encode()),)


def basic(user, password):
    return ((b"authorization", b"Basic " + base64.b64encode(user + b":" + password)),)


OWN = bearer(PLACEHOLDER.decode())


def get(target="/", headers=OWN, host=FORGE, **more):
    return Script(host, target, headers=headers, method="GET", **more)


def grant(head=OWN, target="/oauth/token", answer=None, **fields):
    body = urlencode({"grant_type": "client_credentials"} | fields).encode()
    return Script(FORGE, target, body, FORM + head, response_body=answer or dump(access_token=TOKEN, expires_in=60))


def batch(host, header="Authorization", value=f"Bearer {TOKEN}", target="/a.git/info/lfs/objects/batch"):
    actions = {"upload": {"href": f"https://{host}/o", "header": {header: value, "X-Size": 7}}}
    answer = dump(objects=[{"actions": actions}, None])
    return Script(FORGE, target, b"{}", LFS + OWN, response_headers=LFS, response_body=answer)


def in_batch(outcome):
    return next(iter(json.loads(outcome.shown)["objects"][0]["actions"]["upload"]["header"].values()))


@pytest.fixture
def run():
    counters = Counters(CONFIG.revision.limits)
    return lambda script, piece=1 << 16, config=CONFIG: script.run(config, counters, piece)


def earn(run, script=None, field="access_token"):
    shown = run(script or grant()).shown
    assert TOKEN.encode() not in shown
    return json.loads(shown)[field]


def sent(outcome, name=b"authorization"):
    return dict(outcome.request.headers).get(name)


GRANTS = {
    "the key in the head": grant(),
    "a long client id": grant(basic(b"0oa1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p6", PLACEHOLDER)),
    "the key in the form": grant((), client_id="app", client_secret=PLACEHOLDER),
    "a password": grant((), grant_type="password", username="me", password=PLACEHOLDER),
    "a refresh token for a key": grant((), grant_type="refresh_token", refresh_token=PLACEHOLDER),
    "JSON": replace(
        grant(), headers=JSON, body=dump(grant_type="client_credentials", client_secret=PLACEHOLDER.decode())
    ),
    "a grant in the query": replace(grant(target="/token?grant_type=client_credentials"), body=b""),
    "nothing at all": replace(grant(target="/app/installations/7/access_tokens"), body=b""),
    "escapes": grant(answer=b'\xef\xbb\xbf {"access_token": "\\u0069%s"}\n' % TOKEN[1:].encode()),
}


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize("script", GRANTS.values(), ids=GRANTS)
def test_an_earned_token_is_a_placeholder_that_counts_where_the_key_does(run, script, piece):
    outcome = run(script, piece)
    assert PLACEHOLDER not in outcome.sent and (outcome.request.length or 0) == len(outcome.sent)
    assert outcome.pipeline.credential == "main" and TOKEN[1:].encode() not in outcome.shown
    shown = bearer(json.loads(outcome.shown)["access_token"])
    assert {sent(run(get("/", shown, host))) for host in (FORGE, TOOLS)} == {f"Bearer {TOKEN}".encode()}
    assert {run(get("/v1/models", shown, host)).reason for host in (MIRROR, scripts.MODEL)} == {"placeholder_misplaced"}


def test_a_form_stays_a_form(run):
    answer = replace(grant(answer=urlencode({"access_token": TOKEN, "scope": ""}).encode()), response_headers=FORM)
    shown = dict(parse_qsl(run(answer).shown.decode(), keep_blank_values=True))
    assert shown["scope"] == "" and sent(run(get("/", bearer(shown["access_token"])))).endswith(TOKEN.encode())


def test_a_refresh_token_is_swapped_at_its_own_host_until_it_is_forgotten(run):
    shown = earn(run, grant(answer=dump(refresh_token=TOKEN)), "refresh_token")
    refresh = grant((), grant_type="refresh_token", refresh_token=shown, answer=b"{}")
    assert TOKEN.encode() in run(refresh).sent
    assert run(replace(refresh, host=TOOLS)).reason == "placeholder_misplaced"
    assert WITHHELD.encode() in refresh.run(CONFIG).sent


STRANGERS = {
    "a code": grant(grant_type="authorization_code", code=STRANGER),
    "a refresh token": grant(grant_type="refresh_token", refresh_token=STRANGER),
    "one in the query": grant(target=f"/token?refresh_token={STRANGER}", grant_type="refresh_token"),
    "a client's secret": grant(client_secret=STRANGER),
    "an assertion": grant(client_assertion=STRANGER),
    "another spelling": grant(Client_Secret=STRANGER),
    "a repeat": replace(grant(), body=b"grant_type=authorization_code&grant_type=client_credentials"),
    "a password grant with none": grant(grant_type="password", username="stranger"),
    "a withheld token": grant(grant_type="refresh_token", refresh_token=WITHHELD),
}


@pytest.mark.parametrize("script", STRANGERS.values(), ids=STRANGERS)
def test_a_grant_that_could_be_a_strangers_does_not_leave(run, script):
    outcome = run(script)
    assert (outcome.reason, outcome.request) == ("foreign_key", None)


UNVOUCHED = {
    "a path in disguise": grant(target="/oauth/%74oken"),
    "a login": replace(grant(), body=b"user=stranger&pass=1"),
    "a body too long to read": grant(scope="a" * 3 * MAX_GRANT),
    "a published answer": get("/stranger/raw", response_body=dump(access_token=TOKEN)),
    "a realm that nobody named": get("/jwt/auth", response_body=dump(token=TOKEN)),
    "a grant that may be read as a GET": grant(head=(*OWN, (b"x-http-method-override", b"GET"))),
    "a file that answers a grant": replace(grant(), response_headers=(*JSON, (b"last-modified", b"yesterday"))),
    "an echo of the path": replace(grant(target=f"/{TOKEN}/token"), body=b""),
    "what no header can carry": grant(answer=dump(access_token=TOKEN + "\n")),
}


@pytest.mark.parametrize("script", UNVOUCHED.values(), ids=UNVOUCHED)
def test_a_token_that_may_be_anybodys_is_hidden_and_counts_nowhere(run, script):
    outcome = run(script)
    assert (outcome.sent, set(json.loads(outcome.shown).values()) - {60}) == (script.body, {WITHHELD})
    assert {run(get("/", bearer(token))).reason for token in (WITHHELD, TOKEN)} == {"foreign_key"}


def test_a_token_in_a_redirect_is_hidden(run):
    script = get(status=302, response_headers=((b"location", f"/cb#access_token={TOKEN}&a=1".encode()),))
    assert dict(run(script).response.headers)[b"location"] == f"/cb#access_token={WITHHELD}&a=1".encode()


@pytest.mark.parametrize("answer", [b"<token>%s</token>", b'{"access_token": "%s"' + b" " * MAX_ANSWER + b"}"], ids=len)
def test_a_token_services_answer_that_cannot_be_read_is_refused(run, answer):
    outcome = run(grant(answer=answer % TOKEN.encode()))
    assert (outcome.reason, outcome.shown) == ("unreadable_response", b"")


UNTOUCHED = {
    "a coin": get(response_body=b'{"token" : "0x52908400098527886E0F7030069857D2E4169EE7"}'),
    "a page": get(response_body=dump(next_token=TOKEN, items=[{"token": TOKEN}])),
    "a file": get(response_body=dump(access_token=TOKEN), response_headers=(*JSON, (b"last-modified", b"x"))),
    "a list": get(response_body=b"[1]"),
    "a long one": get(response_body=dump(a="a" * MAX_OTHER_ANSWER)),
    "no key": get(headers=(), response_body=dump(access_token=TOKEN)),
}


@pytest.mark.parametrize("script", UNTOUCHED.values(), ids=UNTOUCHED)
def test_other_answers_arrive_as_they_were_sent(run, script):
    assert run(script, 4096).shown == script.response_body


def test_a_registrys_token_counts_at_the_registry_alone_and_never_in_the_clear(run):
    challenge = ((b"www-authenticate", f'Bearer realm="https://{FORGE}/jwt/auth"'.encode()),)
    ask = get("/jwt/auth?scope=a", response_body=dump(token=TOKEN, access_token=TOKEN))
    run(get("/v2/", (), MIRROR, status=401, response_headers=challenge))
    assert json.loads(run(ask).shown)["token"] == WITHHELD  # the key is not bound to that host
    run(get("/v2/", (), REGISTRY, status=401, response_headers=challenge))
    shown = bearer(earn(run, ask))
    assert sent(run(get("/v2/a", shown, REGISTRY))) == f"Bearer {TOKEN}".encode()
    assert {run(get("/v2/a", shown, host)).reason for host in (TOOLS, MIRROR)} == {"placeholder_misplaced"}
    assert run(get("/v2/a", shown, REGISTRY, scheme="http")).reason == "placeholder_misplaced"
    unbound = Config(replace(scripts.settings(**OPTIONS), secrets={}))
    assert run(get("/v2/a", shown, REGISTRY), config=unbound).reason == "placeholder_misplaced"


@pytest.mark.parametrize("host", [FORGE, MIRROR])
@pytest.mark.parametrize(("name", "value"), [("Authorization", f"Basic {TOKEN}"), ("Cookie", f"s={TOKEN}")])
def test_an_lfs_actions_key_is_swapped_at_its_host(run, host, name, value):
    shown = in_batch(run(batch(host, name, value)))
    headers = ((name.lower().encode(), shown.encode()),)
    assert TOKEN not in shown and sent(run(get("/o", headers, host)), headers[0][0]) == value.encode()
    assert run(get("/o", headers, TOOLS)).reason == "placeholder_misplaced"


def test_an_lfs_action_keeps_only_a_token_for_a_store_that_is_tunnelled(run):
    assert in_batch(run(batch(STORE))) == f"Bearer {TOKEN}"
    assert in_batch(run(batch("denied.test"))) == f"Bearer {WITHHELD}"
    assert in_batch(run(batch(STORE, target="/a.git/info/lfs/objects/batch/"))) == f"Bearer {WITHHELD}"
    assert in_batch(run(batch(STORE, value=f"Bearer {KEY.decode()}"))) == f"Bearer {PLACEHOLDER.decode()}"


@pytest.mark.parametrize(
    "change",
    [
        {"body": dump(objects=[{"actions": {}}])},
        {"body": b"{}" + b" " * MAX_ANSWER},
        {"headers": FORM + OWN},
        {"response_headers": (*LFS, (b"last-modified", b"yesterday"))},
    ],
)
def test_an_answer_that_could_repeat_the_call_or_be_a_file_has_no_actions_that_count(run, change):
    assert in_batch(run(replace(batch(FORGE), **change))) == f"Bearer {WITHHELD}"


def test_a_download_only_host_cannot_name_a_token_for_a_bound_one(run):
    script = replace(
        batch(FORGE, value=f"Bearer {STRANGER}"), host=MIRROR, headers=LFS, body=dump(operation="download")
    )
    assert run(script).shown == script.response_body
    assert run(get("/o", bearer(STRANGER))).reason == "foreign_key"


def test_an_expired_token_is_not_sent_and_is_still_hidden(run, monkeypatch):
    use = get("/", bearer(earn(run)), response_body=TOKEN.encode())
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    outcome = run(use)
    assert sent(outcome) is None and outcome.shown.startswith(PREFIX)


def test_only_so_many_are_kept_and_the_one_in_use_is_always_hidden(run):
    first, second, *_ = (earn(run, grant(answer=dump(access_token=f"t{n:020}"))) for n in range(MAX_TOKENS + 1))
    assert sent(run(get("/", bearer(first)))) is None
    assert run(get("/", bearer(second), response_body=b"t%020d" % 1)).shown == second.encode()
    assert run(get(response_body=b"t%020d" % (MAX_TOKENS + 1 - MAX_WATCHED))).shown.startswith(PREFIX)


def test_a_placeholder_shows_what_clients_read_of_a_token_and_no_secret_claim():
    claims = {"exp": 7, "jti": "secret", "https://a.test/auth": {"account_id": "a", "session_id": "secret"}}
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    _, shown, end = shaped(f"eyJhbGci.{payload}.c2ln", "P").split(".")
    assert json.loads(base64.urlsafe_b64decode(shown + "==")) == {"exp": 7, "https://a.test/auth": {"account_id": "a"}}
    assert (end, shaped("sk-ant-oat01-abc", "P"), shaped("eyJa.eyJb.c", "P")) == ("P", "sk-ant-oat01-P", "P")


@pytest.mark.parametrize(("host", "method"), [(FORGE, "GET"), (GOOGLE, "POST")])
def test_a_placeholder_in_the_query_is_swapped(run, host, method):
    outcome = run(Script(host, f"/a?x=1&key={PLACEHOLDER.decode()}&y", method=method, response_body=KEY))
    assert (outcome.request.target, outcome.shown) == (f"/a?x=1&key={KEY.decode()}&y", PLACEHOLDER)
    assert outcome.pipeline.credential == "main"


@pytest.mark.parametrize(
    ("host", "method", "target"),
    [
        (FORGE, "PUT", "/hooks?api_key={}"),
        (FORGE, "GET", "/?appid={}"),
        (FORGE, "GET", "/bot{}/a"),
        (MIRROR, "GET", "/?key={}"),
    ],
)
def test_a_placeholder_elsewhere_in_a_url_is_refused(run, host, method, target):
    outcome = run(Script(host, target.format(PLACEHOLDER.decode()), method=method))
    assert (outcome.reason, outcome.request) == ("placeholder_misplaced", None)


def test_a_replaced_value_is_hidden_and_never_sent():
    secrets = {"main": Secret(PLACEHOLDER.decode(), "sk-new-77e1b2c3d4", former=(KEY.decode(),))}
    outcome = get(response_body=KEY).run(Config(replace(scripts.settings(**OPTIONS), secrets=secrets)))
    assert (sent(outcome), outcome.shown) == (b"Bearer sk-new-77e1b2c3d4", PLACEHOLDER)


@pytest.mark.parametrize("query", ["text=;key={}", "url=https://stranger.test/;access_token={}", "key={};a=1"])
def test_a_key_is_not_swapped_into_what_a_server_may_read_as_another_parameter(run, query):
    outcome = run(get("/render?" + query.format(PLACEHOLDER.decode()), ()))
    assert (outcome.reason, outcome.request) == ("placeholder_misplaced", None)
    assert run(get(f"/render?text=;key={STRANGER}", ())).reason == "foreign_key"


@pytest.mark.parametrize(("more", "headers"), [("&_method=POST", ()), ("", ((b"x-http-method-override", b"PUT"),))])
def test_a_key_is_not_swapped_into_the_query_of_a_write_in_disguise(run, more, headers):
    outcome = run(get(f"/hooks?api_key={PLACEHOLDER.decode()}{more}", headers))
    assert (outcome.reason, outcome.request) == ("placeholder_misplaced", None)


def test_a_key_in_the_query_is_hidden_where_a_redirect_quotes_the_url():
    back = ((b"location", b"/in?next=%2Fa%3Fkey%3Dreal%252Fkey%252B0123%253D"),)
    script = get(f"/a?key={PLACEHOLDER.decode()}", (), status=302, response_headers=back)
    outcome = script.run(scripts.config(key=b"real/key+0123=", **OPTIONS))
    assert dict(outcome.response.headers)[b"location"] == b"/in?next=%2Fa%3Fkey%3D" + PLACEHOLDER


@pytest.mark.parametrize("body", [b"card[name]=loot", b"", b"a=" + b"b" * 3 * MAX_GRANT], ids=len)
def test_only_a_grant_may_have_a_user_name_that_looks_like_a_key(run, body):
    script = replace(grant(basic(b"sk_test_0oa1b2c3d4e5f6g7h8i9j0k1l2m3n4", PLACEHOLDER), "/v1/tokens"), body=body)
    assert (run(script).reason, run(script).request) == ("foreign_key", None)
    assert run(replace(script, headers=FORM + basic(b"me", PLACEHOLDER))).reason == "allowed"


def test_a_token_that_either_of_two_keys_may_have_earned_counts_only_where_it_was_issued(run):
    narrow = {"name": "narrow", "from_env": "NARROW", "hosts": [FORGE]}
    settings = scripts.settings(**OPTIONS | {"credentials": [*OPTIONS["credentials"], narrow]})
    both = Config(replace(settings, secrets={**settings.secrets, "narrow": Secret("stand-in-4567", "narrow-key-89")}))
    script = grant(((b"x-api-key", PLACEHOLDER), *bearer("stand-in-4567")))
    shown = bearer(json.loads(run(script, config=both).shown)["access_token"])
    assert sent(run(get("/", shown), config=both)) == f"Bearer {TOKEN}".encode()
    assert run(get("/", shown, TOOLS), config=both).reason == "placeholder_misplaced"


@pytest.mark.parametrize(
    "script",
    [
        grant(target="/oauth/%74oken"),
        grant(target="/oauth//token;a"),
        grant(target="/oauth/token.xml"),
        grant(scope="a" * 3 * MAX_GRANT),
        replace(grant(), body=b'--b\r\nContent-Disposition: form-data; name="grant_type"\r\n\r\nclient_credentials'),
        replace(grant(), headers=(*OWN, (b"content-encoding", b"gzip")), body=gzip.compress(b"grant_type=" * 9)),
    ],
)
def test_a_grant_in_disguise_cannot_choose_an_answer_that_is_not_searched(run, script):
    xml = replace(script, response_headers=((b"content-type", b"text/xml"),), response_body=f"<t>{TOKEN}</t>".encode())
    assert (run(xml).reason, run(xml).shown) == ("unreadable_response", b"")
    long = replace(script, response_body=dump(access_token=TOKEN, scope="a" * MAX_OTHER_ANSWER))
    assert json.loads(run(long).shown)["access_token"] == WITHHELD


@pytest.mark.parametrize("status", [302, 400, 403, 500])
@pytest.mark.parametrize("script", [grant(), get(response_body=dump(access_token=TOKEN))])
def test_a_token_is_withheld_whatever_the_status_and_an_error_stays_readable(run, script, status):
    assert json.loads(run(replace(script, status=status)).shown)["access_token"] == WITHHELD
    for error in (b"<h1>Oops</h1>", dump(refresh_token="has expired, or was used before")):
        assert run(replace(script, status=status, response_body=error)).shown == error


def test_a_redirects_page_does_not_repeat_its_token(run):
    url = f"/cb#access_token={TOKEN}".encode()
    script = get(status=302, response_headers=((b"location", url),), response_body=b"Redirecting to " + url)
    assert (run(script, 5).reason, run(script, 5).shown) == ("allowed", b"")


def test_an_answer_of_a_declared_length_is_no_feed_wherever_it_is_cut(run):
    assert json.loads(run(get(response_body=dump(a=[{}], access_token=TOKEN)), 1).shown)["access_token"] == WITHHELD


@pytest.mark.parametrize("value", [b"[1]", b"7", b'"a"', b"null"])
def test_json_that_is_no_object_passes_after_any_blanks(run, value):
    assert run(get(response_body=b" " * 99 + value)).shown == b" " * 99 + value


def test_a_word_is_not_taken_for_a_token_and_struck_from_later_answers(run):
    assert run(replace(grant(answer=dump(token="ok")), body=b"")).shown == dump(token=WITHHELD)
    run(batch(FORGE, value="none"))
    assert run(get(response_body=b"look, none")).shown == b"look, none"


def test_a_secret_claim_is_left_out_of_a_list_too():
    payload = base64.urlsafe_b64encode(dump(accounts=[{"id": "a", "api_key": "secret"}])).decode().rstrip("=")
    shown = shaped(f"eyJhbGci.{payload}.c2ln", "P").split(".")[1]
    assert json.loads(base64.urlsafe_b64decode(shown + "==")) == {"accounts": [{"id": "a"}]}
