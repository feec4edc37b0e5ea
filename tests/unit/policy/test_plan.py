from dataclasses import replace
from itertools import product

from hypothesis import given, settings

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.changes import plan
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import build_revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.mounts import Mount
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import ProfileSpec
from tests.unit.policy import strategies
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, inputs

REGISTRIES = {"npm": "https://npm.example"}


def state(guard=None, allow=(), network=None, boundary=None, mounts=(), **agent):
    given = inputs(guard, allow, network, boundary, REGISTRIES)
    sandbox = Sandbox("box", image="debian", profile=ProfileSpec(given[1], mounts=mounts), guard=given[0], **agent)
    return sandbox, build_revision(*given, **agent)


def between(old, new):
    return plan(old, new, NO_HOST, inputs(registries=REGISTRIES)[3])


def change(old, new):
    """Going back must lose what going forth gains."""
    forth, back = between(old, new), between(new, old)
    assert (len(forth.gained), len(forth.lost)) == (len(back.lost), len(back.gained))
    return [[f"{each.topic}: {each.text}" for each in group] for group in (forth.gained, forth.lost)]


def http(*rules):
    return state({"l7": INTERCEPT | {"http": [{"host": "a.example"} | rule for rule in rules]}}, ["a.example:443"])


def test_a_new_sandbox_gains_all_it_has_and_a_removed_one_loses_it():
    mounts = (Mount("~/src/{{.Name}}", "/workspace", writable=True),)
    new = state(allow=["a.example:443"], network={"ports": ["8080:80"]}, mounts=mounts, agent="claude")
    everything = [
        "destination: a.example:443",
        "requests: api.anthropic.com:443, POST under /v1/messages",
        "credential: api.anthropic.com:443 gets $ANTHROPIC_API_KEY (model)",
        "interception: api.anthropic.com:443 is decrypted and read by Guard as the model",
        "mount: read ~/src/box at /workspace",
        "mount: write ~/src/box at /workspace",
        "published port: host 8080/tcp reaches the guest's port 80",
        "model: the guest calls it",
        "model: the agent reads its settings with GET api.anthropic.com/api/claude_code/policy_limits",
        "model: the agent reads its settings with GET api.anthropic.com/api/claude_code/settings",
    ]
    assert change(None, new) == [everything, []]
    assert between(None, new).lines()[0] == "+ gains destination: a.example:443  (network.allow[0])"
    same = between(new, new)
    assert same.gained == same.lost == same.changed == ()
    assert between(None, None).lines() == []


def test_a_rule_that_a_wider_one_already_covers_gains_nothing():
    assert change(state(allow=["*.a.example"]), state(allow=["*.a.example", "x.a.example:443"])) == [[], []]


def test_widening_shows_only_what_is_new():
    old = state(allow=["x.a.example:443", "b.example:443"])
    assert change(old, state(allow=["*.a.example:443", "b.example"])) == [
        [
            "destination: *.a.example:443 (except x.a.example:443)",
            "destination: b.example on any port (except b.example:443)",
        ],
        [],
    ]


def test_methods_and_paths_are_compared_by_what_they_allow():
    old = http({"methods": ["GET"], "paths": ["/repos/*/readme", "/user"]})
    new = http({"methods": ["GET"], "paths": ["/repos"]}, {"methods": ["POST"], "paths": ["/search"]})
    assert change(old, new) == [
        [
            "requests: a.example:443, GET under /repos but /repos/*/readme",
            "requests: a.example:443, POST under /search",
        ],
        ["requests: a.example:443, GET under /user"],
    ]


def test_removing_a_restriction_is_a_gain():
    assert change(http({"methods": ["GET"]}), http())[0] == ["requests: a.example:443, any method but GET on any path"]
    canary = state({"canaries": {"hostnames": ["trap.example"]}}, boundary={"blocked_cidrs": ["9.9.9.9"]})
    assert len(change(canary, state())[0]) == 2


def test_limits_go_up_and_down():
    old, new = state({"limits": {"bytes_out": "1MiB"}}), state({"limits": {"requests_per_minute": 60}})
    assert change(old, new) == [["limit: bytes_out 1MiB -> unlimited"], ["limit: requests_per_minute 6000 -> 60"]]


def test_mounts_show_writing_apart_from_reading():
    mount = Mount("/srv/app", "/app", writable=True)
    readable, writable, bare = (
        state(mounts=(each,)) for each in (replace(mount, writable=False), mount, replace(mount, read_only_paths=()))
    )
    assert change(readable, writable) == [["mount: write /srv/app at /app"], []]
    assert change(writable, bare)[0] == ["mount: write .git in /srv/app"]
    hooks_only = state(mounts=(replace(mount, read_only_paths=(".git/hooks",)),))
    assert change(hooks_only, writable) == [[], ["mount: write .git in /srv/app"]]


def test_every_writable_mount_is_said_to_reach_the_host_and_a_copy_is_not():
    live = state(mounts=(Mount("~/app", "/workspace", writable=True), Mount("/data")))
    copied = (replace(state(mounts=(Mount("/data"),))[0], workspace=Mount("~/app", "/workspace")), live[1])
    assert between(live, live).notes == (
        "~/app at /workspace is live: what the guest writes there can run on the host",
    )
    assert between(live, copied).notes == ()
    assert change(live, copied) == [
        ["workspace: a private copy of ~/app at /workspace"],
        ["mount: read ~/app at /workspace", "mount: write ~/app at /workspace"],
    ]


def test_tools_mutations_and_refs_are_shown():
    def rules(denied, mutations, *push):
        mcp = {"allowed_methods": ["*"], "allowed_tools": ["*"], "denied_tools": denied}
        graphql = {"operations": ["Sync"], "allow_mutations": mutations}
        git = [{"host": "a.example", "repository": "app", "push": list(push)}]
        return state({"l7": INTERCEPT | {"mcp": mcp, "graphql": graphql, "git": git}}, ["a.example:443"])

    assert change(rules(["deploy"], False, "refs/heads/a/*"), rules(["drop"], True, "refs/heads/*")) == [
        ["MCP tool: deploy", "GraphQL mutation: Sync", "git: push refs/heads/* to a.example/app"],
        ["MCP tool: drop"],
    ]


def test_allowing_the_lan_is_a_gain():
    assert "denyLAN: false" in change(state(), state(network={"denyLAN": False}))[0][0]


def test_notes_name_each_wildcard_the_login_and_the_registries():
    notes = between(None, state(allow=["*.a.example", "*.b.example:443"], agent="gemini", agent_auth="login")).notes
    assert notes == (
        "*.a.example lets labels of the guest's choosing reach the name servers of a.example",
        "*.b.example lets labels of the guest's choosing reach the name servers of b.example",
        "gemini logs in through a tunnel, so the guest will hold its own token",
        "the model API at generativelanguage.googleapis.com is tunnelled: it is not inspected,"
        " so it could be asked to reach other hosts, with anybody's key",
        "the preset npm stands for https://npm.example",
    )


@settings(max_examples=20)
@given(strategies.guards(), strategies.guards())
def test_a_gain_is_shown_exactly_when_some_request_is_newly_allowed(old_guard, new_guard):
    old, new = state(old_guard), state(new_guard)
    before, after = Decider(old[1], NO_HOST), Decider(new[1], NO_HOST)
    places = product([host.replace("*", "x") for host in (*strategies.HOSTS, "model.example")], (*strategies.PORTS, 1))
    targets = ["/", "/repos/ax/readme", *(path.replace("*", "x") for path in strategies.PATHS)]
    requests = [
        (host, port, "http" if port == 80 else "https", method, target)
        for host, port in places
        if after.connect(host, port).allowed
        for method, target in product((*strategies.METHODS, "PUT"), targets)
    ]
    gains = any(after.request(*each).allowed and not before.request(*each).allowed for each in requests)
    assert gains == any(access.topic in ("destination", "requests") for access in between(old, new).gained)
