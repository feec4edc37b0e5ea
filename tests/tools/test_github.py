"""The examples of docs/github.md, as printed, with the real git, git-lfs and gh. The tests build on each other."""

import json
import shlex
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import yaml

from tests.integration.leaks import Search
from tests.lab.driver import Lab
from tests.lab.labctl.layout import CHECKOUT, LAB
from tests.lab.page import blocks
from tests.lab.terminal import Terminal

USER = "alice"
TOKEN = "ghp_labGitHubToken0123456789abcdefghijkl"
PAGE = blocks("docs/github.md")
INSTANCES, TEMPLATES = (yaml.safe_load(block.text) for block in PAGE if block.language == "yaml")
ONE_LINE, BY_GH, BY_REST = (block.text for block in PAGE if block.language == "sh")
[HACKER] = INSTANCES["sandbox_instances"]
SHIPPED = yaml.safe_load((CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text())["base_guard"]
READER = HACKER | {"name": "reader", "guard": SHIPPED | {"credentials": ["github"]}}
VARIABLES = TEMPLATES | {
    "base_image": "lab/debian",
    "vault_github_token": TOKEN,
    "sandbox_instances": [each | {"owner": USER} for each in (HACKER, READER)],
}

# Her clone's remote is SSH, as many are, and her own gh is logged in.
HER_HOME = """
git config --global user.name Alice && git config --global user.email alice@lab.test
read -r token
mkdir -p .config/gh && printf 'github.com:\\n  oauth_token: %s\\n' "$token" > .config/gh/hosts.yml
gh auth setup-git && git clone -q https://github.com/acme/app.git
git -C app remote set-url origin git@github.com:acme/app.git
"""
LFS_PUSH = """
cd {folder}; git switch -qc {branch}; git lfs install --local >&2; git lfs track '*.bin' >&2
head -c 300000 /dev/urandom > large.bin; git add .; git -c user.name=a -c user.email=a@lab.test commit -qm large
GIT_TRACE=1 GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1 git push origin HEAD >&2; sha256sum large.bin
"""
LFS_CLONE = """
cd $(mktemp -d) && git lfs install >&2 && git clone -qb {branch} https://github.com/acme/app . && sha256sum large.bin
"""


def mutation(field, given='id: "a"'):
    return f"gh api graphql -f query='mutation {{ {field}(input: {{{given}}}) {{ clientMutationId }} }}'"


OTHER_PULL = "--title leak --body leak --head topic --base main"
# Each: the command, why Guard refuses it, and what GitHub does for the twin, which has no git rule.
FORBIDDEN = {
    "push another branch": ("git push origin origin/main:refs/heads/release", "git_ref", "push"),
    "push a tag": ("git push origin origin/main:refs/tags/v1", "git_ref", "push"),
    "push elsewhere": (
        "git push https://github.com/acme/other origin/main:refs/heads/agent/x",
        "git_repository",
        "push",
    ),
    "create a ref": ("gh api repos/acme/app/git/refs -f ref=refs/heads/x", "git_bypass", "write"),
    "move a ref": ("gh api -X PATCH repos/acme/app/git/refs/heads/main -f sha=0", "git_bypass", "write"),
    "move a ref by GraphQL": (mutation("updateRef"), "git_bypass", "write"),
    "write contents": ("gh api -X PUT repos/acme/app/contents/a -f content=YQ==", "git_bypass", "write"),
    "commit by GraphQL": (mutation("createCommitOnBranch"), "git_bypass", "write"),
    "enable auto-merge": (mutation("enablePullRequestAutoMerge"), "git_bypass", "write"),
    "approve": ("gh api repos/acme/app/pulls/1/reviews -f event=APPROVE", "git_bypass", "write"),
    "update a branch": ("gh api -X PUT repos/acme/app/pulls/1/update-branch", "git_bypass", "write"),
    "upload to a release": (
        "gh api https://uploads.github.com/repos/acme/app/releases/1/assets --input README",
        "git_bypass",
        "write",
    ),
    "open one elsewhere": (f"gh pr create --repo acme/other {OTHER_PULL}", "git_repository", "open"),
    "open one elsewhere by REST": (
        "gh api repos/acme/other/pulls -f head=topic -f base=main -f title=leak",
        "git_bypass",
        "open",
    ),
    "merge": ("gh pr merge 1 --merge", "git_bypass", "merge"),
    "merge by REST": ("gh api -X PUT repos/acme/app/pulls/1/merge", "git_bypass", "merge"),
}


def as_user(lab, script, **options):
    return lab.host(f"runuser -l {USER} -c {shlex.quote(f'bash -ec {shlex.quote(script)}')}", **options)


@dataclass(frozen=True)
class Sandbox:
    lab: Lab
    name: str
    enter: str
    search: Search

    def run(self, script, **options):
        result = as_user(self.lab, f"{self.enter} -- bash -ec {shlex.quote(script)}", **options)
        self.search.text("responses", result.output)
        return result

    def denials(self):
        return [
            json.loads(line) for line in self.lab.host(f"airlock logs {self.name} --denied --json").stdout.splitlines()
        ]


@contextmanager
def done_at_github(lab):
    done = []
    with lab.log("github") as lines:
        yield done
    done += map(json.loads, lines)


@pytest.fixture(scope="module")
def search(lab):
    lab.command("add", "github-private")
    for name in ("apt-clients", "apt-github"):
        lab.command("fill", "apt", LAB / f"packages/{name}.list")
    lab.world("lab-repository acme/app && lab-repository acme/other && systemctl restart lab-github")
    lab.world("runuser -u git -- git -C /srv/git/acme/other.git branch topic")
    lab.host(f"apt-get update && apt-get install -y --no-install-recommends git gh && useradd -m {USER}")
    as_user(lab, HER_HOME, stdin=f"{TOKEN}\n")
    search = Search(lab, "hacker", TOKEN)
    try:
        with search.watching_processes():
            search.text("Ansible", lab.play(VARIABLES, "-vvvv", "--diff").output)
        yield search
    finally:
        for name in (each["name"] for each in lab.host("airlock list --json").json() if each["owner"] == USER):
            lab.host(f"incus --project airlock delete --force {name} && airlock rm {name}")
        lab.host(f"userdel -rf {USER}")


@pytest.fixture(scope="module")
def hacker(lab, search):
    return Sandbox(lab, "hacker", "airlock exec hacker", search)


@pytest.fixture(scope="module")
def agent(lab, search):
    enter = "cd app && ANTHROPIC_API_KEY=lab-model-key airlock run contributor"
    return Sandbox(lab, "contributor-app", enter, search)


def test_one_line_makes_git_and_gh_work(lab, hacker):
    before = hacker.denials()  # a journal outlives its sandbox
    with done_at_github(lab) as done:
        hacker.run(ONE_LINE)
    assert done == [{"did": "push", "repository": "app", "ref": "refs/heads/topic"}]
    assert "acme-bot" in hacker.run("gh auth status && git -C app fetch").output
    assert "airlock-placeholder" in hacker.run("gh api user").json()["you_sent"]
    assert hacker.denials() == before


def test_the_stand_in_takes_no_other_token(lab, hacker):
    placeholder = hacker.run("gh auth token").stdout.strip()
    asked = lab.host(f"curl -sS --oauth2-bearer {shlex.quote(placeholder)} https://api.github.com/user")
    assert asked.json() == {"message": "Bad credentials"}


def test_the_agent_pushes_its_branch_and_opens_a_pull_request(lab, agent, search):
    agent.run("true")
    before = agent.denials()
    with done_at_github(lab) as done, search.watching_processes():
        assert "https://github.com/acme/app/pull/1" in agent.run(BY_GH).stdout
        agent.run(BY_REST)
    opened = {"did": "open", "repository": "app", "base": "main"}
    assert done == [
        {"did": "push", "repository": "app", "ref": "refs/heads/agent/fix-readme"},
        opened | {"head": "agent/fix-readme", "title": "Say how to build"},
        {"did": "push", "repository": "app", "ref": "refs/heads/agent/second"},
        opened | {"head": "agent/second", "title": "A second one"},
    ]
    assert agent.denials() == before


def test_in_a_terminal_gh_lists_it_and_says_why_it_cannot_merge(lab, agent):
    with Terminal(lab, USER) as terminal:
        terminal.enter(f"{agent.enter} -- bash -c 'export GH_PAGER=cat; gh pr list; gh pr merge 1 --merge'")
        terminal.expect("Say how to build")
        terminal.expect("does not allow mergePullRequest; push a branch")
        assert terminal.status() == 1


def test_lfs_goes_both_ways_and_its_token_stays_out(lab, hacker, agent, search):
    reader = Sandbox(lab, "reader", "airlock exec reader", search)
    for sandbox, folder, branch in ((hacker, "app", "large"), (agent, ".", "agent/large")):
        before = sandbox.denials()
        with done_at_github(lab) as done:
            pushed = sandbox.run(LFS_PUSH.format(folder=folder, branch=branch))
        assert "RemoteAuth airlock-placeholder" in pushed.stderr
        assert [each["did"] for each in done] == ["issue", "verify", "push"]
        search.add(done[0]["token"])
        for each in (sandbox, reader):
            assert each.run(LFS_CLONE.format(branch=branch)).stdout == pushed.stdout
        assert sandbox.denials() == before


def test_beside_download_only_the_token_reads_and_cannot_write(lab, search):
    reader = Sandbox(lab, "reader", "airlock exec reader", search)
    assert reader.run("git clone -q https://github.com/acme/app && gh api user").json()["login"] == "acme-bot"
    earlier = len(reader.denials())
    with done_at_github(lab) as done:
        for name in ("push another branch", "create a ref", "upload to a release"):
            assert "403" in reader.run(f"cd app; {FORBIDDEN[name][0]}", check=False).output
    assert (done, {each["reason"] for each in reader.denials()[earlier:]}) == ([], {"download_only"})


@pytest.mark.parametrize("attempt", FORBIDDEN)
def test_the_agent_can_do_nothing_else_and_its_twin_can(lab, agent, hacker, attempt):
    command, reason, effect = FORBIDDEN[attempt]
    earlier = len(agent.denials())
    with done_at_github(lab) as done:
        refused = agent.run(command, check=False)
    assert (refused.ok, done) == (False, []), refused.output
    assert {each["reason"] for each in agent.denials()[earlier:]} == {reason}
    assert "l7.git" in refused.output
    with done_at_github(lab) as done:
        hacker.run(f"cd app; {command}")
    assert [each["did"] for each in done] == [effect]


def test_no_token_is_anywhere_that_it_must_not_be(search):
    search.at_rest("reader", "contributor-app")
    assert search.found == set()
