"""What Guard signs for AWS, against botocore's signer; and which requests and answers it refuses at such a host."""

import gzip
import hashlib
import json
import random
import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

import botocore.auth
import pytest
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from airlock.guard import counters
from airlock.guard.checks.stage import Listener
from airlock.guard.config import Config
from airlock.guard.messages import Chunk, Response, header, without
from airlock.protocol.control import Configure, Secret
from tests.unit.checks.scripts import Script
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

HOST, PLAIN, MODEL = "aws.test", "plain.test", "model.test"
BEDROCK, BUCKET = "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock-runtime.s3.eu-west-1.amazonaws.com"
PLACEHOLDER, MINTED = "airlock-placeholder-aws-0123456789abcdef", b"minted-0cc175b9c0f1b6a8"
KEY = Secret(
    PLACEHOLDER, "ASIAREAL0123456789AB", signing_key="wJalr/real+secret/K7MDENG", session_token="Fwo/real+tok=="
)
LASTING = replace(KEY, value="AKIAREAL9876543210XY", signing_key="other/real+secret", session_token="")
GUEST = Secret("", PLACEHOLDER, signing_key=PLACEHOLDER)
FORM = {"content-type": "application/x-www-form-urlencoded"}
GZIP_FORM = FORM | {"content-encoding": "gzip"}


def config(key=KEY, **more):
    guard = {
        "l7": INTERCEPT,
        "policy_template": "model_plus_allowlist",
        "model_endpoint": {"host": MODEL, "credential": "aws"},
        "credentials": [
            {"name": "aws", "type": "aws_sigv4", "hosts": [HOST, BEDROCK, BUCKET]},
            {"name": "plain", "from_env": "PLAIN", "hosts": [PLAIN]},
        ],
    }
    secrets = {"plain": Secret("placeholder-plain-0123456789", "sk-real-plain-0123")} | ({"aws": key} if key else {})
    allowed = [f"{host}:443" for host in (HOST, PLAIN, BEDROCK, BUCKET)]
    return Config(Configure(revision(guard | more, allowed), NO_HOST, secrets=secrets))


CONFIGS = {key: config(key) for key in (KEY, LASTING)}


def signed(key=GUEST, service="sts", path="/", query=(), headers=(), body=b"", at=datetime(2001, 2, 3), **more):
    """As botocore sends it. The guest's clock is far out."""
    host, method, region = more.get("host", HOST), more.get("method", "POST"), more.get("region", "eu-west-1")
    request = AWSRequest(method, f"https://{host}{path}", data=body, params=list(query))
    for name, value in headers.items() if isinstance(headers, dict) else headers:
        request.headers[name] = value  # this adds one
    request.context["payload_signing_enabled"] = more.get("sign_body", True)
    signer = botocore.auth.S3SigV4Auth if service == "s3" else botocore.auth.SigV4Auth
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.auth, "get_current_datetime", lambda: at)
        signer(Credentials(key.value, key.signing_key, key.session_token), service, region).add_auth(request)
    sent = tuple((name.lower().encode(), value.encode()) for name, value in request.headers.items())
    target = path + (f"?{urlsplit(request.prepare().url).query}" if query else "")
    return Script(host, target, body, sent, method, authority=host)


def as_botocore_signs(outcome, key, **request):
    assert outcome.refusal is None
    at = datetime.strptime(header(outcome.request.headers, b"x-amz-date").decode(), "%Y%m%dT%H%M%S%z")
    return sorted(without(outcome.request.headers, b"accept-encoding")) == sorted(signed(key, at=at, **request).headers)


def random_request(rng):
    def text(letters="aZ09-_.~ /%+=&;:*'é☃"):
        return "".join(rng.choices(letters, k=rng.randrange(6)))

    segments = ["", ".", "..", "a%2Fb", "arn:aws:x", "%25", "%zz", "(a)+b", "~", quote(text(), safe="")]
    names = ["X-Amz-Meta-A", "x-amz-meta-a", "x-amz-meta-a-b", "Range", "My-Header", "User-Agent", "X-Amzn-Trace-Id"]
    return {
        "service": rng.choice(["s3", "s3", "sts", "bedrock", "execute-api", "s3tables"]),
        "region": rng.choice(["us-east-1", "cn-north-1", "auto"]),
        "method": rng.choice(["GET", "PUT", "POST", "DELETE"]),
        "path": "/" + "/".join(rng.choices(segments, k=rng.randrange(6))),
        "query": [(rng.choice(["a", "a-b", "A", "b" + text()]), text()) for _ in range(rng.randrange(5))],
        "headers": [(rng.choice(names), text('ab  \t,"é')) for _ in range(rng.randrange(6))],
        "body": rng.randbytes(rng.choice([0, 1, 300])),
        "sign_body": rng.random() < 0.8,
    }


@pytest.mark.parametrize("seed", range(5))
def test_guard_sends_what_botocore_would_have_sent_with_the_real_key(seed):
    rng = random.Random(seed)
    for _ in range(100):
        request, key = random_request(rng), rng.choice([KEY, LASTING])
        script = replace(signed(**request), declared=rng.random() < 0.5)
        outcome = script.run(CONFIGS[key], piece=rng.choice([100, 1000]))
        assert as_botocore_signs(outcome, key, **request), request
        assert (outcome.request.target, outcome.sent) == (script.target, script.body)


def test_the_date_is_the_hosts_whichever_header_the_guest_put_its_own_in():
    before = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ").encode()
    outcome = signed(headers={"Date": "x"}).run(CONFIGS[KEY])
    assert as_botocore_signs(outcome, KEY) and header(outcome.request.headers, b"x-amz-date") >= before


def test_a_query_is_signed_as_aws_reads_it_however_it_is_spelled():
    outcome = replace(signed(), target="/?b=a/b+c%7e&&a&%41=%c3%a9").run(CONFIGS[KEY])
    assert as_botocore_signs(outcome, KEY, query=[("b", "a/b c~"), ("a", ""), ("A", "é")])


def test_the_guest_cannot_leave_the_host_or_an_amz_header_out_of_the_signature():
    request = {"headers": {"x-amz-target": "Service.Call"}}
    script = signed(**request)
    headers = tuple(
        (name, re.sub(rb"SignedHeaders=[^,]+", b"SignedHeaders=a", value)) for name, value in script.headers
    )
    assert as_botocore_signs(replace(script, headers=headers).run(CONFIGS[KEY]), KEY, **request)


@pytest.mark.parametrize("claims", [False, True])
def test_what_other_stages_have_changed_is_signed_as_it_leaves(claims):
    def request(body, **headers):
        claim = {"x-amz-content-sha256": hashlib.sha256(body).hexdigest()} if claims else {}
        headers = {"content-type": "application/json", **claim, **{n.replace("_", "-"): v for n, v in headers.items()}}
        return {"host": MODEL, "path": "/v1/messages", "body": body, "headers": headers}

    body = b'{"max_tokens": 1}'
    script = signed(**request(gzip.compress(body), content_encoding="gzip", accept_encoding="br"))
    outcome = script.run(CONFIGS[KEY], piece=5)
    at = datetime.strptime(header(outcome.request.headers, b"x-amz-date").decode(), "%Y%m%dT%H%M%S%z")
    expected = signed(KEY, at=at, **request(body, accept_encoding="identity"))
    assert (outcome.sent, sorted(outcome.request.headers)) == (body, sorted(expected.headers))


@pytest.mark.parametrize(
    ("claim", "held"),
    [("", True), ("0" * 64, False), ("UNSIGNED-PAYLOAD", False), ("STREAMING-UNSIGNED-PAYLOAD-TRAILER", False)],
)
def test_a_body_is_held_only_if_the_head_does_not_say_how_it_is_signed(claim, held):
    headers = {"x-amz-content-sha256": claim} if claim else {}
    pipeline = signed(method="PUT", headers=headers, body=b"abcdef").begin(CONFIGS[KEY])
    pipeline.request_head()
    assert (pipeline.request_body(Chunk(b"abc")).held, pipeline.quota.held) == (held, 3 * held)


def test_what_follows_a_signed_upgrade_is_not_held():
    pipeline = replace(signed(method="GET"), websocket=True).begin(CONFIGS[KEY])
    pipeline.request_head()
    pipeline.request_body(Chunk(b"", end=True))
    pipeline.depart("")
    pipeline.response_head(Response(101, (), None))
    assert pipeline.request_body(Chunk(b"frame")) == Chunk(b"frame")


def test_a_held_body_counts_against_guards_memory(monkeypatch):
    monkeypatch.setattr(counters, "MAX_HELD", 100)
    reasons = [signed(body=bytes(size)).run(CONFIGS[KEY], piece=10).reason for size in (100, 200)]
    assert reasons == ["allowed", "concurrency_limit"]


def test_s3_is_told_the_hash_that_a_client_left_out():
    script = signed(service="s3", body=b"abc")
    outcome = replace(script, headers=without(script.headers, b"x-amz-content-sha256")).run(CONFIGS[KEY])
    assert as_botocore_signs(outcome, KEY, service="s3", body=b"abc")


def test_a_request_is_signed_with_the_key_of_the_moment_when_it_leaves():
    pipeline = signed(body=b"ab").begin(CONFIGS[KEY])
    pipeline.request_head()
    pipeline.request_body(Chunk(b"a"))
    pipeline.reconfigure(CONFIGS[LASTING])
    pipeline.request_body(Chunk(b"b", end=True))
    pipeline.depart("")
    at = datetime.strptime(header(pipeline.request.headers, b"x-amz-date").decode(), "%Y%m%dT%H%M%S%z")
    assert set(signed(LASTING, body=b"ab", at=at).headers) < set(pipeline.request.headers)
    assert not header(pipeline.request.headers, b"x-amz-security-token")


def test_the_agent_loop_on_the_host_may_sign_with_any_key():
    request = {"host": MODEL, "path": "/v1/messages", "body": b"{}", "headers": {"content-type": "application/json"}}
    script = replace(signed(LASTING, **request), listener=Listener.BROKER, authority="localhost")
    assert as_botocore_signs(script.run(config(topology="outside")), KEY, **request)


def twice(script):
    return replace(script, headers=(*script.headers, (b"authorization", header(script.headers, b"authorization"))))


REFUSED = {
    "a stranger's key": (signed(LASTING), "foreign_key", "AWS_ACCESS_KEY_ID"),
    "a session token": (signed(replace(GUEST, session_token="Fwo")), "foreign_key", "Unset AWS_SESSION_TOKEN"),
    "an S3 session": (signed(headers={"x-amz-s3session-token": "a"}), "foreign_key", "session token"),
    "an SSO token": (Script(HOST, headers=((b"x-amz-sso_bearer_token", b"a"),), method="GET"), "foreign_key", "token"),
    "a presigned URL": (Script(HOST, "/a?X-Amz-%43redential=AKIA", method="PUT"), "foreign_key", "presigned"),
    "an old presigned URL": (Script(HOST, "/a?a;awsaccesskeyid=AKIA", method="PUT"), "foreign_key", "presigned"),
    "a signed one": (signed(query=[("X-Amz-Security-Token", "a")]), "foreign_key", "presigned"),
    "a POST policy": (signed(headers={"content-type": "Multipart/Form-Data; boundary=a"}), "foreign_key", "PUT"),
    "a form with a key": (Script(HOST, body=b"AWSAccessKeyId=AKIA"), "foreign_key", "not signed"),
    "a signed form with a key": (
        signed(headers=FORM | {"x-amz-content-sha256": "0" * 64}, body=b"Action=A&%41WSAccess%6BeyId=AKIA"),
        "foreign_key",
        "names another key",
    ),
    "a compressed form with a key": (
        signed(headers=GZIP_FORM, body=gzip.compress(b"Action=A&AWSAccessKeyId=AKIA")),
        "foreign_key",
        "names another key",
    ),
    "a form in an unknown coding": (
        signed(headers=FORM | {"content-encoding": "br"}, body=b"a"),
        "uninspectable",
        "Content-Encoding",
    ),
    "a form that inflates too far": (
        signed(headers=GZIP_FORM, body=gzip.compress(bytes(16 << 20))),
        "uninspectable",
        "16 MiB",
    ),
    "signed chunks": (
        signed(headers={"x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}),
        "bad_request",
        "UNSIGNED-PAYLOAD",
    ),
    "two signatures": (twice(signed()), "bad_request", "one Authorization"),
    "a scope that is no name": (signed(region="a/b"), "bad_request", "Authorization"),
    "the placeholder at another host": (signed(host=PLAIN), "placeholder_misplaced", "not bound"),
    "a plain credential's placeholder": (
        signed(replace(GUEST, value="placeholder-plain-0123456789"), host=PLAIN),
        "placeholder_misplaced",
        "type: aws_sigv4",
    ),
}


@pytest.mark.parametrize(("script", "reason", "cure"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_signed_or_has_another_key_does_not_leave(script, reason, cure):
    outcome = script.run(CONFIGS[KEY], piece=3)
    assert (outcome.reason, outcome.request) == (reason, None)
    assert cure in f"{outcome.refusal.rule} {outcome.refusal.detail}"


def test_a_signed_form_passes_and_a_request_with_no_key_gets_none():
    request = {"headers": FORM, "body": b"MessageBody=url%3Fa%26AWSAccessKeyId%3Db"}
    assert as_botocore_signs(signed(**request).run(CONFIGS[KEY]), KEY, **request)
    assert Script(HOST, "/public?a=b", method="GET").run(CONFIGS[KEY]).request.headers == (
        (b"accept-encoding", b"identity"),
    )


@pytest.mark.parametrize(("coding", "body"), [("gzip", gzip.compress(b"Action=PutMetricData")), ("aws-chunked", b"0")])
def test_a_form_leaves_in_the_coding_that_it_came_in(coding, body):
    request = {"headers": FORM | {"content-encoding": coding}, "body": body}
    outcome = signed(**request).run(CONFIGS[KEY], piece=3)
    assert as_botocore_signs(outcome, KEY, **request) and outcome.sent == body


@pytest.mark.parametrize("key", [None, replace(KEY, signing_key="")])
def test_nothing_is_signed_without_the_whole_key(key):
    outcome = signed().run(config(key))
    assert (outcome.reason, outcome.request) == ("secret_missing", None)


def answered(body, kind=b"application/json", headers=(), piece=1 << 16, **request):
    script = replace(signed(**request), response_headers=((b"content-type", kind), *headers), response_body=body)
    return script.run(CONFIGS[KEY], piece=piece)


CREDENTIALS = [
    (b"text/xml", b"<Credentials><AccessKeyId>ASIA</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>" % MINTED),
    (b"application/json", b'{"roleCredentials": {"sessionToken"\n : "%s"}}' % MINTED),
    (b"application/x-amz-json-1.1", b'{"authorizationData":[{"authorizationToken":"%s"}]}' % MINTED),
    (b"application/x-amz-json-1.1", b'{"Credentials":{"SecretKey":"%s"}}' % MINTED),
    (b"application/cbor", b"\xa1\x6fsecretAccessKey\x77%s" % MINTED),
]


@pytest.mark.parametrize(("kind", "body"), CREDENTIALS)
@pytest.mark.parametrize(("before", "piece"), [(0, 1), (0, 1 << 16), (70_000, 70_020)])
def test_an_answer_with_a_new_credential_is_withheld(kind, body, before, piece):
    outcome = answered(b" " * before + body, kind, piece=piece, service="bedrock")  # the scope is the guest's word
    assert outcome.reason == "credential_withheld" and MINTED[:3] not in outcome.shown
    assert before or not outcome.shown


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (b"text/xml", b"<UserId>AIDA</UserId><NextToken>a</NextToken><SessionToken></SessionToken>"),
        (b"application/json", b'{"nextToken": "a", "Item": {"sessionToken": {"S": "a"}}, "token": ""}'),
        (b"application/json", json.dumps({"message": '{"SecretAccessKey": "in a log"}'}).encode()),
        (b"application/cbor", b"\xa2\x69NextToken\x61a\x69pageToken\x61a"),
    ],
)
def test_other_answers_pass_whole(kind, body, piece):
    assert answered(body, kind, piece=piece).shown == body


def test_a_stored_file_and_a_models_words_may_have_any_field():
    kind, body = CREDENTIALS[1]
    assert answered(body, kind, [(b"etag", b"a"), (b"last-modified", b"a")]).shown == body
    assert answered(body, kind, host=BEDROCK, method="GET").shown == body
    assert answered(body, kind, host=BUCKET, method="GET").reason == "credential_withheld"
    assert answered(body, kind, [(b"etag", b"a")]).reason == "credential_withheld"


def test_a_compressed_answer_is_searched_too():
    kind, body = CREDENTIALS[0]
    assert answered(gzip.compress(body), kind, [(b"content-encoding", b"gzip")]).reason == "credential_withheld"


STORED = ((b"etag", b'"a"'), (b"last-modified", b"a"))


@pytest.mark.parametrize(
    ("status", "coding", "body"),
    [
        (200, b"identity", b"plain text " * 20),
        (200, b"gzip", gzip.compress(b"a" * 500)),
        (206, b"gzip", gzip.compress(b"a" * 500)[5:20]),
        (200, b"br", b"\x0b\x01\x80abc\x03"),
    ],
)
def test_an_object_arrives_as_it_is_stored_with_its_length(status, coding, body):
    headers = (*STORED, (b"content-encoding", coding), (b"content-type", b"application/vnd.amazon.eventstream"))
    script = replace(signed(service="s3", method="GET"), status=status, response_headers=headers, response_body=body)
    outcome = script.run(CONFIGS[KEY], piece=7)
    assert (outcome.shown, outcome.response) == (body, Response(status, headers, len(body)))


def test_a_key_in_an_object_is_masked_at_its_length():
    outcome = answered(f"key = {KEY.signing_key}\n".encode(), headers=STORED, piece=7, service="s3", method="GET")
    assert outcome.shown == b"key = %s\n" % (b"*" * len(KEY.signing_key))
    assert outcome.response.length == len(outcome.shown)


@pytest.mark.parametrize("request_", [{"method": "POST"}, {"method": "GET", "host": MODEL}])
def test_what_only_looks_like_an_object_is_still_inflated(request_):
    headers = (*STORED, (b"content-encoding", b"gzip"))
    assert answered(gzip.compress(KEY.value.encode()), headers=headers, **request_).shown == PLACEHOLDER.encode()
