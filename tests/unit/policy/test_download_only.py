"""`guard.download_only` from the inventory to the Decider: reading, presets, the verifier, the plan and narrowing."""

from dataclasses import replace

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import unresolved
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import amend
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.contradictions import Contradictory
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import parse_allow_entry
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, decider, inputs, problems, revision
from tests.unit.policy.test_narrowing import left
from tests.unit.policy.test_plan import change, state

FORGE, ADDRESS = "git.example", "93.184.216.34"
ALLOW = [f"{FORGE}:443"]


def only(*entries):
    return {"l7": INTERCEPT, "download_only": list(entries)}


def put(judge, host, port=443, scheme="https"):
    return judge.request(host, port, scheme, "PUT", "/pkg").reason


def granted(entry, **options):
    grant = Grant("g1", (parse_allow_entry(entry),), "root")
    return Decider(amend(revision(only(FORGE), ALLOW, **options), NO_HOST, grants=[grant], opened=None), NO_HOST)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("githib", "did you mean github"),
        ("a.example:443", "host alone"),
        ("https://a.example", "host alone"),
        ("*.com", "too wide"),
    ],
)
def test_an_entry_that_would_restrict_nothing_is_a_mistake(entry, said):
    assert said in problems(read_guard, only(entry))["download_only[0]"]


def test_a_preset_stands_for_its_hosts_and_a_shared_mirror_is_download_only_as_a_whole():
    registries = {"npm": "https://mirror.example:8443/npm", "pypi": ["http://mirror.example/pypi", "https://b.example"]}
    judge = decider(only("npm", "github"), network={"allowPresets": ["npm", "pypi", "github"]}, registries=registries)
    assert put(judge, "mirror.example", 8443) == put(judge, "mirror.example", 80, "http") == "download_only"
    assert put(judge, "api.github.com") == "download_only"
    assert put(judge, "b.example") == "allowed"


def test_a_registry_is_discovered_even_if_only_a_grant_could_allow_it():
    assert unresolved(Sandbox("box", guard=inputs(only("npm", "github"))[0]), {}) == ["npm"]
    with pytest.raises(Contradictory, match=r"sandbox_registries\.npm"):
        revision(only("npm"))


def test_it_needs_interception_and_opens_nothing():
    with pytest.raises(Contradictory, match=r"download_only for git\.example needs to see.*l7\.mode: intercept"):
        revision({"download_only": [FORGE]}, ALLOW)
    assert decider(only(FORGE)).connect(FORGE, 443).reason == "host_not_allowed"


@pytest.mark.parametrize("entry", [f"{FORGE}:22", f"ssh.{FORGE}:443", f"*.{FORGE}:443", f"{ADDRESS}:443", ADDRESS])
def test_no_grant_leads_round_it(entry):
    with pytest.raises(Contradictory, match=r"download.only"):
        granted(entry)


@pytest.mark.parametrize("entry", [f"{ADDRESS}:5432", "10.0.0.5:443", "other.example:22"])
def test_a_grant_that_cannot_be_the_same_service_stands(entry):
    host, port = entry.split(":")
    assert granted(entry).connect(host, int(port)).reason == "granted"


def test_a_private_address_counts_where_the_name_may_lead_there():
    with pytest.raises(Contradictory, match="download_only_bypass"):
        granted("10.0.0.5:443", boundary={"private_hosts": {FORGE: ["10.0.0.0/24"]}})


def test_it_holds_on_a_granted_port_and_in_an_open_window():
    opened = Decider(replace(revision(only(FORGE), ALLOW), opened=1.0), NO_HOST)
    for judge in (granted(f"{FORGE}:8443"), opened):
        assert judge.connect(FORGE, 8443).inspected and put(judge, FORGE, 8443) == "download_only"
        assert judge.request(FORGE, 8443, "https", "GET", "/pkg").allowed


def test_no_name_leads_to_a_download_only_address():
    judge = decider(only(ADDRESS), [f"{ADDRESS}:443", "alias.example:443"])
    assert judge.dial("alias.example", 443, ADDRESS).reason == "download_only"
    assert judge.dial("alias.example", 443, "93.184.216.35").allowed and judge.dial(ADDRESS, 443, ADDRESS).allowed


def test_the_plan_calls_its_removal_a_gain():
    gained, lost = change(state(only(FORGE), ALLOW), state({"l7": INTERCEPT}, ALLOW))
    assert gained == [
        f"publishing: {FORGE}:443 is not download-only: it takes uploads, pushes and anybody's credential"
    ]
    assert lost == [f"interception: {FORGE}:443 is decrypted and read by Guard"]
    assert change(state(), state(only(FORGE), ALLOW))[0][0] == f"destination: {FORGE}:443, to download only"


@pytest.mark.parametrize(("old", "new"), [(only(FORGE), {}), ({}, only(FORGE)), ({}, {"download_only": [FORGE]})])
def test_a_refused_change_leaves_no_upload_that_either_side_forbids(old, new):
    judge = Decider(left(revision(old, [*ALLOW, "b.example:443"]), new, [*ALLOW, "b.example:443"]), NO_HOST)
    assert not put(judge, FORGE).allows and put(judge, "b.example").allows


def test_it_changes_the_revision_and_not_the_policys_hash():
    plain, held = revision({"l7": INTERCEPT}, ALLOW), revision(only(FORGE), ALLOW)
    assert plain.hash == held.hash and plain.digest != held.digest
