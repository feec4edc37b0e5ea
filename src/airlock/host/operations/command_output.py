"""Reading what a credential's command printed. No message quotes its standard output, which is the secret. No I/O."""

import base64
import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from airlock.host.state.renewals import Key
from airlock.library.backend import Failure
from airlock.library.policy import SIGV4
from airlock.text import printable

# No shorter, since jq's `null` or a tool's `None` would replace a good key, and be hidden in every response.
_TOKEN = re.compile(r"(?![{\[\"'])[!-~]{8,}")
_JWT = re.compile(r"eyJ[\w-]*\.(?P<claims>[\w-]+)\.[\w-]*")
_LIKE_A_KEY = re.compile(r"(?=\S*[0-9])\S{12,}|\S{32,}|\S*[A-Za-z]{20}\S*")
_ALONE = "have it print the token alone"
_AWS = "have it print what `aws configure export-credentials` does"
_MOST_SHOWN = 300


def read_key(output: bytes, kind: str, now: float) -> Key:
    """Raises a Failure whose text follows the command's name."""
    text = output.decode("utf-8-sig", "replace").strip()
    if not text:
        raise Failure(f"printed nothing; {_AWS if kind == SIGV4 else _ALONE}, on standard output")
    key = _aws_key(text) if kind == SIGV4 else _token(text)
    if not key.is_usable(now):
        raise Failure("printed a key that has expired; log in again, or check this host's clock")
    return key


def _token(text: str) -> Key:
    if (lines := len(text.splitlines())) > 1:
        raise Failure(f"printed {lines} lines; {_ALONE}, and all else on standard error")
    if not _TOKEN.fullmatch(text):
        raise Failure(f"printed no token; {_ALONE}: at least 8 characters of ASCII, with no space, quotes or JSON")
    return Key(text, expires=_jwt_expiry(text))


def _jwt_expiry(token: str) -> float | None:
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        if jwt := _JWT.fullmatch(token):
            expires = json.loads(base64.urlsafe_b64decode(jwt["claims"] + "=="))["exp"]
            return float(expires) if math.isfinite(expires) else None
    return None


def _aws_key(text: str) -> Key:
    """AWS calls this format that of a `credential_process`."""
    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(text)
    if not isinstance(data, dict) or data.get("Version") != 1:
        raise Failure(f"printed no JSON object with Version 1; {_AWS}")
    names = ["AccessKeyId", "SecretAccessKey", *(["SessionToken"] if data.get("SessionToken") else [])]
    for name in names:
        if not (isinstance(data.get(name), str) and _TOKEN.fullmatch(data[name])):
            raise Failure(f"printed no usable {name}; {_AWS}")
    expires = _aws_expiry(data["Expiration"]) if data.get("Expiration") else None
    return Key(data["AccessKeyId"], data["SecretAccessKey"], data.get("SessionToken") or "", expires)


def _aws_expiry(written: object) -> float:
    try:
        moment = datetime.fromisoformat(str(written))
    except ValueError:
        raise Failure(f"printed an Expiration that is no ISO 8601 time; {_AWS}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def complaint(stderr: bytes, stdout: bytes, known: Iterable[str]) -> str:
    """The end of standard error as one line, less each word that is a secret or looks like one, as `set -x` shows."""
    text = stderr.decode(errors="replace")
    printed = re.findall(r"[^\s\"',]{4,}", stdout.decode("utf-8-sig", "replace"))
    for secret in sorted({*known, *printed}, key=len, reverse=True):
        text = text.replace(secret, "***")
    words = re.sub(r"\x1b\[[0-9;]*m", "", text).split()
    line = printable(" ".join("***" if _LIKE_A_KEY.fullmatch(word) else word for word in words))
    return line if len(line) <= _MOST_SHOWN else f"...{line[-_MOST_SHOWN:]}"
