"""Each agent as a new user meets it: `airlock run` in a terminal, under a policy of its model and one other host."""

import json
import re
import secrets
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import yaml

from airlock.library.agents import AGENTS
from tests.lab.driver import eventually
from tests.lab.labctl.layout import CHECKOUT
from tests.lab.terminal import Terminal

USER = "agents-ann"
HOST = "files.lab.test"
LAST = "decoy.lab.test"  # Refused last, so that the journal is known to have all that came before.
PAGE = f"agents-{secrets.token_hex(4)}.txt"  # The world is shared.
URL = f"https://{HOST}/{PAGE}"
PROJECT = """
git init --quiet project && cd project && echo needle-in-hay > haystack.txt && git add . &&
git -c user.name=user -c user.email=user@lab.test commit --quiet --message=first
"""
COMPLAINT = re.compile(r"⚠|warn|error|fail|unable|could ?n.?o?t|not ?found|denied|trust|download", re.IGNORECASE)
SHIPPED = yaml.safe_load((CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text())["agent_guard"]
SLOW = 180  # seconds, on a busy machine

pytestmark = pytest.mark.timeout(1800)  # the first test also waits for five images to be prepared


def use(tool, **arguments):
    return f"USE[{tool} {json.dumps(arguments)}]"


@dataclass(frozen=True)
class Session:
    ready: str  # shows once it takes a prompt
    search: str
    fetch: str
    consent: tuple[str, ...] = ()  # the words with which it asks before it fetches, and the keys that say yes
    denied: tuple[str, ...] = ()


SESSIONS = {
    # Its shell's grep is its own. The provider decides in auto mode, which the stand-in does not, so the user is asked.
    "claude": Session(
        "auto mode on",
        "RUN[grep -r needle]",
        use("ToolSearch", query="select:WebFetch") + use("WebFetch", url=URL, prompt="Read it"),
        consent=("esc to cancel", "\x1b[B"),
    ),
    # No setting keeps it from looking for announcements. The shipped templates allow that, by the preset github.
    "codex": Session("default ·", "RUN[rg needle]", f"RUN[curl -sS {URL}]", denied=("raw.githubusercontent.com",)),
    "gemini": Session(
        "GEMINI.md file", use("grep_search", pattern="needle"), use("web_fetch", url=URL), consent=("Allow once", "")
    ),
    "opencode": Session("ctrl+p commands", use("grep", pattern="needle"), use("webfetch", url=URL)),
    "pi": Session("[Context]", "RUN[fd haystack --exec rg needle]", f"RUN[curl -sS {URL}]"),
}


@pytest.fixture(scope="module", autouse=True)
def templates(lab):
    lab.host(f"useradd -m {USER} && runuser -l {USER}", stdin=PROJECT)
    lab.world(f"echo 'SAY[fetched-page]' > /srv/files/{PAGE}")  # Claude Code has a model read it
    common = {"image": "lab/debian", "users": [USER], "overrides": {"network": {"allow": [f"{HOST}:443"]}}}
    reach = {"network": {"allow": [f"{HOST}:443"], "allowPresets": SHIPPED["download_only"]}}
    kinds = {"": common, "-shipped": common | {"overrides": reach, "guard": SHIPPED}}
    offered = [kind | {"name": agent + end, "agent": agent} for agent in SESSIONS for end, kind in kinds.items()]
    lab.play({"sandbox_instances": [], "sandbox_templates": offered})
    yield
    lab.world(f"rm /srv/files/{PAGE}")
    lab.host(f"userdel -rf {USER}")


@contextmanager
def started(lab, agent, command="", shipped=False):
    """Gives the terminal and the sandbox's name. Once the block ends, nothing unexpected may have been refused."""
    name, session = f"{agent}-{secrets.token_hex(3)}", SESSIONS[agent]
    template, expected = (f"{agent}-shipped", ()) if shipped else (agent, session.denied)
    try:
        with Terminal(lab, USER, COLORTERM="truecolor", **{AGENTS[agent].api_key: "lab-model-key"}) as terminal:
            terminal.resize(50, 200)
            terminal.enter(f"cd project && airlock run {template} --name {name} {command}")
            terminal.expect(session.ready, SLOW)
            # A question would take these keys, and a late warning has shown by the time of the answer.
            say(terminal, f"QUOTE[{HOST}]")
            terminal.expect(f"I was told: {HOST}:443", SLOW)
            assert not COMPLAINT.search(terminal.text), terminal.text
            yield terminal, name
            lab.guest(name, f"! getent hosts {LAST}")
            denied = eventually(lambda: LAST in (hosts := denied_hosts(lab, name)) and hosts)
            assert denied == {*expected, LAST}
    finally:
        lab.host(f"incus --project airlock delete --force {name}; airlock rm {name}")


def denied_hosts(lab, name):
    records = map(json.loads, lab.host(f"airlock logs --json {name}").stdout.splitlines())
    return {record["host"] for record in records if record.get("verdict") == "deny"}


def say(terminal, prompt):
    mark = secrets.token_hex(4)
    terminal.type(f"\x1b[200~{prompt} {mark}\x1b[201~")
    terminal.expect(mark, SLOW)
    time.sleep(1)  # or Enter counts as part of the paste
    terminal.enter("")


@pytest.mark.parametrize("agent", SESSIONS)
def test_it_starts_quietly_knows_of_its_sandbox_and_its_tools_work(lab, agent):
    session = SESSIONS[agent]
    with started(lab, agent) as (terminal, name):
        for prompt, found in (("RUN[expr 60000 + 42]", "60042"), (session.search, "needle-in-hay")):
            say(terminal, prompt)
            terminal.expect("The tool said:", SLOW)
            terminal.expect(found)
        say(terminal, session.fetch)
        if session.consent:
            question, keys = session.consent
            terminal.expect(question, SLOW)
            time.sleep(1)
            terminal.type(keys)
            time.sleep(1)
            terminal.enter("")
        terminal.expect("fetched-page", SLOW)
        assert lab.guest(name, "git status --porcelain --ignored").stdout == ""


@pytest.mark.parametrize("agent", SESSIONS)
def test_under_the_policy_of_the_shipped_templates_nothing_is_refused(lab, agent):
    with started(lab, agent, shipped=True) as (terminal, _):
        say(terminal, "RUN[expr 60000 + 42]")
        terminal.expect("60042", SLOW)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_it_asks_nothing_in_the_home_where_a_sandbox_with_no_workspace_starts(lab, agent):
    with started(lab, agent, f"-- sh -c 'cd && exec {agent}'") as (terminal, _):
        assert "/workspace" not in terminal.text
