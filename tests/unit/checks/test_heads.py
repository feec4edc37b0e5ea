"""Ways round a rule that a request's head might try."""

import pytest

from airlock.guard.config import Config
from airlock.guard.refusal import Refusal
from airlock.protocol.control import Configure, Secret
from tests.unit.guard.helpers import begin
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

GUARD = {
    "l7": INTERCEPT
    | {
        "http": [{"host": "api.test", "paths": ["/docs"]}],
        "git": [{"host": "forge.test", "repository": "team/app", "push": ["refs/heads/agent/*"]}],
    },
    "credentials": [{"name": "main", "from_env": "KEY", "hosts": ["forge.test"], "header": "X-Forge-Key"}],
}
ALLOW = ["api.test:443", "forge.test:443", "8.8.8.8:80"]
REVISION = revision(GUARD, ALLOW, boundary={"blocked_hosts": ["*.paste.test"]})
CONFIG = Config(Configure(REVISION, NO_HOST, secrets={"main": Secret("placeholder", "real-value")}))


def outcome(host, target="/docs", headers=(), authority="", websocket=False):
    try:
        return begin(CONFIG, host, "GET", target, headers, authority=authority, websocket=websocket).decision.reason
    except Refusal as refusal:
        return refusal.reason


@pytest.mark.parametrize("dots", [b"\xc0\xae\xc0\xae", "\uff0e\uff0e".encode()], ids=["overlong", "fullwidth"])
def test_bytes_that_are_not_percent_encoded_cannot_climb_out_of_a_path_rule(dots):
    assert outcome("api.test", f"/docs/{dots.decode('latin-1')}/admin") == "ambiguous_path"
    assert outcome("api.test", "/docs/café".encode().decode("latin-1")) == "allowed"


@pytest.mark.parametrize("name", ["caf%C3%A9", "caf%E9", "caf\xe9", "50%25ab"])
def test_a_name_in_any_character_set_or_with_a_percent_sign_passes_below_a_path_rule(name):
    assert outcome("api.test", f"/docs/{name}") == "allowed"
    assert outcome("api.test", f"/docs/{name}/%2e%2e/%2e%2e/admin") == "ambiguous_path"


def test_a_credentials_own_header_hides_no_strangers_key_behind_underscores():
    assert outcome("forge.test", headers=[(b"x-forge-key", b"placeholder")]) == "allowed"
    assert outcome("forge.test", headers=[(b"x_forge_key", b"stranger")]) == "foreign_key"
    with pytest.raises(Refusal):
        CONFIG.keyring.check_trailers([(b"x_api_key", b"stranger")], REVISION.policy.credentials)


def test_a_websocket_cannot_write_where_push_rules_leave_no_other_way_to():
    assert outcome("forge.test", "/cable") == outcome("api.test", websocket=True) == "allowed"
    assert outcome("forge.test", "/cable", websocket=True) == "upgrade_refused"


def test_an_address_cannot_be_asked_for_a_name_that_the_boundary_blocks():
    assert outcome("8.8.8.8", authority="other.test") == "allowed"
    assert outcome("8.8.8.8", authority="my.paste.test") == "blocked_host"


def test_a_head_that_has_passed_lets_none_through_that_differs_in_any_part():
    key = [(b"x-forge-key", b"placeholder")]
    for _ in range(2):
        assert outcome("api.test", authority="api.test") == "allowed"
        assert outcome("api.test", "/admin", authority="api.test") == "path_not_allowed"
        assert outcome("api.test", authority="forge.test") == "name_mismatch"
        assert outcome("forge.test", authority="api.test") == "name_mismatch"
        assert outcome("forge.test", headers=key, authority="forge.test") == "allowed"
        assert outcome("api.test", headers=key, authority="api.test") == "placeholder_misplaced"
        assert outcome("forge.test", "/docs?key=stranger", key, "forge.test") == "foreign_key"
        assert outcome("forge.test", headers=key, authority="forge.test", websocket=True) == "upgrade_refused"
