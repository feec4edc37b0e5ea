"""Exchanges with download-only hosts, with no socket. `request` is what the origin got."""

import base64
import gzip
import json
from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airlock.guard.config import Config
from airlock.guard.counters import Counters
from airlock.guard.inspectors import downloads
from airlock.guard.inspectors.answers import MAX_ANSWER, MAX_ANSWER_PARTS
from airlock.guard.inspectors.downloads import MAX_BODY, MAX_PARTS
from airlock.guard.inspectors.pktline import FLUSH, packet
from airlock.guard.issued import MAX_HOSTS, MAX_REMEMBERED, Issued
from airlock.guard.messages import Chunk
from airlock.guard.refusal import Refusal
from airlock.protocol.control import Configure, Secret
from tests.unit.checks import scripts
from tests.unit.checks.scripts import FORGE, JSON, KEY, MODEL, PLACEHOLDER, Script
from tests.unit.policy.helpers import NO_HOST, revision

REGISTRY, AUTH, STORE = "registry.test", "auth.test", "store.test"  # the sandbox has a credential only for FORGE
PROVIDER = "api.openai.com"
OPTIONS = {"allow": [f"{host}:80,443" for host in (REGISTRY, AUTH, STORE, PROVIDER)], "l7": scripts.INTERCEPT}
CONFIG = scripts.config(download_only=[REGISTRY, AUTH, STORE, FORGE, PROVIDER], **OPTIONS)
STRANGER, OID = "stranger-5e1f0c9a7b", "ab" * 32
LFS = ((b"content-type", b"application/vnd.git-lfs+json; charset=utf-8"),)
UPLOAD_PACK = ((b"content-type", b"application/x-git-upload-pack-request"),)


def get(target="/pkg", *headers, host=REGISTRY, **more):
    return Script(host, target, headers=headers, method="GET", **more)


def dump(**members):
    return json.dumps(members).encode()


def bearer(token):
    return b"authorization", f"Bearer {token}".encode()


WANT = packet(b"command=fetch\n") + b"0001" + packet(b"want %s\n" % (b"1" * 40)) + packet(b"done\n") + FLUSH
BATCH = {"operation": "download", "transfers": ["basic"], "objects": [{"oid": OID, "size": 1}]}
FETCH = Script(REGISTRY, "/org/app.git/git-upload-pack", WANT, UPLOAD_PACK)
LFS_CALL = Script(REGISTRY, "/org/app.git/info/lfs/objects/batch", dump(**BATCH), LFS, response_headers=LFS)
BULK = Script(REGISTRY, "/npm/-/npm/v1/security/advisories/bulk", b'{"@a/b": ["1.0.0"]}', JSON)
AUDIT = Script(REGISTRY, "/-/npm/v1/security/audits/quick", dump(name="a", requires={"b": "1"}, dependencies={}), JSON)
CALLS = [FETCH, LFS_CALL, BULK, AUDIT]


def zipped(script, body=None):
    headers = (*script.headers, (b"content-encoding", b"gzip"))
    return replace(script, body=body or gzip.compress(script.body), headers=headers)


@pytest.fixture
def run():
    """Exchanges of one sandbox, one after another."""
    counters = Counters(CONFIG.revision.limits)
    return lambda script, piece=1 << 16: script.run(CONFIG, counters, piece)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("piece", [3, 1 << 16])
@pytest.mark.parametrize(
    "script",
    [
        get(),
        replace(get(), method="HEAD"),
        get("/a.git/info/refs?service=git-upload-pack"),
        *CALLS,
        *map(zipped, CALLS),
    ],
)
def test_a_download_arrives_whole(run, script, piece, scheme):
    outcome = run(replace(script, scheme=scheme), piece)
    assert (outcome.reason, outcome.sent, outcome.shown) == ("allowed", script.body, b"{}")
    assert outcome.request.headers[: len(script.headers)] == script.headers


NO_DOWNLOADS = {
    **{method: replace(BULK, method=method) for method in ("PUT", "PATCH", "DELETE", "OPTIONS", "MKCOL")},
    "a POST": replace(BULK, target="/legacy/"),
    "GraphQL": replace(BULK, target="/graphql", body=dump(query="{ viewer { login } }")),
    "a push's first request": get("/a.git/info/refs?x=1&service=git%2dreceive-pack"),
    "a push": Script(REGISTRY, scripts.PUSH, scripts.push(), scripts.PUSH_TYPE),
    "a push at the fetch's path": replace(FETCH, body=scripts.push()),
    "a pack after a fetch": replace(FETCH, body=WANT + b"PACK"),
    "a fetch that is cut short": replace(FETCH, body=WANT[:-6]),
    "a server option": replace(FETCH, body=packet(b"server-option=text\n") + FLUSH),
    "a GET with a body": get(body=b"x"),
    "a GET with an undeclared body": get(body=b"x", declared=False),
    "an LFS upload": replace(LFS_CALL, body=dump(**BATCH | {"operation": "upload"})),
    "two operations": replace(LFS_CALL, body=b'{"operation": "upload", ' + LFS_CALL.body[1:]),
    "an operation in capitals": replace(LFS_CALL, body=dump(**BATCH, Operation="upload")),
    "an oid that is no hash": replace(LFS_CALL, body=dump(**BATCH | {"objects": [{"oid": "x?token=1"}]})),
    "an LFS lock": replace(LFS_CALL, target="/org/app.git/info/lfs/locks"),
    "a package as advisories": replace(BULK, body=dump(name="a", _attachments={"a.tgz": {}})),
    "an issue as an audit": replace(AUDIT, body=dump(title="x", requires={})),
    "a batch of audits": replace(BULK, body=b"[%s]" % BULK.body),
    "a form": replace(BULK, headers=((b"content-type", b"multipart/form-data"),)),
    "two types": replace(BULK, headers=(*JSON, (b"content-type", b"multipart/form-data"))),
    "a query": replace(BULK, target=BULK.target + "?:action=file_upload"),
    **{f"a path that ends at {end}": replace(BULK, target=f"/gists{end}{BULK.target}") for end in (";", "%3f", "/..")},
    "a bomb": zipped(BULK, gzip.compress(b" " * MAX_BODY + BULK.body)),
    "a long body": replace(BULK, body=b" " * MAX_BODY + BULK.body),
}


@pytest.mark.parametrize("script", NO_DOWNLOADS.values(), ids=NO_DOWNLOADS)
def test_nothing_else_leaves(run, script):
    outcome = run(script)
    assert (outcome.reason, outcome.request) == ("download_only", None)
    assert replace(script, host="tools.test").run(CONFIG).reason == "allowed"


def audit(**members):
    return replace(AUDIT, body=dump(**{"requires": {}} | members))


def batch(**members):
    return replace(LFS_CALL, body=dump(**BATCH | members))


PACKAGE = {"version": "1.0.0", "integrity": f"sha512-{'A' * 86}==", "dev": False, "dependencies": {}}
PLACES = {
    "name": lambda value: audit(name=value),
    "metadata": lambda value: audit(metadata=value),
    "metadata's key": lambda value: audit(metadata={str(value): None}),
    "metadata's value": lambda value: audit(metadata={"platform": value}),
    "install": lambda value: audit(install=[value]),
    "a range": lambda value: audit(requires={"a": value}),
    "a package's name": lambda value: audit(dependencies={str(value): PACKAGE}),
    **{
        f"a package's {key}": lambda value, key=key: audit(dependencies={"a": {"dependencies": {"b": {key: value}}}})
        for key in (*PACKAGE, "readme")
    },
    **{key: lambda value, key=key: batch(**{key: value}) for key in ("ref", "transfers", "hash_algo")},
    "a ref's name": lambda value: batch(ref={"name": value}),
    "a transfer": lambda value: batch(transfers=[value]),
    "a size": lambda value: batch(objects=[{"oid": OID, "size": value}]),
}


@pytest.mark.parametrize(
    "value", ["x" * 1025, "two\nlines", {"text": ["x"]}, 10**300], ids=["long", "lines", "nested", "number"]
)
@pytest.mark.parametrize("place", PLACES)
def test_no_place_in_a_call_holds_free_content(run, place, value):
    outcome = run(PLACES[place](value))
    assert (outcome.reason, outcome.request) == ("download_only", None)


def test_large_real_calls_pass(run):
    package = PACKAGE | {"requires": {f"@scope/other-{number}": ">= 1.2 < 3 || ^4" for number in range(10)}}
    wants = b"".join(packet(b"want %040x\n" % number) + packet(b"have %040x\n" % number) for number in range(50_000))
    for script in (
        audit(dependencies={f"package-{number}": package for number in range(5000)}, metadata={"arch": "x64"}),
        replace(BULK, body=dump(**{f"package-{number}": ["1.0.0", "2.0.0-rc.1"] for number in range(5000)})),
        replace(FETCH, body=wants + FLUSH),
        batch(objects=BATCH["objects"] * 5000, ref={"name": "refs/heads/größe"}, hash_algo="sha256"),
    ):
        assert run(zipped(script)).reason == "allowed"


@pytest.mark.parametrize("script", [LFS_CALL, BULK, AUDIT])
@pytest.mark.parametrize("part", [b"[" * 200 + b"]" * 200 + b",", b"0,"], ids=["nested", "flat"])
def test_json_of_too_many_parts_is_never_parsed(run, monkeypatch, script, part):
    monkeypatch.setattr(downloads, "from_json", lambda _: pytest.fail("it was parsed"))
    body = b'{"a": [%s0]}' % (part * (2 * MAX_PARTS // len(part)))
    assert run(zipped(replace(script, body=body))).reason == "download_only"


def test_a_fetch_of_too_many_packets_is_refused(run):
    reasons = [run(zipped(replace(FETCH, body=FLUSH * count))).reason for count in (MAX_PARTS, MAX_PARTS + 1)]
    assert reasons == ["allowed", "download_only"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (get("/pkg", (b"x-http-method-override", b"PUT")), "method_override"),
        (get("/pkg?_method=PUT"), "method_override"),
        (get(websocket=True), "upgrade_refused"),
        (zipped(BULK, gzip.compress(BULK.body) + gzip.compress(b"more")), "uninspectable"),
        (replace(BULK, host=PROVIDER), "model_tool"),
        *((get(f"/pkg?{name}={STRANGER}"), "foreign_key") for name in ("token", "access%5Ftoken", "password", "key")),
        *(
            (get("/pkg", (name, STRANGER.encode()), host=host), "foreign_key")
            for name in (b"authorization", b"private-token", b"x_api_key")
            for host in (REGISTRY, FORGE)
        ),
        (get("/pkg", bearer(PLACEHOLDER.decode())), "placeholder_misplaced"),
    ],
)
def test_other_ways_round_are_refused(run, script, reason):
    outcome = run(script)
    assert (outcome.reason, outcome.request) == (reason, None)


def test_what_a_download_does_not_need_is_dropped(run):
    needed = ((b"accept", b"*/*"), (b"range", b"bytes=1-"))
    outcome = run(get("/pkg", *needed, (b"cookie", b"s=1"), (b"npm-otp", b"1"), trailers=((b"x-note", b"1"),)))
    assert outcome.request.headers == needed
    pipeline = get().begin(CONFIG)
    pipeline.request_head()
    assert pipeline.request_body(Chunk(b"", True, ((b"authorization", b"x"),))).trailers == ()


def test_the_sandboxs_own_credential_downloads_and_does_not_publish(run):
    script = get("/pkg", bearer(PLACEHOLDER.decode()), host=FORGE)
    assert dict(run(script).request.headers)[b"authorization"] == b"Bearer " + KEY
    assert run(replace(script, method="PUT")).reason == "download_only"


@pytest.mark.parametrize("download_only", [[], [FORGE]])
def test_a_credential_may_be_a_cookie(download_only):
    credential = {"name": "main", "from_env": "KEY", "hosts": [FORGE], "header": "Cookie"}
    config = scripts.config(credentials=[credential], download_only=download_only, **OPTIONS)
    assert dict(get("/", (b"cookie", PLACEHOLDER), host=FORGE).run(config).request.headers)[b"cookie"] == KEY
    assert get("/", (b"cookie", b"session=stranger"), host=FORGE).run(config).reason == "foreign_key"


@pytest.mark.parametrize("declared", [True, False])
def test_the_agents_read_of_its_settings_carries_no_body(declared):
    secrets = {"model": Secret(PLACEHOLDER.decode(), KEY.decode())}
    config = Config(Configure(revision(None, agent="claude"), NO_HOST, secrets=secrets))
    read = get("/api/claude_code/settings", (b"x-api-key", PLACEHOLDER), host="api.anthropic.com", declared=declared)
    assert dict(read.run(config).request.headers)[b"x-api-key"] == KEY
    outcome = replace(read, body=b"x").run(config)
    assert (outcome.reason, outcome.request) == ("method_not_allowed", None)


def test_git_rules_that_allow_no_push_stand_beside_it():
    l7 = scripts.INTERCEPT | {"git": [{"host": REGISTRY, "repository": "org/app", "push": []}]}
    config = scripts.config(download_only=[REGISTRY], **OPTIONS | {"l7": l7})
    assert (FETCH.run(config).reason, NO_DOWNLOADS["a push"].run(config).reason) == ("allowed", "download_only")


CHALLENGE = get(
    "/v2/", status=401, response_headers=((b"www-authenticate", b'Bearer realm="https://auth.test/t",a="b"'),)
)
TOKEN = get("/t?scope=repository:a:pull&service=registry.test", host=AUTH, response_body=dump(token="t0k"))
XET_HEADERS = (*JSON, (b"x-xet-access-token", b"t0k"), (b"x-xet-cas-url", b"https://store.test"))
XET_BODY = dump(accessToken="t0k", casUrl=f"https://{STORE}")
XET = get("/api/models/a/b/xet-read-token/main", response_headers=XET_HEADERS, response_body=XET_BODY)
ACTION = {
    "href": f"https://{STORE}/o%20?token=1",
    "header": {"Authorization": "Bearer t0k", "X-Date": "7", "Cookie": "c"},
}
LFS_ANSWER = replace(LFS_CALL, response_body=dump(objects=[{"oid": OID, "actions": {"download": ACTION}}]))


def redirect(target, to):
    return get(target, status=302, response_headers=((b"location", to.encode()),))


@pytest.mark.parametrize("piece", [3, 1 << 16])
@pytest.mark.parametrize(
    ("before", "use"),
    [
        ([CHALLENGE, TOKEN], get("/v2/a", bearer("t0k"))),
        ([CHALLENGE, replace(TOKEN, response_body=dump(access_token="t0k"))], get("/v2/a", bearer("t0k"))),
        ([XET], get("/v1/reconstructions/1", bearer("t0k"), host=STORE)),
        *(
            ([CHALLENGE, replace(CHALLENGE, host=STORE), TOKEN], get("/v2/a", bearer("t0k"), host=sharer))
            for sharer in (REGISTRY, STORE)
        ),
        ([LFS_ANSWER], get("/o%20?token=1", bearer("t0k"), (b"x-date", b"7"), (b"cookie", b"c"), host=STORE)),
        ([redirect("/a.zip", f"https://{STORE}/z?token=t0k")], get("/z?token=t0k", host=STORE)),
        ([redirect("/a.zip", "/z?token=t0k")], get("/z?token=t0k")),
    ],
)
def test_a_token_that_the_origin_handed_out_passes_at_its_host_alone(run, before, use, piece):
    assert run(use).reason == "foreign_key"
    for script in before:
        assert run(script, piece).shown == script.response_body
    assert run(use).request.headers == use.headers
    assert run(replace(use, host=AUTH)).reason == "foreign_key"
    assert run(replace(use, method="PUT")).reason == "download_only"


LAUNDERING = {
    "a published file": [replace(TOKEN, host=REGISTRY)],
    "a file beside the realm": [CHALLENGE, replace(TOKEN, target="/someone/t")],
    "a realm that a success named": [replace(CHALLENGE, status=200), TOKEN],
    "a secret shown to the realm": [CHALLENGE, replace(TOKEN, target="/t?pass=secret")],
    "a key shown to the realm": [CHALLENGE, replace(TOKEN, headers=(bearer(STRANGER),))],
    "an error that quotes": [CHALLENGE, replace(TOKEN, status=400)],
    "another registry's realm": [replace(CHALLENGE, host=FORGE), TOKEN],
    "a file named like Xet's API": [replace(XET, target="/someone" + XET.target)],
    "a file at Xet's path": [replace(XET, response_headers=JSON)],
    "an error at Xet's path": [replace(XET, status=404)],
    "an answer of too many parts": [
        CHALLENGE,
        replace(TOKEN, response_body=dump(token="t0k", a=[0] * MAX_ANSWER_PARTS)),
    ],
    "a file shaped like an LFS answer": [get(LFS_CALL.target, response_body=LFS_ANSWER.response_body)],
    "an answer that is too long": [CHALLENGE, replace(TOKEN, response_body=TOKEN.response_body + b" " * MAX_ANSWER)],
    "an open redirect": [redirect("/go?to=" + quote("/z?token=t0k"), "/z?token=t0k")],
    "a redirect to another URL": [redirect("/a", "/y?token=t0k")],
    "a redirect to no URL": [redirect("/a", "https://[/z?token=t0k")],
    "a redirect with an account's key": [redirect("/a", "/z?token=1&access_token=t0k")],
}


@pytest.mark.parametrize("before", LAUNDERING.values(), ids=LAUNDERING)
def test_a_strangers_token_cannot_be_passed_through_the_origin(run, before):
    for outcome, script in zip(map(run, before), before, strict=True):
        assert outcome.refusal or outcome.shown == script.response_body
    for host in (REGISTRY, STORE):
        uses = [get("/z", bearer("t0k")), get("/z?token=t0k"), get("/z?token=1&access_token=t0k")]
        assert {run(replace(use, host=host)).reason for use in uses} == {"foreign_key"}


def test_only_the_newest_tokens_are_kept():
    issued = Issued()
    for number in (*range(MAX_REMEMBERED), 0, MAX_REMEMBERED):
        issued.add(REGISTRY, b"a", b"%d" % number)
    assert [issued.find(REGISTRY, b"a", value) for value in (b"0", b"1", b"2")] == [(REGISTRY,), (), (REGISTRY,)]


def test_only_the_newest_registries_of_a_realm_are_kept():
    issued = Issued()
    for number in (*range(MAX_HOSTS), 0, MAX_HOSTS):
        issued.add(AUTH, b" realm", b"/t", meant_for=str(number))
    assert set(issued.find(AUTH, b" realm", b"/t")) == {str(number) for number in range(MAX_HOSTS + 1)} - {"1"}


def test_a_new_config_ends_an_upload_and_spares_a_download_with_an_issued_token():
    counters = Counters(CONFIG.revision.limits)
    XET.run(CONFIG, counters)
    download = get("/v1", bearer("t0k"), host=STORE).begin(CONFIG, counters)
    download.request_head()
    download.reconfigure(CONFIG)
    for name in ("PUT", "a package as advisories"):
        upload = NO_DOWNLOADS[name].begin(scripts.config(**OPTIONS))
        upload.request_head()
        with pytest.raises(Refusal):
            upload.reconfigure(CONFIG)


@pytest.mark.parametrize(
    "value",
    [
        "Linux-node-abc",
        "docs%2Fintro.md",
        "Linux-node-",
        "build-cache-3f9a1c2",
        *(start + "3f" * 32 for start in ("Linux-node-", "macOS-ARM64-npm-", "node-cache-Windows-x64-npm-")),
    ],
)
def test_the_parameter_key_may_hold_a_name_except_at_the_model(value):
    for config in (CONFIG, scripts.config()):
        assert get(f"/caches?key={value}", host=FORGE).run(config).request.target == f"/caches?key={value}"
        assert get(f"/caches?api_key={value}", host=FORGE).run(config).reason == "foreign_key"
    keyed = scripts.config(model_endpoint={"host": MODEL, "credential": "main"})
    assert get(f"/v1/models?key={value}", host=MODEL).run(keyed).reason == "foreign_key"


@pytest.mark.parametrize(
    "value",
    [
        "AIzaSyA-b_cdefghijklmnopqrstuvwxyz01234",
        *(
            start + "3f" * size
            for start in ("", "key-", "sk-or-v1-", "dop_v1_", "key_live_", "api-key-")
            for size in (16, 32)
        ),
    ],
)
def test_the_parameter_key_may_not_hold_a_key(value):
    assert get(f"/caches?key={value}", host=FORGE).run(scripts.config()).reason == "foreign_key"


SECRET = STRANGER.encode()
CARRIERS = (b"authorization", b"proxy_authorization", b"cookie", b"job-token", b"x-new-token", b"npm-otp")
SHOWN = (SECRET, b"Bearer " + SECRET, b"Basic " + base64.b64encode(b"me:" + SECRET))


def mostly(usual, others):
    return st.one_of(st.just(usual), st.just(usual), others)


@st.composite
def mixed_requests(draw):
    """A download, some of whose parts come from other downloads and from uploads."""
    base, others = draw(st.sampled_from([get(), *CALLS])), st.sampled_from([*CALLS, *list(NO_DOWNLOADS.values())[:-2]])
    parts = ("method", "target", "headers", "body")
    script = replace(base, **{name: getattr(draw(mostly(base, others)), name) for name in parts})
    keys = draw(st.lists(st.tuples(st.sampled_from(CARRIERS), st.sampled_from(SHOWN)), max_size=1))
    query = draw(mostly("", st.sampled_from([f"?{name}={STRANGER}" for name in ("token", "Private_Token[]")])))
    return replace(script, target=script.target + query, headers=(*script.headers, *keys), declared=draw(st.booleans()))


@settings(max_examples=200)
@given(mixed_requests(), st.integers(1, 64))
@example(FETCH, 1)
def test_whatever_leaves_is_a_download_with_no_strangers_key(script, piece):
    outcome = script.run(CONFIG, piece=piece)
    assert outcome.reason == script.run(CONFIG).reason
    if head := outcome.request:
        assert not any(value in SHOWN for _, value in head.headers) and f"?token={STRANGER}" not in head.target
        is_call = (head.method, outcome.sent) in {("POST", call.body) for call in CALLS}
        assert (is_call and not head.query) or (head.method, outcome.sent) == ("GET", b"")
    else:
        assert outcome.refusal and not outcome.sent
