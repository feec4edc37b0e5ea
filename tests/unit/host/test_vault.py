import pytest

from airlock.host.state.vault import Vault
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import Canaries
from tests.unit.policy.helpers import revision

MODEL = {
    "policy_template": "model_only",
    "model_endpoint": {"host": "api.model.example", "credential": "model"},
    "credentials": [{"name": "model", "from_env": "KEY"}],
}


def filled(vault=None, wanted=("KEY",), **given):
    return (vault or Vault()).refilled(given, wanted, Canaries())


def test_a_new_value_keeps_its_placeholder_and_a_missing_one_keeps_its_value():
    first = filled(KEY="one")
    rotated = filled(first, KEY="two")
    assert (rotated.values, rotated.placeholders) == ({"KEY": "two"}, first.placeholders)
    assert filled(rotated) == filled(rotated, KEY="") == rotated


def test_a_secret_that_nothing_wants_is_not_kept():
    assert filled(filled(KEY="one", OTHER="x"), wanted=()).values == {}


def test_a_secret_with_no_value_is_refused_with_where_to_give_it():
    with pytest.raises(Failure, match=r"no value for KEY.*guard_secrets"):
        filled().require(["KEY"])


def test_guard_gets_only_what_the_policy_binds_and_the_guest_no_value():
    vault, policy = filled(wanted=("KEY", "WATCHER_KEY"), KEY="real", WATCHER_KEY="watchers"), revision(MODEL)
    assert [secret.value for secret in vault.for_guard(policy, HostNetwork(), "").secrets.values()] == ["real"]
    assert vault.for_guest(policy) == {"KEY": vault.placeholders["KEY"]}
    assert "real" not in repr(vault)
