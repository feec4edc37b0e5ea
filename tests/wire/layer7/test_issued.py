"""A token that a host issues for the sandbox's key stays in Guard, and no stranger's token gets in that way."""

import contextlib
import gzip
import hashlib
import json
import secrets
import shutil
import threading
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest

from tests.integration.leaks import forms
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import placeholder
from tests.wire.layer7.issuers import BATCH, FORM, JSON, LFS, GitLab, Provider, basic, bearer, new_token, send_json
from tests.wire.layer7.servers import flat_memory
from tests.wire.layer7.test_git import HOST, TOKEN
from tests.wire.models import reason_of
from tests.wire.world import DECOY, OTHER_ORIGIN, eventually

API, ELSEWHERE = "api.test", "elsewhere.test"
OWN, STRANGERS = placeholder("forge"), "strangers-7c1e5a90b3d2"
CLIENT = basic("app", OWN)
FOREIGN = (403, "foreign_key")
TOKEN_URL = f"https://{HOST}/oauth/token"


def bind(guard, hosts=(HOST, API), **settings):
    """The key is bound to `hosts`, and another key to ELSEWHERE."""
    bound = {"forge": list(hosts), "other": [ELSEWHERE]}
    credentials = [{"name": name, "from_env": name.upper(), "hosts": bound[name]} for name in bound]
    allow = [f"{host}:80,443" for host in (HOST, API, ELSEWHERE)]
    keys = {"forge": TOKEN, "other": "other-real-0a1b2c3d"}
    guard.configure({"l7": INTERCEPT, "credentials": credentials} | settings, allow, secrets=keys)


def shows(text, *tokens):
    return any(form in str(text) for token in tokens for form in forms(token))


def grant(guard, headers=CLIENT, url=TOKEN_URL, **fields):
    return guard.fetch(url, "POST", urlencode({"grant_type": "client_credentials"} | fields), FORM | headers)


def tokens(response):
    assert response.status == 200, response.body
    return json.loads(response.body)


def me(guard, token):
    return guard.fetch(f"https://{API}/me", headers=bearer(token))


@pytest.fixture
def site(guard, world):
    bind(guard)
    return world.site(HOST)


@pytest.fixture
def api(world):
    return world.site(API, OTHER_ORIGIN)


@pytest.fixture
def provider(guard, site, api):
    provider = Provider(site, api)
    yield provider
    assert not shows(guard.events, TOKEN, *provider.issued)


# Git LFS


def push_and_pull(guard, gitlab):
    """All that git-lfs sent and got, as it pushes two objects and pulls them into an empty store."""

    def lfs(*arguments):
        done = guard.run(
            "git", "lfs", *arguments, cwd=gitlab.clone, env={"GIT_CURL_VERBOSE": "1", "LFS_DEBUG_HTTP": "1"}
        )
        assert done.returncode == 0, done.stderr[-500:]
        return done.stderr

    files = {gitlab.clone / f"{name}.bin": name.encode() * 100_000 for name in "ab"}
    lfs("install", "--local")
    gitlab.git("config", "lfs.transfer.maxRetries", "1")
    (gitlab.clone / ".gitattributes").write_text("*.bin filter=lfs\n")
    for path, content in files.items():
        path.write_bytes(content)
    gitlab.git("add", ".")
    gitlab.commit()
    trace = lfs("push", "--object-id", "origin", *(hashlib.sha256(content).hexdigest() for content in files.values()))
    assert sorted(gitlab.objects.values()) == list(files.values()) and sorted(gitlab.verified) == sorted(gitlab.objects)
    shutil.rmtree(gitlab.clone / ".git/lfs/objects")
    for path in files:
        path.unlink()
    trace += lfs("pull")
    assert {path: path.read_bytes() for path in files} == files
    return trace


def test_git_lfs_pushes_and_pulls_with_a_token_for_the_same_host_and_never_holds_it(guard, world, tmp_path):
    gitlab = GitLab(guard, world, tmp_path)
    trace = push_and_pull(guard, gitlab)
    assert "airlock-placeholder-token-" in trace and not shows((trace, guard.events), TOKEN, *gitlab.issued)


def test_git_lfs_works_where_the_batch_answer_repeats_the_key_as_for_a_deploy_token(guard, world, tmp_path):
    gitlab = GitLab(guard, world, tmp_path)
    gitlab.authorization = lambda seen: {"Authorization": seen.headers["authorization"]}
    assert not shows(push_and_pull(guard, gitlab), TOKEN)


@pytest.mark.parametrize("bound", [True, False])
def test_git_lfs_reaches_a_store_apart_and_holds_its_token_only_if_that_is_a_tunnel(guard, world, api, tmp_path, bound):
    gitlab = GitLab(guard, world, tmp_path)
    gitlab.store, gitlab.store_host = api, API
    bind(guard, [HOST, API] if bound else [HOST])
    trace = push_and_pull(guard, gitlab)
    assert not shows(trace, *gitlab.issued) and shows(trace, *gitlab.signatures) != bound


# OAuth


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (CLIENT | FORM, "grant_type=client_credentials&scope=read+write"),
        (FORM, f"grant_type=client_credentials&client_id=app&client_secret={OWN}"),
        (JSON, json.dumps({"grant_type": "client_credentials", "client_id": "app", "client_secret": OWN})),
        (FORM, f"client_id=containerd-client&grant_type=password&password={OWN}&service=api&username=app"),
    ],
)
def test_a_grant_of_the_sandboxs_own_secret_gives_placeholders_that_work(guard, provider, headers, body):
    response = guard.fetch(TOKEN_URL, "POST", body, headers)
    answer = tokens(response)
    assert not shows(response.body, *provider.issued)
    assert (answer["token_type"], answer["expires_in"]) == ("Bearer", 3600)
    assert me(guard, answer["access_token"]).body == b"app"
    assert reason_of(me(guard, provider.issued[0])) == FOREIGN


@pytest.mark.parametrize("headers", [CLIENT, {}])
def test_a_refresh_token_rotates(guard, provider, headers):
    answer = tokens(grant(guard))
    for _ in range(3):
        spent = {"grant_type": "refresh_token", "refresh_token": answer["refresh_token"]}
        answer = tokens(grant(guard, headers, **spent))
        assert not shows(answer, *provider.issued) and me(guard, answer["access_token"]).body == b"app"
    assert json.loads(grant(guard, headers, **spent).body) == {"error": "invalid_grant"}


def as_a_form(seen, answer):
    seen.reply(urlencode(answer).encode(), headers=FORM)


def gzipped(seen, answer):
    seen.reply(gzip.compress(json.dumps(answer).encode()), headers=JSON | {"Content-Encoding": "gzip"})


def oddly_escaped(seen, answer):
    def escaped(text):
        return '"' + "".join(f"\\u{ord(each):04X}" if n % 3 else each for n, each in enumerate(text)) + '"'

    members = [f"{escaped(name)} :\t{escaped(v) if isinstance(v, str) else v}" for name, v in answer.items()]
    seen.reply(("\r\n {" + ",\n".join(members).replace("/", r"\/") + "}\n").encode(), headers=JSON)


def byte_by_byte(seen, answer):
    seen.start(headers=JSON | {"Transfer-Encoding": "chunked"})
    for byte in json.dumps(answer).encode():
        seen.chunk(bytes([byte]))
    seen.chunk(b"")


def until_the_connection_ends(seen, answer):
    seen.start(headers=JSON | {"Connection": "close"})
    seen.socket.sendall(json.dumps(answer).encode())
    seen.socket.unwrap()


def as_plain_text(seen, answer):
    send_json(seen, answer, headers={"Content-Type": "text/plain"})


def with_an_etag(seen, answer):
    """As Rails and Express answer everything."""
    send_json(seen, answer, headers=JSON | {"ETag": 'W/"5e1c"', "Cache-Control": "max-age=0, private"})


def with_the_token_twice(seen, answer):
    send_json(seen, answer | {"user": {"session": answer["access_token"]}})


@pytest.mark.parametrize(
    "send",
    [
        *(as_a_form, gzipped, oddly_escaped, byte_by_byte, until_the_connection_ends),
        *(as_plain_text, with_an_etag, with_the_token_twice),
    ],
)
def test_an_answer_hides_its_tokens_however_it_is_written(guard, provider, send):
    provider.send = send
    response = grant(guard, CLIENT | {"Accept-Encoding": "gzip"})
    answer = dict(parse_qsl(response.body.decode())) if send is as_a_form else tokens(response)
    assert not shows((answer, response.getheaders()), *provider.issued)
    assert me(guard, answer["access_token"]).body == b"app"


def test_an_answer_that_breaks_off_shows_no_token(guard, provider):
    def cut_short(seen, answer):
        seen.start(headers=JSON | {"Content-Length": 999})
        seen.socket.sendall(json.dumps(answer).encode()[:-9])
        seen.socket.close()

    provider.send = cut_short
    done = guard.run("curl", "-fs", f"-uapp:{OWN}", "-dgrant_type=client_credentials", TOKEN_URL)
    assert done.returncode and provider.issued and not shows(done.stdout, *provider.issued)


# Image registries


def new_realm(host=HOST):
    """Guard remembers who named a realm, from one test to the next."""
    return f"https://{host}/{secrets.token_hex(4)}/jwt/auth"


def challenge(guard, site, host, realm):
    """The registry takes any token, and its 401 names the realm."""
    named = {"WWW-Authenticate": f'Bearer realm="{realm}",service="{host}"'}
    site.routes["/v2/"] = lambda seen: seen.reply(status=200 if "authorization" in seen.headers else 401, headers=named)
    assert guard.fetch(f"https://{host}/v2/").status == 401


def registry_token(guard, site, realm):
    """The real one, and what the guest gets."""
    real = new_token()
    site.routes[urlsplit(realm).path] = lambda seen: send_json(seen, {"token": real, "expires_in": 300})
    query = "account=app&scope=repository%3Aa%3Apull&scope=repository%3Ab%3Apush&service=registry"
    return real, tokens(guard.fetch(f"{realm}?{query}", headers=CLIENT))["token"]


@pytest.mark.parametrize("host", [HOST, API])
def test_a_registrys_token_works_there_wherever_its_realm_is(guard, site, api, host):
    registry, other = (site, API) if host == HOST else (api, HOST)
    challenge(guard, registry, host, realm := new_realm())
    real, shown = registry_token(guard, site, realm)
    assert not shows(shown, real) and guard.fetch(f"https://{host}/v2/", headers=bearer(shown)).status == 200
    assert registry.seen[-1].headers["authorization"] == f"Bearer {real}"
    assert reason_of(guard.fetch(f"https://{other}/v2/", headers=bearer(shown))) == (403, "placeholder_misplaced")


@pytest.mark.parametrize("download_only", [[], [ELSEWHERE]])
def test_another_host_cannot_claim_a_token_by_naming_its_realm(guard, world, site, api, download_only):
    elsewhere = world.site(ELSEWHERE, DECOY)
    bind(guard, download_only=download_only)
    challenge(guard, api, API, realm := new_realm())
    challenge(guard, elsewhere, ELSEWHERE, realm)
    real, shown = registry_token(guard, site, realm)
    statuses = [guard.fetch(f"https://{host}/v2/", headers=bearer(shown)).status for host in (API, ELSEWHERE)]
    assert statuses == [200, 403] and not shows(elsewhere.seen, real)


def test_a_registry_beside_its_realm_gets_a_keys_token_only_once_the_key_is_bound_to_it(guard, world):
    """A domain may have many tenants."""
    hosts = ["auth.hub.test", "registry-1.hub.test"]
    service, registry = world.site(hosts[0]), world.site(hosts[1], OTHER_ORIGIN)
    credentials = [{"name": "forge", "from_env": "FORGE", "hosts": hosts[:1]}]
    settings = {"l7": INTERCEPT, "credentials": credentials, "download_only": hosts}
    guard.configure(settings, [f"{host}:443" for host in hosts], secrets={"forge": TOKEN})
    challenge(guard, registry, hosts[1], realm := new_realm(hosts[0]))
    real, shown = registry_token(guard, service, realm)
    refusal = guard.fetch(f"https://{hosts[1]}/v2/", headers=bearer(shown))
    assert reason_of(refusal) == (403, "foreign_key") and b"add that registry" in refusal.body
    assert not shows(shown, real) and not shows(registry.seen, real)
    credentials[0]["hosts"] = hosts
    guard.configure(settings, [f"{host}:443" for host in hosts], secrets={"forge": TOKEN})
    real, shown = registry_token(guard, service, realm)
    assert not shows(shown, real) and guard.fetch(f"https://{hosts[1]}/v2/", headers=bearer(shown)).status == 200
    assert registry.seen[-1].headers["authorization"] == f"Bearer {real}"


# A key in the query


@pytest.mark.parametrize("name", ["key", "api_key", "access_token"])
def test_a_placeholder_in_the_query_is_swapped_and_the_journal_says_so(guard, site, name):
    response = guard.fetch(f"https://{HOST}/search?q=a%20b&{name}={OWN}&page=2")
    assert site.seen[0].target == f"/search?q=a%20b&{name}={TOKEN}&page=2"
    assert json.loads(response.body)["target"] == f"/search?q=a%20b&{name}={OWN}&page=2"
    guard.event(kind="request", verdict="allow", path="/search", credential="forge")
    assert not shows(guard.events, TOKEN)


def test_an_issued_token_in_the_query_is_swapped_and_quoted(guard, provider, api):
    response = guard.fetch(f"https://{API}/echo?access_token={quote(tokens(grant(guard))['access_token'])}")
    assert parse_qsl(urlsplit(api.seen[0].target).query) == [("access_token", provider.issued[0])]
    assert not shows(response.body, *provider.issued)


@pytest.mark.parametrize("url", [f"https://{ELSEWHERE}/?key=", f"http://{HOST}/?key=", f"https://{HOST}/?note="])
def test_a_key_goes_into_no_other_query(guard, world, site, url):
    elsewhere = world.site(ELSEWHERE, DECOY)
    guard.fetch(url + OWN)
    assert not shows(site.seen + elsewhere.seen, TOKEN)
    assert guard.fetch(f"https://{HOST}/?key={OWN}").status == 200 and TOKEN in site.seen[-1].target


# A token's life


def test_a_token_that_comes_back_later_is_redacted(guard, provider, api):
    answer = tokens(grant(guard))
    echoed = guard.fetch(f"https://{API}/echo", headers=bearer(answer["access_token"]))
    assert json.loads(echoed.body)["headers"]["authorization"] == f"Bearer {answer['access_token']}"
    api.routes["/sessions"] = lambda seen: send_json(seen, provider.issued, headers={"X-Last": provider.issued[0]})
    for headers in (bearer(answer["access_token"]), bearer(OWN), {}):
        listed = guard.fetch(f"https://{API}/sessions", headers=headers)
        assert listed.status == 200 and not shows((listed.body, listed.getheaders()), *provider.issued)


def test_a_token_counts_only_at_the_hosts_of_its_key(guard, world, provider, api):
    elsewhere, answer = world.site(ELSEWHERE, DECOY), tokens(grant(guard))
    for url in (f"https://{ELSEWHERE}/me", f"http://{API}/me"):
        guard.fetch(url, headers=bearer(answer["access_token"]))
        guard.fetch(f"{url}?access_token={answer['access_token']}")
        spent = {"grant_type": "refresh_token", "refresh_token": answer["refresh_token"]}
        grant(guard, {}, url.replace("/me", "/oauth/token"), **spent)
    assert not shows(elsewhere.seen + api.seen, *provider.issued)
    assert me(guard, answer["access_token"]).body == b"app"


def test_a_token_ends_with_the_binding_of_its_key(guard, provider, api):
    token = tokens(grant(guard))["access_token"]
    bind(guard)
    assert me(guard, token).status == 200
    bind(guard, [HOST], l7=INTERCEPT | {"http": [{"host": API}]})
    assert me(guard, token).status != 200 and not shows(api.seen[1:], *provider.issued)


def test_a_token_expires_and_the_origin_asks_for_a_new_one(guard, provider, api):
    provider.lifetime = 1
    answer = tokens(grant(guard))
    eventually(lambda: me(guard, answer["access_token"]).status == 401)
    assert "authorization" not in api.seen[-1].headers
    provider.lifetime = 3600
    renewed = tokens(grant(guard, {}, grant_type="refresh_token", refresh_token=answer["refresh_token"]))
    assert me(guard, renewed["access_token"]).status == 200


def test_after_a_restart_the_origin_asks_for_a_new_token(guard, provider, api):
    answer = tokens(grant(guard))
    guard.start()
    bind(guard)
    assert me(guard, answer["access_token"]).status == 401 and "authorization" not in api.seen[-1].headers
    refreshed = grant(guard, grant_type="refresh_token", refresh_token=answer["refresh_token"])
    assert (refreshed.status, json.loads(refreshed.body)) == (400, {"error": "invalid_grant"})
    assert me(guard, tokens(grant(guard))["access_token"]).status == 200


def test_the_oldest_tokens_are_forgotten_and_memory_stays_flat(guard, site):
    def batch(seen):
        actions = [{"href": f"https://{HOST}/object", "header": bearer(new_token() * 100)} for _ in range(200)]
        send_json(seen, {"objects": [{"actions": {"download": each}} for each in actions]}, headers=LFS)

    def last_header():
        answer = tokens(guard.fetch(f"https://{HOST}{BATCH}", "POST", '{"operation": "download"}', LFS | CLIENT))
        return answer["objects"][-1]["actions"]["download"]["header"]

    site.routes[BATCH] = batch
    with flat_memory(guard):
        headers = [last_header() for _ in range(7)]
    for header in (headers[0], headers[-1]):
        assert guard.fetch(f"https://{HOST}/object", headers=header).status == 200
    assert ["authorization" in seen.headers for seen in site.seen[-2:]] == [False, True]


# Strangers' tokens

PLANTED = {"access_token": STRANGERS, "token": STRANGERS, "token_type": "Bearer"}
PLANTED_BATCH = {"objects": [{"actions": {"upload": {"href": f"https://{API}/me", "header": bearer(STRANGERS)}}}]}


def assert_never_sent(guard, api, *shown):
    """Neither the stranger's token nor what the guest got in its place opens the API. The sandbox's own token does."""
    assert reason_of(me(guard, STRANGERS)) == FOREIGN
    assert all(me(guard, token).status in (401, 403) for token in shown)
    assert not shows(api.seen, STRANGERS)
    assert me(guard, tokens(grant(guard))["access_token"]).body == b"app"


@pytest.mark.parametrize("path", ["/raw/main/answer.json", "/raw/main/oauth/token", "/raw/main/token?service=a"])
def test_a_published_file_that_looks_like_an_answer_issues_nothing(guard, provider, site, api, path):
    site.routes[path.partition("?")[0]] = lambda seen: send_json(seen, PLANTED)
    assert_never_sent(guard, api, tokens(guard.fetch(f"https://{HOST}{path}", headers=CLIENT))["access_token"])


def test_a_published_file_that_looks_like_a_batch_answer_issues_nothing(guard, provider, site, api):
    site.routes[f"/raw{BATCH}"] = lambda seen: send_json(seen, PLANTED_BATCH, headers=LFS)
    answer = tokens(guard.fetch(f"https://{HOST}/raw{BATCH}", headers=CLIENT))
    assert_never_sent(guard, api, answer["objects"][0]["actions"]["upload"]["header"]["Authorization"].split()[-1])


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/notes", PLANTED),
        ("/notes", PLANTED | {"grant_type": "client_credentials"}),
        ("/notes/token", PLANTED),
        ("/notes/token", PLANTED | {"grant_type": "client_credentials"}),
        ("/notes/token", {"grant_type": "client_credentials", "token": STRANGERS}),
        (f"/notes/token?token={STRANGERS}", None),
    ],
)
def test_an_echo_issues_nothing(guard, provider, site, api, target, body):
    def echo(seen):
        send_json(seen, json.loads(seen.body or "{}") | dict(parse_qsl(urlsplit(seen.target).query)))

    site.routes[target.partition("?")[0]] = echo
    response = guard.fetch(f"https://{HOST}{target}", "POST", body and json.dumps(body), CLIENT | JSON)
    assert_never_sent(guard, api, *([tokens(response)["token"]] if response.status == 200 else []))


def test_an_echo_of_a_batch_call_issues_nothing(guard, provider, site, api):
    """A server may answer with the call's own list of objects, and add actions only to some."""
    site.routes[BATCH] = lambda seen: seen.reply(seen.body, headers=LFS)
    call = json.dumps(PLANTED_BATCH | {"operation": "upload"})
    response = guard.fetch(f"https://{HOST}{BATCH}", "POST", call, CLIENT | LFS)
    objects = tokens(response)["objects"] if response.status == 200 else []
    assert_never_sent(
        guard, api, *(each["actions"]["upload"]["header"]["Authorization"].split()[-1] for each in objects)
    )


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", f"grant_type=authorization_code&code={STRANGERS}"),
        ("", f"grant_type=refresh_token&refresh_token={STRANGERS}"),
        ("", f"grant_type=password&username=stranger&password={STRANGERS}"),
        ("", f"grant_type=client_credentials&client_id=stranger&client_secret={STRANGERS}"),
        ("", f"grant_type=client_credentials&client_assertion={STRANGERS}"),
        ("", f"grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion={STRANGERS}"),
        ("", f"grant_type=urn:ietf:params:oauth:grant-type:device_code&device_code={STRANGERS}"),
        ("", f"grant_type=client_credentials&grant_type=authorization_code&code={STRANGERS}"),
        ("", f"grant_type=refresh_token&refresh_token={OWN}&refresh%5Ftoken={STRANGERS}"),
        ("", json.dumps({"grant_type": "refresh_token", "client_secret": OWN, "refresh_token": STRANGERS})),
        (f"?grant_type=authorization_code&code={STRANGERS}", ""),
        (f"?grant_type=refresh_token&refresh_token={STRANGERS}", "grant_type=client_credentials"),
    ],
)
def test_a_strangers_grant_beside_the_sandboxs_own_client_secret_is_refused(guard, provider, site, query, body):
    response = guard.fetch(TOKEN_URL + query, "POST", body, CLIENT | (JSON if body.startswith("{") else FORM))
    assert (response.status, response.headers["x-airlock-reason"]) == FOREIGN
    assert not shows(site.seen, STRANGERS) and not provider.issued
    assert me(guard, tokens(grant(guard))["access_token"]).body == b"app"


def test_a_strangers_code_in_a_call_with_no_grant_type_as_githubs_earns_nothing(guard, provider, site, api):
    site.routes["/login/oauth/access_token"] = lambda seen: send_json(seen, PLANTED)
    response = guard.fetch(f"https://{HOST}/login/oauth/access_token", "POST", "code=strangers", CLIENT | FORM)
    assert_never_sent(guard, api, tokens(response)["access_token"])


@pytest.mark.parametrize(
    ("override", "headers"),
    [({"X-HTTP-Method-Override": "GET"}, {}), ({}, {"Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"})],
)
def test_a_published_file_that_is_fetched_by_a_post_issues_nothing(guard, provider, site, api, override, headers):
    site.routes["/raw/main/token"] = lambda seen: send_json(seen, PLANTED, headers=JSON | headers)
    response = guard.fetch(f"https://{HOST}/raw/main/token", "POST", None, CLIENT | override)
    assert_never_sent(guard, api, *([tokens(response)["token"]] if response.status == 200 else []))


# What is no token's answer


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b'{ "b" : 1.10, "a":"\\u00e9\\/",\n"next": {"token": "page-2-of-the-list"}, "token": 7}\n', JSON),
        (b'[{"token": "a word of the text"}]', JSON),
        (b'{"token": "not quite JSON",}', JSON),
        (b'{"token": "in-a-stored-file"}', JSON | {"ETag": '"5e1c"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}),
        (b'{"token": "in-a-download"}', {"Content-Type": "application/octet-stream"}),
        (b'{"token": "in-a-large-file", "rest": "%s"}' % (b"x" * (2 << 20)), JSON),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ordinary_json_and_files_arrive_unchanged(guard, site, body, headers):
    site.routes["/data"] = lambda seen: seen.reply(body, headers=headers)
    assert guard.fetch(f"https://{HOST}/data", headers=CLIENT).body == body


@pytest.mark.parametrize(
    "pieces",
    [
        [b'{"type": "ADDED"}\n', b'{"type": "DELETED"}\n'],  # Kubernetes' watch
        [b'{"status": "Pulling"}', b'{"status": "Done"}'],
        [b'[{"text": "Hel"}\n', b',{"text": "lo"}\n', b"]"],  # Gemini's stream
        [b'{"results":[\n', b'{"seq": 1},\n', b'{"seq": 2}]}'],  # CouchDB's changes
        [b"\n", b'{"done": true}'],
    ],
)
def test_each_piece_of_a_json_stream_arrives_before_the_next_is_sent(guard, site, pieces):
    arrived = threading.Semaphore(0)

    def stream(seen):
        seen.start(headers=JSON | {"Transfer-Encoding": "chunked"})
        for piece in pieces:
            seen.chunk(piece)
            arrived.acquire(timeout=60)
        seen.chunk(b"")

    site.routes["/watch"] = stream
    with contextlib.closing(guard.client(f"https://{HOST}")) as client:
        client.request("POST", "/watch", b"{}", CLIENT)
        response = client.getresponse()
        for piece in pieces:
            assert response.read(len(piece)) == piece
            arrived.release()
        assert response.read() == b""
