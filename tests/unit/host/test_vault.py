import pytest

from airlock.host.state.vault import Vault
from airlock.library.compiler import Site, secrets_wanted
from airlock.library.policy import LOGIN, Credential, Revision
from airlock.library.profile import Sandbox
from airlock.protocol.control import Secret
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import Canaries
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import GuardPolicy
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.unit.policy.helpers import INTERCEPT, revision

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


AWS = {"AWS_ACCESS_KEY_ID": "AKIA-ONE", "AWS_SECRET_ACCESS_KEY": "secret-one"}
SESSION = {"AWS_SESSION_TOKEN": "session-one"}


def guard(**credential):
    return {"l7": INTERCEPT, "credentials": [{"name": "cloud", "hosts": ["a.example"], **credential}]}


def bound(policy, vault=None, **given):
    """As a play fills it."""
    wanted = secrets_wanted(Sandbox("box"), policy, Site())
    vault = (vault or Vault()).refilled(given, wanted, Canaries(), policy.policy.credentials)
    vault.require(policy.secret_names)
    return vault


def aws_key(vault, policy):
    secret = vault.for_guard(policy, HostNetwork(), "").secrets["cloud"]
    return secret.value, secret.signing_key, secret.session_token


def test_an_aws_key_has_three_parts_for_guard_and_one_placeholder_for_the_guest():
    policy = revision(guard(type="aws_sigv4"), ["a.example"])
    vault = bound(policy, **AWS, **SESSION)
    assert aws_key(vault, policy) == ("AKIA-ONE", "secret-one", "session-one")
    assert aws_key(bound(policy, **AWS), policy) == ("AKIA-ONE", "secret-one", "")
    placeholder = vault.for_guard(policy, HostNetwork(), "").secrets["cloud"].placeholder
    assert vault.for_guest(policy) == dict.fromkeys(AWS, placeholder)
    assert vault.without(["AWS_SECRET_ACCESS_KEY"]).for_guard(policy, HostNetwork(), "").secrets == {}


def test_no_part_of_an_old_aws_key_stays_with_a_new_one():
    policy = revision(guard(type="aws_sigv4"), ["a.example"])
    old = bound(policy, **AWS, **SESSION)
    assert bound(policy, old) == bound(policy, old, **AWS) == old
    new = bound(policy, old, AWS_ACCESS_KEY_ID="AKIA-TWO", AWS_SECRET_ACCESS_KEY="secret-two")
    assert aws_key(new, policy) == ("AKIA-TWO", "secret-two", "")
    assert aws_key(bound(policy, old, AWS_SECRET_ACCESS_KEY="secret-two"), policy) == ("AKIA-ONE", "secret-two", "")
    with pytest.raises(Failure, match="no value for AWS_SECRET_ACCESS_KEY"):
        bound(policy, old, AWS_ACCESS_KEY_ID="AKIA-TWO")


def test_the_session_token_of_the_shared_key_does_not_join_a_sandboxs_own():
    entry = {"image": "debian", "guard": guard(type="aws_sigv4"), "overrides": {"network": {"allow": ["a.example"]}}}
    own = {"AWS_ACCESS_KEY_ID": "AKIA-TWO", "AWS_SECRET_ACCESS_KEY": "secret-two"}
    sandboxes = [entry | {"name": "own", "secrets": own}, entry | {"name": "shared"}]
    assert check({"sandboxes": sandboxes, "secrets": AWS | SESSION}, []).secrets == {
        "own": own,
        "shared": AWS | SESSION,
    }


@pytest.mark.parametrize("kind", [{"from_env": "KEY"}, {"type": "aws_sigv4"}])
def test_a_command_takes_no_given_secret_and_has_its_placeholder_from_the_start(kind):
    policy = revision(guard(from_command=["print-key"], **kind), ["a.example"])
    vault = bound(policy, KEY="given", **AWS, **SESSION)
    (placeholder,) = set(vault.for_guest(policy).values())
    assert not vault.values and vault.for_guard(policy, HostNetwork(), "").secrets == {}
    renewed = {"cloud": Secret("", "printed")}
    assert vault.for_guard(policy, HostNetwork(), "", renewed).secrets == {"cloud": Secret(placeholder, "printed")}
    assert bound(policy, vault) == vault


def test_a_login_has_no_variable_and_no_secret():
    policy = Revision(GuardPolicy(credentials=(Credential("model", "", ("a.example",), type=LOGIN),)))
    vault = bound(policy)
    assert (policy.secret_names, vault.for_guest(policy)) == ((), {})
    assert vault.for_guard(policy, HostNetwork(), "").secrets == {}
