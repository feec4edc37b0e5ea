"""What each agent CLI needs of a policy. Its preset has the agent's own name."""

from __future__ import annotations

from dataclasses import dataclass

from .policy import Model

MODEL_CREDENTIAL = "model"


@dataclass(frozen=True)
class Agent:
    model: Model | None  # None: its key cannot be brokered
    api_key: str  # the variable that it reads
    token: str = ""  # the same for a subscription's long-lived token, if it takes one

    def variable(self, auth: str) -> str:
        """The variable whose value Guard brokers; nothing if the agent's preset is tunnelled instead."""
        return {"api_key": self.api_key, "token": self.token}.get(auth, "") if self.model else ""


def _model(host: str, *paths: str) -> Model:
    return Model(host, methods=("POST",), paths=paths, credential=MODEL_CREDENTIAL)


_ANTHROPIC = _model("api.anthropic.com", "/v1/messages")
_GEMINI_CALLS = (f"/v1beta/models/*:{call}" for call in ("countTokens", "generateContent", "streamGenerateContent"))

AGENTS = {
    "claude": Agent(_ANTHROPIC, "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
    "codex": Agent(_model("api.openai.com", "/v1/responses"), "CODEX_API_KEY"),
    "cursor": Agent(None, "CURSOR_API_KEY"),  # it trades the key for tokens, which would land in the guest
    "gemini": Agent(_model("generativelanguage.googleapis.com", *_GEMINI_CALLS), "GEMINI_API_KEY"),
    "opencode": Agent(_ANTHROPIC, "ANTHROPIC_API_KEY"),
    "pi": Agent(_ANTHROPIC, "ANTHROPIC_API_KEY"),
}

# Where an agent that has logged in by itself finds its model and renews its token. Its policy names no model.
LOGIN_HOSTS = frozenset(
    {"api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com", "*.cursor.sh"}
    | {"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "opencode.ai"}
)


def key_variable(agent: str, auth: str) -> str:
    """The agent's own key, which `from_env` may read from the controller's environment; or nothing."""
    return AGENTS[agent].variable(auth) if agent else ""


def is_tunnelled(agent: str, auth: str) -> bool:
    """Whether the guest will hold its own token."""
    return bool(agent) and (auth == "login" or AGENTS[agent].model is None)
