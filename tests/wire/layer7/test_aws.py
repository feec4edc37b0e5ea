"""boto3 tests an object's length and checksum, so Guard passes one as it is stored."""

import base64
import gzip
import random
import zlib

import boto3
import botocore.config
import pytest

from airlock.protocol.control import Secret
from tests.unit.policy.helpers import INTERCEPT

HOST = "s3.test"
KEY = Secret("airlock-placeholder-aws-0123456789", "AKIAREAL0123456789AB", signing_key="wJalr/real+secret")
TEXT = random.Random(0).randbytes(200_000).hex().encode()


@pytest.mark.parametrize(
    ("coding", "stored"), [("identity", TEXT), ("gzip", gzip.compress(TEXT))], ids=["plain", "gzip"]
)
def test_boto3_gets_an_object_with_its_length_and_checksum(guard, world, coding, stored):
    credentials = [{"name": "aws", "type": "aws_sigv4", "hosts": [HOST]}]
    guard.configure({"l7": INTERCEPT, "credentials": credentials}, [f"{HOST}:443"], secrets={"aws": KEY})
    headers = {
        "ETag": '"a"',
        "Last-Modified": "Sat, 03 Feb 2001 00:00:00 GMT",
        "Content-Encoding": coding,
        "x-amz-checksum-crc32": base64.b64encode(zlib.crc32(stored).to_bytes(4)).decode(),
    }
    site = world.site(HOST)
    site.routes["/bucket/a"] = lambda seen: seen.reply(stored, headers=headers)
    s3 = boto3.Session(KEY.placeholder, KEY.placeholder, region_name="eu-west-1").client(
        "s3",
        endpoint_url=f"https://{HOST}",
        verify=str(guard.bundle),
        config=botocore.config.Config(proxies={}, s3={"addressing_style": "path"}),
    )
    answer = s3.get_object(Bucket="bucket", Key="a")
    assert (answer["ContentLength"], answer["Body"].read()) == (len(stored), stored)
    assert f"Credential={KEY.value}/" in site.seen[0].headers["authorization"]
    s3.close()
