"""What each agent needs in order to start work without a question, and without calls that Guard would refuse."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial

from airlock.host.backends.interface import GUEST_ID
from airlock.library.agents import AGENTS, Context
from airlock.library.policy import Revision, hosts, model_apis
from airlock.library.profile import Registry

from . import instructions
from .shell import HOME, Call

VARIABLES = {name: agent.variables for name, agent in AGENTS.items()}
HOME_PATHS = tuple(path for agent in AGENTS.values() for path in agent.home_files({agent.api_key: "any"}))


def system_files(name: str, revision: Revision, npm: Registry | None) -> Iterator[Call]:
    """Writes the agent's instructions and settings. Neither takes the place of a file of the image's or the user's."""
    if not name:
        return
    model_host = revision.policy.model.host if revision.policy.model else ""
    # Guard refuses nothing inside a tunnel, so an agent that logs in through one keeps all its tools.
    model_tools = revision.model_tools if model_host else model_apis.MODEL_TOOLS
    npm_host = npm.rules[0].domain if npm else ""
    context = Context(model_host, model_tools, partial(_reaches, revision), npm_host, instructions.text(revision))
    for path, content in AGENTS[name].system_files(context).items():
        ours = path if "airlock" in path else f"/etc/airlock/{name}/{posixpath.basename(path)}"
        yield ("put", ours, "644", content)
        if (link := re.sub("^~", HOME, path)) == path:
            yield ("offer", link, ours)
        else:
            yield ("if_plain", link, "make_folder", posixpath.dirname(link), f"{GUEST_ID}:{GUEST_ID}")
            yield ("if_plain", link, "offer", link, ours)


def home_files(name: str, variables: Mapping[str, str]) -> Mapping[str, str]:
    """By path in the user's home. With no key or cloud in `variables`, the agent keeps its own way of logging in."""
    return AGENTS[name].home_files(variables) if name else {}


def _reaches(revision: Revision, host: str) -> bool:
    """By its policy alone, since the guest is not written to for a grant."""
    return any(hosts.covers(rule.host, host) for rule in revision.policy.egress)
