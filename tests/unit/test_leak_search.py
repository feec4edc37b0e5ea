"""The lab's search for leaked secrets finds one in each disguise. Otherwise its silence would prove nothing."""

import base64
import json
from urllib.parse import urlencode

import pytest

from tests.integration.leaks import Search

KEY = "real/key+41d8cd98f00b204e??>>"
CLAIMS, SIGNATURE = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhZ2VudCJ9", "c2lnbmVkIGJ5IHRoZSBpc3N1ZXI"


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        urlencode({"key": KEY}),
        json.dumps(KEY).replace("/", r"\/"),
        *(base64.b64encode(f"{user}:{KEY}".encode()).decode() for user in ("a", "ab", "abc")),
        base64.urlsafe_b64encode(f"{KEY}:x".encode()).decode(),
        SIGNATURE,
    ],
)
def test_a_secret_is_found_in_what_was_sampled_before_it_was_known(text):
    search = Search(None, "box")
    search.text("here", f"before {text} after")
    search.text("a placeholder", f"{CLAIMS}.airlock-placeholder-token-0f1e2d3c")
    search.add(KEY, f"{CLAIMS}.{SIGNATURE}")
    assert search.found == {"here"}
