"""boto3 in a user's sandbox, against the lab's AWS. No part of the key is anywhere that it must not be."""

import secrets

import pytest

from tests.integration.leaks import Search
from tests.lab.labctl.layout import LAB
from tests.lab.world.aws.aws_server import MINTED

NAME, HOST = "aws-box", "aws.lab.test"
VARIABLES = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
KEY, NEXT_KEY = (
    (f"ASIA{secrets.token_hex(8).upper()}", f"wJ/{secrets.token_hex(18)}+", f"Fwo/{secrets.token_hex(200)}+==")
    for _ in range(2)
)
SANDBOX = {
    "name": NAME,
    "image": "lab/debian",
    "overrides": {
        "packages": ["python3-venv"],
        "network": {"allowPresets": ["pypi"], "allow": [{"domain": HOST, "ports": [443]}]},
    },
    "guard": {
        "l7": {"mode": "intercept", "intercept_ack": True},
        "credentials": [{"name": "aws", "type": "aws_sigv4", "hosts": [HOST]}],
    },
}
PROGRAM = """
import boto3, botocore.exceptions, os
sts, s3 = boto3.client("sts"), boto3.client("s3")
print("as myself:", sts.get_caller_identity()["UserId"] == os.environ["AWS_ACCESS_KEY_ID"])
s3.put_object(Bucket="bucket", Key="a b", Body=(body := os.urandom(3 << 20)))
print("stored:", s3.get_object(Bucket="bucket", Key="a b")["Body"].read() == body)
try:
    print(sts.get_session_token())
except botocore.exceptions.ClientError as error:
    print(error)
"""
MISMATCH = f"""
curl -sS --aws-sigv4 aws:amz:eu-west-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" https://{HOST}/mismatch
"""


def use(lab, key, search):
    """Only this key is valid."""
    lab.world("cat > /etc/lab/aws.keys", stdin=" ".join(key))
    variables = {"sandbox_instances": [SANDBOX], "guard_secrets": dict(zip(VARIABLES, key, strict=True))}
    search.text("ansible output", lab.play(variables, "-vvvv", "--diff").output)
    lab.guest(NAME, "[ -d ~/venv ] || { python3 -m venv ~/venv && ~/venv/bin/pip install -q boto3; }")
    settings = f"AWS_ENDPOINT_URL=https://{HOST} AWS_DEFAULT_REGION=eu-west-1"
    output = lab.guest(NAME, f"{settings} ~/venv/bin/python -", stdin=PROGRAM).output + lab.guest(NAME, MISMATCH).output
    search.text("responses", output)
    return output


@pytest.fixture
def search(lab):
    lab.command("fill", "pip", LAB / "world/aws/pip.list")
    lab.command("add", "aws")
    yield Search(lab, NAME, *KEY, *NEXT_KEY, MINTED, *(key[2].encode().hex(" ") for key in (KEY, NEXT_KEY)))
    lab.play({"sandbox_instances": [{"name": NAME, "state": "absent"}]})


def test_boto3_works_with_no_setting_of_its_own_through_a_rotation_and_no_key_leaks(lab, search):
    with search.watching_processes():
        for key in (KEY, NEXT_KEY):
            output = use(lab, key, search)
            assert "as myself: True\nstored: True\nAn error occurred (credential_withheld)" in output
            assert "x-amz-security-token:airlock-" in output
    search.at_rest()
    assert search.found == set()
