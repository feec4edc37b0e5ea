"""What a credential's command prints, as programs really do."""

import base64
import json

import pytest

from airlock.host.operations.command_output import complaint, read_key
from airlock.host.state.renewals import Key
from airlock.library.backend import Failure

NOW, TOKEN = 1_800_000_000, "ya29.a0-Secret_Token"
AWS = {"Version": 1, "AccessKeyId": "ASIAEXAMPLE", "SecretAccessKey": "wJalr/Secret+Key"}


def jwt(claims):
    return f"eyJhbGciOiJub25lIn0.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln"


def aws(**more):
    return json.dumps(AWS | more, indent=2).encode()


@pytest.mark.parametrize("shape", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "\n  {} \t\n\n"])
def test_the_token_is_read_without_what_surrounds_it(shape):
    assert read_key(shape.format(TOKEN).encode(), "", NOW) == Key(TOKEN)


@pytest.mark.parametrize(
    ("output", "kind", "cause"),
    [
        *((empty, kind, "printed nothing") for empty in (b"", b"\r\n", b"\xef\xbb\xbf") for kind in ("", "aws_sigv4")),
        (f"Updates are available\n{TOKEN}\n".encode(), "", "printed 2 lines"),
        (f"{TOKEN}\rX-Other: 1".encode(), "", "printed 2 lines"),
        *(
            (text.encode(), "", "printed no token")
            for text in (
                "null",
                f"Bearer {TOKEN}",
                f'"{TOKEN}"',
                f'{{"token":"{TOKEN}"}}',
                f"\x1b[1m{TOKEN}",
                f"{TOKEN}é",
            )
        ),
        (TOKEN.encode("utf-16"), "", "printed no token"),
        (jwt(f'{{"exp": {NOW}}}').encode(), "", "has expired"),
        (TOKEN.encode(), "aws_sigv4", "no JSON object"),
        (b"[" * 60_000, "aws_sigv4", "no JSON object"),
        (aws(Version=2), "aws_sigv4", "Version 1"),
        (aws(SecretAccessKey=None), "aws_sigv4", "no usable SecretAccessKey"),
        (aws(SessionToken=f"{TOKEN}\r\nX-Other: 1"), "aws_sigv4", "no usable SessionToken"),
        (aws(Expiration=TOKEN), "aws_sigv4", "no ISO 8601 time"),
        (aws(Expiration="2001-01-01T00:00:00Z"), "aws_sigv4", "has expired"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_anything_else_is_refused_and_not_quoted(output, kind, cause):
    with pytest.raises(Failure, match=cause) as refusal:
        read_key(output, kind, NOW)
    assert "Secret_Token" not in str(refusal.value) and "wJalr" not in str(refusal.value)


def test_a_jwt_tells_when_it_expires():
    assert read_key(jwt(f'{{"exp": {NOW + 60}}}').encode(), "", NOW).expires == NOW + 60
    for claims in ("{}", "[]", "no JSON", '{"exp": "soon"}', '{"exp": NaN}', '{"exp": 1e999}', f'{{"exp": {10**400}}}'):
        assert read_key(jwt(claims).encode(), "", NOW) == Key(jwt(claims))


@pytest.mark.parametrize("written", ["2027-01-15T09:00:00Z", "2027-01-15T11:00:00.000000+02:00", "2027-01-15T09:00:00"])
def test_awss_format_gives_three_parts_and_their_end(written):
    output = b"\xef\xbb\xbf" + aws(SessionToken=TOKEN, Expiration=written).replace(b"\n", b"\r\n")
    assert read_key(output, "aws_sigv4", NOW) == Key("ASIAEXAMPLE", "wJalr/Secret+Key", TOKEN, NOW + 3600)


def test_a_lasting_aws_key_has_two_parts():
    for output in (aws(), aws(SessionToken=None, Expiration=None)):
        assert read_key(output, "aws_sigv4", NOW) == Key("ASIAEXAMPLE", "wJalr/Secret+Key")


def test_a_complaint_keeps_its_words_and_loses_what_may_be_secret():
    said = (
        b"\x1b[1;31mERROR:\x1b[0m Reauthentication failed.\r\n+ T=ghs_16C7e42F292c\n+ echo hunter-two old-key\x07\xff\n"
    )
    assert (
        complaint(said, b"hunter-two\n", ["old-key"])
        == "ERROR: Reauthentication failed. + *** + echo *** ***\\x07\ufffd"
    )
    assert len(complaint(b"word " * 10_000, b"", [])) < 400
