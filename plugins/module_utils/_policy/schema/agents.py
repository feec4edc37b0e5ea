"""What a sandbox's agent needs of its policy. Its preset has the agent's own name."""

from __future__ import annotations

from ..._agents import AGENTS
from ..._agents.agent import Login
from .config import GuardConfig

MODEL_CREDENTIAL = "model"

# Where an agent that has logged in by itself finds its model and renews its token. Its policy names no model.
LOGIN_HOSTS = frozenset(host for agent in AGENTS.values() for host in agent.model_hosts)


def key_variable(agent: str, auth: str) -> str:
    """The agent's own key, which `from_env` may read from the controller's environment; or nothing."""
    return AGENTS[agent].variable(auth) if agent else ""


def takes_model(guard: GuardConfig) -> bool:
    """Whether the agent's route is added to the policy. A guard.policy is the whole policy."""
    return guard.policy is None and guard.template not in ("no_network", "read_only_api")


def held_login(agent: str, auth: str, guard: GuardConfig) -> Login | None:
    """The agent's login, if its tokens stay on the host. Guard then sends them to the agent's own provider alone.

    So it is none if the operator has chosen another model, or another credential for it.
    """
    login: Login | None = AGENTS[agent].login if agent and auth == "login" and takes_model(guard) else None
    if not login or any(item.name == MODEL_CREDENTIAL for item in guard.credentials):
        return None
    if model := guard.model_endpoint:
        is_own = (model.scheme, model.host, model.port) == ("https", login.api.host, 443)
        return login if is_own and model.credential in ("", MODEL_CREDENTIAL) else None
    return login


def is_tunnelled(agent: str, auth: str, guard: GuardConfig) -> bool:
    """Whether the guest will hold its own token."""
    return bool(agent) and (auth == "login" or AGENTS[agent].api is None) and not held_login(agent, auth, guard)
