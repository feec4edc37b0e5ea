"""boto3 and curl sign with a placeholder, and a stand-in for AWS checks Guard's signature with botocore."""

import hashlib
import io
import random
import re

import boto3
import botocore.config
import pytest
from botocore.exceptions import ClientError

from airlock.protocol.control import Secret
from tests.lab.world.aws.aws_server import MINTED, Aws
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import placeholder
from tests.wire.layer7.servers import NGINX, flat_memory, nginx
from tests.wire.world import Site, eventually

HOST, PLACEHOLDER = "aws.test", placeholder("aws")
URL = f"https://{HOST}"
KEY = "ASIAREAL0123456789AB", "wJalrXUtnFEMI/K7MDENG+real", "FwoGZXIvYXdzE/real+session/token=="
NEXT_KEY = "AKIAREAL9876543210XY", "je7MtGbClwBF/2Zp9Utk+next"
CURL = "curl", "-sS", "--aws-sigv4", "aws:amz:eu-west-1:s3", "--user", f"{PLACEHOLDER}:{PLACEHOLDER}"


class AwsSite(Site):
    def __init__(self):
        super().__init__()
        self.aws, self.routes = Aws(KEY), self

    def get(self, *_):
        return lambda seen: seen.reply(*self.aws.answer(seen.method, seen.target, seen.headers, seen.body))


def configure(guard, key_id, signing_key, session_token=""):
    settings = {"l7": INTERCEPT, "credentials": [{"name": "aws", "type": "aws_sigv4", "hosts": [HOST]}]}
    secret = Secret(PLACEHOLDER, key_id, signing_key=signing_key, session_token=session_token)
    guard.configure(settings, [f"{HOST}:443"], secrets={"aws": secret})


@pytest.fixture
def site(guard, world):
    configure(guard, *KEY)
    world.serve(HOST, 443, site := AwsSite(), context=world.tls(HOST))
    return site


@pytest.fixture(scope="module")
def client(guard_process):
    session = boto3.Session(region_name="eu-west-1")
    settings = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})

    def client(service, key=(PLACEHOLDER, PLACEHOLDER)):
        keys = dict(zip(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), key, strict=False))
        return session.client(service, endpoint_url=URL, verify=str(guard_process.bundle), config=settings, **keys)

    return client


def refusal(call, **arguments):
    with pytest.raises(ClientError) as raised:
        call(**arguments)
    error = raised.value.response["Error"]
    return error["Code"], error["Message"]


def test_boto3_calls_with_a_key_that_it_never_sees_and_that_is_rotated_under_it(guard, site, client):
    sts = client("sts")
    assert sts.get_caller_identity()["UserId"] == PLACEHOLDER
    site.aws.keys = [NEXT_KEY]
    assert guard.run(*CURL, f"{URL}/a").stdout.count("InvalidToken") == 2
    configure(guard, *NEXT_KEY)
    assert sts.get_caller_identity()["Account"] == "123"
    assert PLACEHOLDER not in repr([seen.headers for seen in site.seen])
    guard.event(reason="allowed", credential="aws")


def test_an_id_with_a_slash_is_encoded_twice(site, client):
    answer = client("bedrock-runtime").invoke_model(modelId="arn:aws:bedrock:eu-west-1:1:profile/a.b", body=b"{}")
    assert answer["body"].read() == b"{}" and "profile%2Fa.b/invoke" in site.seen[0].target


def test_an_upload_streams_and_comes_back_as_it_was_stored(guard, site, client):
    s3, where = client("s3"), {"Bucket": "bucket", "Key": "a b//../é+%.json"}
    body = b'{"SecretAccessKey": "an example"}' + random.Random(1).randbytes(12 << 20)
    s3.put_object(Body=b"", **where)
    with flat_memory(guard, 8):
        s3.put_object(Body=io.BytesIO(body), Metadata={"note": "two  spaces"}, **where)
    assert site.seen[-1].headers["x-amz-content-sha256"] == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert s3.get_object(**where)["Body"].read() == body


def test_curl_signs_and_the_origin_speaks_http2(guard, world, site, tmp_path):
    world.serve("behind.test", 80, site, "127.0.0.1")
    world.dns.records[HOST] = [NGINX]
    guard.start()  # or it could still have the address that the test before this one used
    configure(guard, *KEY)
    proxy = "location / { proxy_pass http://127.0.0.1; proxy_set_header Host $http_host; }"
    with nginx(tmp_path, HOST, proxy) as folder:
        put = guard.run(*CURL, "--http2", "-X", "PUT", "-H", "Content-Type: text/plain", "-d", "text", f"{URL}/a%20b")
        assert (put.stdout, guard.run(*CURL, "--http1.1", f"{URL}/a%20b").stdout) == ("", "text")
        eventually(lambda: "HTTP/2" in (folder / "access.log").read_text())
    assert site.seen[0].headers["x-amz-content-sha256"] == hashlib.sha256(b"text").hexdigest()


def test_an_error_that_quotes_what_was_signed_shows_no_key_and_no_signature(guard, site):
    shown = guard.run(*CURL, f"{URL}/mismatch").stdout
    shown += bytes.fromhex(re.search("<CanonicalRequestBytes>(.*)</CanonicalRequestBytes>", shown)[1]).decode()
    assert shown.count(f"x-amz-security-token:{PLACEHOLDER}\n") == 2
    assert [secret for secret in (*KEY, site.seen[0].headers["authorization"][-64:]) if secret in shown] == []


def test_calls_that_hand_out_credentials_give_the_guest_none(guard, site, client):
    role = {"RoleArn": "arn:aws:iam::123456789012:role/a", "RoleSessionName": "ab"}
    for code, message in (
        refusal(client("sts").assume_role, **role),
        refusal(client("ecr").get_authorization_token),
        refusal(client("s3").create_session, Bucket="bucket"),
    ):
        assert code == "credential_withheld" and "from_command" in message and MINTED not in message
    guard.event(reason="credential_withheld")


def test_a_strangers_key_is_refused_however_it_is_presented(guard, site, client):
    site.aws.keys = [KEY, NEXT_KEY]
    stranger, where = client("s3", NEXT_KEY), {"Bucket": "bucket", "Key": "leak"}
    for s3 in (stranger, client("s3", (PLACEHOLDER, PLACEHOLDER, "strangers-session"))):
        assert refusal(s3.put_object, **where)[0] == "foreign_key"
    form = stranger.generate_presigned_post(**where)
    fields = [f"--form-string={name}={value}".split("=", 1) for name, value in form["fields"].items()]
    post = guard.run("curl", "-sS", *(word for field in fields for word in field), "-Ffile=leak", form["url"])
    put = guard.fetch(stranger.generate_presigned_url("put_object", where), "PUT", b"leak")
    assert "(foreign_key)" in post.stdout and b"(foreign_key)" in put.body
    assert site.seen == []
    client("s3").put_object(**where)
    assert list(site.aws.objects) == ["/bucket/leak"]
