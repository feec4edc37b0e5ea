"""A subscription's login with the real Claude Code and Codex, against providers whose refresh tokens work once.

For each agent, Ann logs in once and has two sandboxes from one template. The last test looks for every token that the
providers issued meanwhile.
"""

import json
import re
import secrets
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.agents.test_terminal import COMPLAINT, LAST, PROJECT, SESSIONS, SLOW, say
from tests.integration.leaks import Search
from tests.lab.driver import eventually
from tests.lab.terminal import Terminal

ANN, BOB = "logins-ann", "logins-bob"
BUDGET = 5_000_000
TASK = "'RUN[expr 6000 + 42]'"
STORED = "cat $(find /var/lib/airlock -name login.json)"

pytestmark = pytest.mark.timeout(1800)


@dataclass(frozen=True)
class Agent:
    name: str
    turn: str
    token_file: str
    token_url: str
    model_url: str
    prompt: dict
    cap: str
    search_tool: dict
    shut: str  # at the model's host


AGENTS = [
    Agent(
        "claude",
        f"claude --allowedTools Bash --print {TASK}",
        "~/.claude/.credentials.json",
        "https://platform.claude.com/v1/oauth/token",
        "https://api.anthropic.com/v1/messages",
        {"model": "lab", "max_tokens": 50, "messages": [{"role": "user", "content": "ECHO_KEY"}]},
        "max_tokens",
        {"type": "web_search_20250305", "name": "web_search"},
        "https://api.anthropic.com/api/oauth/claude_cli/create_api_key",
    ),
    Agent(
        "codex",
        f"codex exec --skip-git-repo-check {TASK}",
        "~/.codex/auth.json",
        "https://auth.openai.com/oauth/token",
        "https://chatgpt.com/backend-api/codex/responses",
        {"model": "lab", "input": "ECHO_KEY"},
        "max_output_tokens",
        {"type": "web_search"},
        "https://chatgpt.com/backend-api/conversation",
    ),
]
TEMPLATE = {"image": "lab/debian", "users": [ANN, BOB], "agent_auth": "login", "guard": {"budget": {"tokens": BUDGET}}}
INVENTORY = {
    "sandbox_instances": [],
    "sandbox_templates": [TEMPLATE | {"name": agent.name, "agent": agent.name} for agent in AGENTS],
}


class Subscription:
    """Ann's account at the agent's provider, and her sandboxes."""

    def __init__(self, lab, agent):
        self.lab, self.agent, self.accounts = lab, agent, []
        run = secrets.token_hex(2)  # A journal outlasts its sandbox.
        self.first, self.second, self.bobs = (f"{agent.name}-{run}-{end}" for end in ("first", "second", "bobs"))
        self.search = Search(lab, self.first)
        self.account = self.new_account()

    def new_account(self):
        self.accounts.append(f"user{secrets.token_hex(4)}")  # The world is shared.
        return self.accounts[-1]

    def provider(self, account="", **orders):
        url = f"http://127.0.0.1:8070/lab/{account or self.account}"
        return self.lab.world(f"curl -sSf {url} --data @-", stdin=json.dumps(orders)).json()

    @contextmanager
    def terminal(self, user, command):
        with Terminal(self.lab, user, COLORTERM="truecolor") as terminal:
            terminal.resize(50, 200)
            terminal.enter(f"cd project && {command}")
            yield terminal
            self.search.text("terminal", terminal.text)

    def log_in(self, terminal, account, answer="y"):
        """What the user does in the browser, and then at Airlock's question."""
        if self.agent.name == "claude":
            terminal.expect("Paste code here", 900)
            terminal.enter(f"{account}.{secrets.token_hex(4)}#state")
        else:
            self.provider(account, approve=re.search(r"LAB-\w{6}", terminal.expect("Continue only if", 900))[0])
        assert f"{account}@lab.test" in terminal.expect("Is that your account?", SLOW)
        terminal.enter(answer)

    def converse(self, terminal):
        terminal.expect(SESSIONS[self.agent.name].ready, SLOW)
        say(terminal, "RUN[expr 60000 + 42]")
        terminal.expect("60042", SLOW)
        assert not COMPLAINT.search(terminal.text), terminal.text

    def run(self, name, script, user=ANN):
        command = f"airlock exec {name} -- sh -c {shlex.quote(script)}"
        result = self.lab.host(f"runuser -l {user} -c {shlex.quote(command)}", check=False)
        self.search.text("responses", result.output)
        return result

    def turn(self, name):
        output = self.run(name, f"timeout {SLOW} {self.agent.turn}").output
        assert "6042" in output.partition("The tool said:")[2], output

    def held(self, field):
        """What the guest has in the place of that token."""
        text = self.run(self.first, f"cat {self.agent.token_file}").stdout
        return re.search(rf'"{field}_?token":\s*"([^"]+)"', text, re.IGNORECASE)[1]

    def post(self, name, url, body, token="", user=ANN):
        header = f"Authorization: Bearer {token}" if token else "Accept: */*"
        return self.run(name, shlex.join(["curl", "-sS", url, "-H", header, "--json", json.dumps(body)]), user)

    def ask(self, **more):
        return self.post(self.first, self.agent.model_url, self.agent.prompt | more, self.held("access"))

    def records(self, name):
        return [json.loads(line) for line in self.lab.host(f"airlock logs --json {name}").stdout.splitlines()]

    def denied(self, name):
        """All that was refused so far, as hosts and paths."""

        def refusals():
            denials = (record for record in self.records(name) if record.get("verdict") == "deny")
            return {record["host"] + record.get("path", "") for record in denials}

        self.run(name, f"getent hosts {LAST}")
        return eventually(lambda: LAST in (found := refusals()) and found) - {LAST}

    def wait_until_open(self):
        for name in (self.first, self.second):
            eventually(lambda name=name: self.run(name, f"curl -sS {self.agent.shut}").ok, SLOW)

    @contextmanager
    def refreshing(self, hold, *names):
        """In the block each sandbox's agent is in a turn, and the provider keeps a refresh waiting."""
        self.provider(expire=True, hold=hold)
        script = shlex.quote(f"echo $$ > /tmp/turn; exec timeout {SLOW} {self.agent.turn}")
        with ThreadPoolExecutor() as pool:
            turns = [pool.submit(self.run, name, f"setsid --wait sh -c {script}") for name in names]
            try:
                eventually(lambda: self.provider()["held"], SLOW, longest_pause=0.5)
                yield turns
            finally:
                self.provider(hold="")

    def signal_agent(self, name):
        assert self.run(self.first, f"kill -{name} -$(cat /tmp/turn)").ok

    def kill_agent(self):
        """Claude Code heeds the locks that it leaves behind for a minute, which the test does not wait out."""
        self.signal_agent("KILL")
        assert self.run(self.first, "touch --no-create --date=-5min ~/.claude.lock ~/.claude/.oauth_refresh.lock").ok

    def kill(self, unit):
        self.lab.host(f"kill -KILL $(systemctl show -P MainPID {unit})")

    def still_serves_both(self):
        """Each must refresh, with the token that the one before left."""
        self.wait_until_open()
        for name in (self.first, self.second):
            before = self.provider(expire=True)["refreshes"]
            self.turn(name)
            assert self.provider()["refreshes"] > before
        assert self.provider()["reuses"] == 0


@pytest.fixture(scope="module", autouse=True)
def templates(lab):
    lab.command("add", "logins")
    for user in (ANN, BOB):
        lab.host(f"useradd -m {user} && runuser -l {user}", stdin=PROJECT)
    lab.play(INVENTORY)
    yield
    lab.host(f"userdel -rf {ANN}; userdel -rf {BOB}")


@pytest.fixture(scope="module", params=AGENTS, ids=lambda agent: agent.name)
def ann(lab, request):
    ann = Subscription(lab, request.param)
    start = f"airlock run {ann.agent.name} --name"
    try:
        with ann.search.watching_processes(), ann.terminal(ANN, f"{start} {ann.first}") as terminal:
            ann.log_in(terminal, ann.account)
            ann.converse(terminal)
        with ann.terminal(ANN, f"{start} {ann.second}") as terminal:
            ann.converse(terminal)
        yield ann
    finally:
        for name in (ann.first, ann.second, ann.bobs):
            lab.host(f"incus --project airlock delete --force {name}; airlock rm {name}", check=False)
        lab.host(f"runuser -l {ANN} -c 'airlock logout {ann.agent.name}'", check=False)


def refusal(result):
    """Guard's reason, from its page or from an error in the provider's shape; or else all that was printed."""
    found = re.search(r"Airlock refused this request \((\w+)\)", result.stdout)
    return found[1] if found else result.output


@contextmanager
def unseen(lab):
    """Nothing that is sent in the block reaches a provider."""
    with lab.log("nginx") as requests:
        yield
    assert not [line for line in requests if line.startswith(f"{lab.address} ") and ".lab.test " not in line]


def test_after_one_login_both_sandboxes_started_quietly_and_were_refused_nothing(ann):
    for name in (ann.first, ann.second):
        assert ann.denied(name) == set(SESSIONS[ann.agent.name].denied)
        assert eventually(lambda name=name: sum(record.get("tokens", 0) for record in ann.records(name))) % 42 == 0
    assert ann.provider()["refreshes"] == 0


def test_the_models_route_is_inspected_and_has_a_budget(lab, ann):
    assert "Your key is" in ann.ask().stdout
    with unseen(lab):
        assert refusal(ann.ask(tools=[ann.agent.search_tool])) == "model_tool"
        assert refusal(ann.ask(**{ann.agent.cap: BUDGET})) == "token_budget"


def test_the_login_makes_no_api_key_and_opens_nothing_else(lab, ann):
    exchange = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "requested_token": "openai-api-key"}
    token = ann.held("access")
    with unseen(lab):
        assert refusal(ann.post(ann.first, ann.agent.shut, {}, token)) == "path_not_allowed"
        traded = ann.post(ann.first, ann.agent.token_url, exchange | {"subject_token": token})
        assert refusal(traded) == "login_required"


def test_a_strangers_code_and_tokens_are_refused(lab, ann):
    stranger = ann.new_account()
    code = {"grant_type": "authorization_code", "code": f"{stranger}.1", "code_verifier": "v"}
    with unseen(lab):
        assert refusal(ann.post(ann.first, ann.agent.token_url, code)) == "login_required"
    theirs = lab.world(f"curl -sSf {ann.agent.token_url} --json @-", stdin=json.dumps(code)).json()
    ann.accounts.remove(stranger)  # The guest is given these.
    refresh = {"grant_type": "refresh_token", "refresh_token": theirs["refresh_token"]}
    with unseen(lab):
        asked = ann.post(ann.first, ann.agent.model_url, ann.agent.prompt, theirs["access_token"])
        assert refusal(asked) == "foreign_key"
        assert refusal(ann.post(ann.first, ann.agent.token_url, refresh)) == "foreign_key"
    assert "Your key is" in ann.ask().stdout


def test_another_user_of_the_template_has_no_login(lab, ann):
    lab.host(f"runuser -l {BOB} -c 'cd project && airlock run {ann.agent.name} --name {ann.bobs} -- true'")
    assert not ann.run(ann.bobs, f"test -e {ann.agent.token_file}", BOB).ok
    access, refresh = ann.held("access"), {"grant_type": "refresh_token", "refresh_token": ann.held("refresh")}
    with unseen(lab):
        asked = ann.post(ann.bobs, ann.agent.model_url, ann.agent.prompt, access, BOB)
        assert refusal(asked) == "login_required"
        assert refusal(ann.post(ann.bobs, ann.agent.token_url, refresh, user=BOB)) == "login_required"
    lab.host(f"airlock stop {ann.bobs}")


def test_each_agent_refreshes_in_turn(ann):
    with ann.search.watching_processes():
        ann.still_serves_both()


def test_the_agent_reads_a_placeholders_lifetime_and_refreshes_ahead_of_its_end(ann):
    """Both refresh in a token's last five minutes. Only one token is so short, or Codex would never stop."""
    ann.provider(lifetime=240)
    with ann.refreshing("answer", ann.first):
        before = ann.provider(lifetime=3600)["refreshes"]
    ann.turn(ann.first)
    assert ann.provider()["refreshes"] > before


def test_both_refresh_at_once(ann):
    def has_met_the_expiry(name):
        return any(record.get("status") == 401 for record in ann.records(name)[seen[name] :])

    seen = {name: len(ann.records(name)) for name in (ann.first, ann.second)}
    with ann.refreshing("answer", *seen) as turns:
        eventually(lambda: all(map(has_met_the_expiry, seen)))
    for turn in turns:
        assert "6042" in turn.result().output.partition("The tool said:")[2]
    assert ann.provider()["reuses"] == 0


def test_it_outlasts_the_agent_and_the_watchdog_killed_while_the_provider_delays_its_answer(ann):
    with ann.refreshing("answer", ann.first):
        ann.kill_agent()
        ann.kill("airlock-watchdog")
    ann.still_serves_both()


def test_it_outlasts_guard_killed_before_the_provider_has_spent_the_token(ann):
    with ann.refreshing("request", ann.first):
        ann.kill(f"airlock-guard@{ann.first}")
    ann.still_serves_both()


def test_it_outlasts_guard_killed_after_the_answer_was_stored_and_before_the_agent_had_it(lab, ann):
    with ann.refreshing("answer", ann.first):
        ann.signal_agent("STOP")
        newest = ann.provider(hold="")["issued"][-1]
        eventually(lambda: newest in lab.host(STORED).stdout)
        ann.kill(f"airlock-guard@{ann.first}")
        ann.kill_agent()
    ann.still_serves_both()


def test_it_outlasts_a_hard_reboot(lab, ann):
    lab.host(f"incus --project airlock pause {ann.second}")  # under cgroup v1, a frozen process cannot be killed
    lab.command("reboot", "--hard")
    eventually(lambda: lab.host("systemctl is-active airlock", check=False).ok, SLOW)
    ann.still_serves_both()


def test_a_new_login_serves_both_but_only_once_it_is_confirmed(lab, ann):
    def serving():
        with lab.log("logins") as requests:
            ann.turn(ann.second)
        keys = {json.loads(request)["key"] for request in requests}
        return {account for account in ann.accounts if keys & set(ann.provider(account)["issued"])}

    other = ann.new_account()
    for answer, account in (("n", ann.account), ("y", other)):
        with ann.terminal(ANN, f"airlock login {ann.first}") as terminal:
            ann.log_in(terminal, other, answer)
            assert (terminal.status() == 0) == (answer == "y")
        assert serving() == {account}
    ann.account = other


def test_an_answer_that_dies_with_guard_ends_the_login_and_status_says_so(lab, ann):
    """The provider has spent the token, and the next one was nowhere but on its way."""
    refresh = {"grant_type": "refresh_token", "refresh_token": ann.held("refresh")}
    with ann.refreshing("answer", ann.first):
        ann.kill(f"airlock-guard@{ann.first}")
        ann.kill_agent()
    ann.wait_until_open()
    ann.post(ann.second, ann.agent.token_url, refresh)
    status = lab.host(f"airlock status {ann.second}", check=False).stdout
    assert "ended by the provider" in status and "airlock login" in status
    assert ann.provider()["reuses"] == 1


def test_no_token_that_was_ever_issued_has_left_the_host(lab, ann):
    issued = [token for account in ann.accounts for token in ann.provider(account)["issued"]]
    stored = lab.host(STORED).stdout
    assert any(token in stored for token in issued)
    ann.search.add(*issued)
    ann.search.text("status", lab.host(f"airlock status {ann.first} --json").output)
    ann.search.text("Ansible", lab.play(INVENTORY, "-vvvv", "--diff").output)
    ann.search.at_rest(ann.second)
    assert ann.search.found == set()
