import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import nftables
from tests.unit.policy import strategies
from tests.unit.policy.helpers import revision

networks = st.sampled_from([{}, {"ports": ["8080:80", "5353:53/udp"]}, {"dns": {"disabled": True}}])
boundaries = st.sampled_from([{}, {"link_cidr": "10.255.0.0/24", "names_cidr": "100.96.0.0/12"}])


def check(ruleset):
    return subprocess.run(["nft", "--check", "--file", "-"], input=ruleset, text=True, capture_output=True, check=False)


@settings(max_examples=40)
@given(strategies.guards(), networks, boundaries)
def test_nft_accepts_the_ruleset_of_any_policy(guard, network, boundary):
    done = check(nftables(revision(guard, network=network, boundary=boundary)))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_same_check_refuses_a_damaged_ruleset():
    assert check(nftables(revision()).replace("goto refuse", "goto nowhere")).returncode
