"""Real skopeo and git-lfs, at hosts that trade the key for tokens of their own. The guest gets none of them."""

import secrets

import pytest

from tests.integration.leaks import Search

KEY = "lab-forge-key-5e1c9a7b"
# Each registry, and the host of the realm that it names.
REALMS = {"harbor.lab.test": "harbor.lab.test", "hub.lab.test": "hub-auth.lab.test"}
HOSTS = [*REALMS, "hub-auth.lab.test", "gitlab.lab.test"]
SANDBOX = {
    "name": "issued",
    "overrides": {
        "packages": ["git", "git-lfs", "jq", "skopeo"],
        "network": {"allowPresets": ["apt"], "allow": [f"{host}:443" for host in HOSTS]},
    },
    "guard": {
        "l7": {"mode": "intercept", "intercept_ack": True},
        "credentials": [{"name": "forge", "from_env": "FORGE_TOKEN", "hosts": HOSTS}],
    },
}
SITE = {"guard_secrets": {"FORGE_TOKEN": KEY}, "sandbox_registries": {"apt": "https://apt.lab.test/debian"}}
LOG_IN = "printenv FORGE_TOKEN | skopeo login --username agent --password-stdin"
PUSH_AND_PULL = """
head --bytes=3M /dev/urandom > data && tar -cf layer.tar data
skopeo --debug copy --digestfile pushed tarball:layer.tar docker://{image}
skopeo --debug copy docker://{image} dir:pulled
test "$(skopeo manifest-digest pulled/manifest.json)" = "$(cat pushed)"
tar -xOf "$(ls -S pulled/* | head -1)" | cmp - data
"""
LFS = """
export GIT_TRACE=1 GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1 GIT_TRACE_REDACT=0
git lfs install
git clone "https://agent:$FORGE_TOKEN@gitlab.lab.test/{repository}.git" first && cd first
git lfs track '*.bin'
for name in a b c; do head --bytes=1M /dev/urandom > $name.bin; done
git add . && git -c user.name=a -c user.email=a@lab.test commit --message=Weights && git push
git clone "$(git remote get-url origin)" ../second
for name in a b c; do cmp $name.bin ../second/$name.bin; done
"""


@pytest.fixture(scope="module")
def search(lab):
    lab.command("add", "tokens")
    with lab.sandboxes(SANDBOX, **SITE):
        assert lab.guest("issued", "id -un").stdout == "agent\n"
        yield Search(lab, "issued", KEY)


@pytest.fixture
def guest(lab, search):
    """Runs a script that must get tokens issued. It keeps none, and its output shows none."""

    def run(script):
        with lab.log("tokens") as issued, search.watching_processes():
            output = lab.guest("issued", f"set -e; export XDG_RUNTIME_DIR=~; cd $(mktemp -d)\n{script}").output
        assert issued
        search.add(*issued)
        search.text("responses", output)
        assert search.found == set()
        return output

    return run


@pytest.mark.parametrize("registry", REALMS)
def test_skopeo_logs_in_with_the_placeholder_and_pushes_and_pulls(guest, registry):
    assert "Login Succeeded" in guest(f"{LOG_IN} {registry}")
    guest(PUSH_AND_PULL.format(image=f"{registry}/team/app-{secrets.token_hex(4)}"))


@pytest.mark.parametrize(("registry", "realm"), REALMS.items())
def test_a_token_fetched_by_hand_is_a_placeholder_and_a_real_one_from_elsewhere_is_refused(lab, guest, registry, realm):
    url = f"https://{realm}/token?service={registry}"
    ping = f"curl -sS -o /dev/null -w '%{{http_code}} %header{{x-airlock-reason}}' https://{registry}/v2/"
    assert lab.guest("issued", ping).stdout == "401 "
    answer = guest(f"curl -fsS --compressed -u agent:$FORGE_TOKEN {url} | tee ~/{registry}.json")
    assert "airlock-placeholder-token-" in answer
    own = f"--oauth2-bearer $(jq -r .token ~/{registry}.json)"
    assert lab.guest("issued", f"{ping} {own}").stdout == "200 "
    strangers = lab.world(f"curl -fsS -u agent:{KEY} http://127.0.0.1:8028/token?service={registry}").json()["token"]
    with lab.log("nginx") as requests:
        assert lab.guest("issued", f"{ping} --oauth2-bearer {strangers}").stdout == "403 foreign_key"
    assert [line for line in requests if f" {registry} " in line] == []


def test_git_lfs_pushes_and_clones(lab, guest):
    repository = f"weights-{secrets.token_hex(4)}"
    lab.world(f"lab-repository {repository}")
    assert "airlock-placeholder-token-" in guest(LFS.format(repository=repository))


def test_no_token_is_left_in_the_guest_or_in_a_log(guest, search):
    guest(f"{LOG_IN} harbor.lab.test")
    search.at_rest()
    assert search.found == set()
