"""A user who is not root, with a repository, a subscription's login, and a sandbox from `airlock run`."""

import json
import secrets
import shlex

from tests.faults.victim import NAME, RECOVERY_SECONDS, TIMEOUT
from tests.integration.leaks import Search
from tests.lab.driver import eventually
from tests.lab.software import AGENT_PACKAGES
from tests.lab.terminal import Terminal

USER = "dev"
SCOPE = "typed.scope"  # holds the command that a fault strikes, with all its processes
RUN = f"airlock run claude --name {NAME}"
_TEMPLATE = {
    "name": "claude",
    "image": "lab/debian",
    "users": [USER],
    "agent": "claude",
    "agent_auth": "login",
    "overrides": {"packages": AGENT_PACKAGES, "network": {"allow": ["files.lab.test:443"]}},
    "guard": {"watchdog_timeout_ms": TIMEOUT * 1000},
}
_PROJECT = """
git config --global user.name Dev && git config --global user.email dev@lab.test
git init --quiet --initial-branch=main app && cd app && echo hello > README && git add . && git commit --quiet -m First
"""
_HEALTHY = "systemctl is-active airlock && systemctl is-active airlock-watchdog && incus admin waitready --timeout=5"
_FLOWS = (
    f"curl -sSf --max-time 5 --retry {RECOVERY_SECONDS} --retry-delay 1 --retry-all-errors https://files.lab.test/1k"
)


class Developer:
    def __init__(self, lab):
        self.lab, self.search = lab, Search(lab, NAME)
        self.account = f"user{secrets.token_hex(4)}"  # The world is shared.
        self.commits = []  # each that a guest has reported

    def create(self):
        self.lab.command("add", "logins")
        self.lab.host(f"useradd --create-home {USER} && runuser --login {USER}", stdin=_PROJECT)
        self.lab.play({"sandbox_instances": [], "sandbox_templates": [_TEMPLATE]}, install=True)
        self.run("true")
        self.log_in()

    def type(self, command, *, exposed=False, check=True):
        """In the project's folder. No command may hang, whatever has struck it."""
        scope = f"systemd-run --quiet --collect --scope --unit={SCOPE}" if exposed else ""
        as_user = f"runuser --login {USER} -c {shlex.quote(f'cd app && {command}')}"
        result = self.lab.host(f"timeout 600 {scope} {as_user}", check=check)
        assert result.status != 124, f"{command} did not end"
        self.search.text("output", result.output)
        return result

    def run(self, script, *options, **how):
        return self.type(f"{RUN} {' '.join(options)} -- sh -ec {shlex.quote(script)}", **how)

    def commit(self, *options, then=":", **how):
        """Work in the guest, which counts once its commit's name has been seen."""
        script = "head -c 200000 /dev/urandom > work; git add work; git commit --quiet -m Work; git rev-parse HEAD"
        result = self.run(f"{script}; {then}", *options, **how)
        self.commits += result.stdout.split()
        return result

    def status(self):
        return self.lab.host(f"airlock status {NAME} --json").json()

    def provider(self, **orders):
        url = f"http://127.0.0.1:8070/lab/{self.account}"
        return self.lab.world(f"curl -sSf {url} --data @-", stdin=json.dumps(orders)).json()

    def log_in(self):
        with Terminal(self.lab, USER) as terminal:
            terminal.enter(f"airlock login {NAME} --account {self.account}@lab.test")
            terminal.expect("Paste code here", 300)
            terminal.enter(f"{self.account}.{secrets.token_hex(4)}#state")
            terminal.expect("Logged in as", 300)

    def wait_for_the_host(self):
        eventually(lambda: self.lab.host(_HEALTHY, check=False).ok, RECOVERY_SECONDS)

    def the_next_run_works(self, may_need_a_start=False):
        """At the first try. A start is given only if the status itself asks for one."""
        if may_need_a_start and (cure := f"airlock start {NAME}") in self.status()["cause"]:
            self.type(cure)
        assert len(self.run(_FLOWS).stdout) == 1024
        self.lab.host(f"airlock audit {NAME}")

    def has(self, commits):
        """Whether a ref of the user's repository leads to each, and all that they hold is there."""
        self.type("git fsck --strict --no-dangling")
        return set(commits) <= set(self.type("git rev-list --all").stdout.split())

    def no_work_is_lost(self):
        self.type(f"airlock fetch {NAME}")
        assert self.has(self.commits)
        assert self.type("git status --porcelain; git log --format=%s --branches").stdout == "First\n"
