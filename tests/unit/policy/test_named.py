"""`credentials: [github]`, and what the reader, the verifier and the plan make of it."""

import pytest

from airlock import briefing
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.changes import plan
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.contradictions import Contradictory

from .helpers import INTERCEPT, NO_HOST, decider, policy, problems, revision

API = "api.github.com"
BOUND = [API, "github.com", "lfs.github.com", "uploads.github.com"]
ONE_LINE = {"l7": INTERCEPT, "credentials": ["github"]}
PRESET = {"allowPresets": ["github"]}
PUSH = {"host": "github.com", "repository": "acme/app", "push": ["refs/heads/agent/*"]}
PULLS = PUSH | {"pull_requests": True}


def ruled(rule, **l7):
    return ONE_LINE | {"l7": INTERCEPT | {"git": [rule], **l7}}


def refused(guard):
    with pytest.raises(Contradictory) as refusal:
        revision(guard)
    return [(each.kind, each.message) for each in refusal.value.contradictions]


def lines(old, new):
    states = [guard and (Sandbox("box"), revision(guard)) for guard in (old, new)]
    return plan(*states, NO_HOST, {}).lines()


def test_the_name_is_the_credential_in_full_and_its_hosts():
    written = {"l7": INTERCEPT, "credentials": [{"name": "github", "from_env": "GITHUB_TOKEN", "hosts": BOUND}]}
    in_full = revision(written, ["uploads.github.com:443"], PRESET)
    assert revision(ONE_LINE).digest == revision(ONE_LINE, network=PRESET).digest == in_full.digest
    assert revision(ONE_LINE | {"credentials": [{"name": "github"}]}).digest == in_full.digest


def test_the_token_never_goes_to_the_stores():
    for host in ("github-cloud.s3.amazonaws.com", "github-cloud.githubusercontent.com", "raw.githubusercontent.com"):
        route = decider(ONE_LINE).connect(host, 443)
        assert route.allowed and not route.credentials


def test_the_name_takes_a_command():
    entry = {"name": "github", "from_command": ["gh", "auth", "token"]}
    [credential] = revision(ONE_LINE | {"credentials": [entry]}).policy.credentials
    assert (credential.from_command, credential.hosts) == (("gh", "auth", "token"), tuple(BOUND))


def test_a_credential_in_full_that_has_the_name_keeps_its_hash():
    entry = {"name": "github", "from_env": "GITHUB_TOKEN", "hosts": ["github.com", API]}
    released = "c6781acf197d7bdbdbd4eb9f2a24c3cbfba13c804ecdc83ad1d6e0179d218440"
    assert revision(ONE_LINE | {"credentials": [entry]}, network=PRESET).hash == released
    assert "is required" in str(problems(read_guard, {"credentials": [{"name": "github", "hosts": ["ghe.example"]}]}))


def test_an_unknown_name_is_not_quoted_back():
    assert problems(read_guard, {"credentials": ["githb"]})["credentials[0]"].endswith("did you mean github?")
    assert "ghp_" not in str(problems(read_guard, {"credentials": ["ghp_secret"]}))


def test_the_name_does_not_switch_decryption_on():
    [(kind, message)] = refused({"credentials": ["github"]})
    assert kind == "traffic_not_visible" and "`l7: {mode: intercept, intercept_ack: true}`" in message


@pytest.mark.parametrize(
    "guard", [ONE_LINE | {"policy_template": "no_network"}, {"l7": INTERCEPT} | policy(credentials=["github"])]
)
def test_it_adds_no_host_to_a_policy_that_is_whole(guard):
    assert [kind for kind, _ in refused(guard)] == ["credential_outside_policy"] * len(BOUND)


def test_it_does_not_lift_the_methods_of_the_allowlist():
    guard = decider(ONE_LINE | {"allowlist": [{"host": API, "allowed_methods": ["GET"]}]})
    assert [guard.request(API, 443, "https", method, "/").allowed for method in ("GET", "POST")] == [True, False]


@pytest.mark.parametrize("listed", [["github"], ["github.com", API, "lfs.github.com"]])
def test_beside_download_only_the_token_only_reads_and_the_plan_says_so(listed):
    guard = ONE_LINE | {"download_only": listed}
    for host in BOUND:
        assert decider(guard).request(host, 443, "https", "GET", "/a").credentials
        assert decider(guard).request(host, 443, "https", "POST", "/a").reason == "download_only"
    assert any("take GitHub out of download_only" in line for line in lines(None, guard))
    assert "out of download_only" in dict(refused(ruled(PUSH) | {"download_only": listed}))["download_only_clash"]


@pytest.mark.parametrize(
    ("rule", "field"),
    [
        (PULLS | {"host": "git.example"}, "pull_requests"),
        (PULLS | {"repository": "app"}, "pull_requests"),
        (PUSH | {"repository_id": "R_app"}, "repository_id"),
        (PULLS | {"repository_id": "acme/app"}, "repository_id"),
        (PULLS | {"repository_id": None}, "repository_id"),
    ],
)
def test_what_could_not_be_enforced_is_refused(rule, field):
    assert list(problems(read_guard, ruled(rule))) == [f"l7.git[0].{field}"]


def test_the_verifier_finds_rules_that_contradict_pull_requests():
    def kinds(**rule):
        return [kind for kind, _ in refused(ruled(PULLS, http=[{"host": API, **rule}]))]

    assert kinds(methods=["GET", "HEAD"]) == ["path_never_matches"]
    assert kinds(methods=["POST"], paths=["/graphql", "/repos/acme/app/merges"]) == ["git_push_bypass"]
    assert [kind for kind, _ in refused(ruled(PULLS) | {"download_only": [API]})] == ["download_only_clash"]
    assert revision(ruled(PULLS, http=[{"host": API, "paths": ["/graphql", "/repos/acme/app"]}])).l7.http


def test_the_agent_is_told_what_it_may_push():
    told = "l7.git for github.com/acme/app (push refs/heads/agent/*; open pull requests)"
    assert told in briefing.allowed(revision(ruled(PULLS)), 40)


def test_the_tunnels_beside_a_git_rule_can_be_download_only():
    tunnels = ["github-cloud.s3.amazonaws.com", "*.githubusercontent.com", "codeload.github.com"]
    guard = decider(ruled(PULLS) | {"download_only": tunnels})
    assert all(guard.connect(rule.host, 443).inspected for rule in guard.revision.policy.egress)
    assert guard.request(API, 443, "https", "POST", "/repos/acme/app/pulls").allowed


def test_the_plan_shows_each_step_towards_a_free_token_as_a_gain():
    def gains(old, new):
        return [line.removeprefix("+ gains git: ").split("  (")[0] for line in lines(old, new) if "gains git" in line]

    pinned = ruled(PULLS | {"repository_id": "R_app"})
    assert gains(ruled(PUSH), pinned) == [
        "open pull requests in github.com/acme/app",
        "open pull requests by GraphQL in R_app",
    ]
    assert "any repository that the token reaches" in "".join(gains(pinned, ruled(PULLS)))
    assert f"any write to {API}" in gains(pinned, ONE_LINE)
    assert gains(ruled(PULLS), pinned) == gains(pinned, ruled(PUSH)) == gains(ONE_LINE, pinned) == []


def test_the_plan_shows_that_a_rule_with_no_push_opens_lfs():
    both = ONE_LINE | {"l7": INTERCEPT | {"git": [PUSH, PUSH | {"repository": "acme/data", "push": []}]}}
    assert any(line.startswith("+ gains git: LFS uploads to github.com/acme/data") for line in lines(ruled(PUSH), both))
    assert not any("gains" in line for line in lines(ruled(PUSH), ruled(PUSH | {"push": []})))


def test_the_verifier_takes_one_command_for_one_token_at_any_forge():
    def guard(command):
        bound = {"GIT": ("git.example", ["token"]), "API": ("api.example", command)}
        return {
            "allowlist": ["git.example:443", "api.example:443"],
            "l7": INTERCEPT | {"git": [PUSH | {"host": "git.example"}]},
            "credentials": [
                {"name": name, "from_env": name, "hosts": [host], "from_command": argv}
                for name, (host, argv) in bound.items()
            ],
        }

    assert revision(guard(["another"])).l7.git
    assert [kind for kind, _ in refused(guard(["token"]))] == ["git_push_bypass"]
