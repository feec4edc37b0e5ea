"""What a sandbox's agent needs of its policy. Its preset has the agent's own name."""

from __future__ import annotations

from ..._agents import AGENTS

MODEL_CREDENTIAL = "model"

# Where an agent that has logged in by itself finds its model and renews its token. Its policy names no model.
LOGIN_HOSTS = frozenset(host for agent in AGENTS.values() for host in agent.model_hosts)


def key_variable(agent: str, auth: str) -> str:
    """The agent's own key, which `from_env` may read from the controller's environment; or nothing."""
    return AGENTS[agent].variable(auth) if agent else ""


def is_tunnelled(agent: str, auth: str) -> bool:
    """Whether the guest will hold its own token."""
    return bool(agent) and (auth == "login" or AGENTS[agent].api is None)
