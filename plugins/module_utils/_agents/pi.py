"""Pi."""

from __future__ import annotations

from .agent import ANTHROPIC, Agent, Npm

# For a subscription of Anthropic's or of OpenAI's.
_MODEL_HOSTS = ("api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com")

AGENT = Agent(
    name="pi",
    title="Pi",
    command="pi",
    source=Npm("@earendil-works/pi-coding-agent", oldest_node="22.19"),
    api=ANTHROPIC,
    api_key="ANTHROPIC_API_KEY",
    preset_hosts=("pi.dev", "nodejs.org", *_MODEL_HOSTS),
    preset_includes=("npm",),
    model_hosts=_MODEL_HOSTS,
    login_folders=("~/.pi",),
    login_files=("~/.pi/agent/auth.json", "~/.pi/agent/oauth.json", "~/.pi/agent/mcp-auth.json"),
    project_files=(".pi", ".agents", "agents.md"),
    tools=("curl", "fd", "ripgrep"),  # it has no tool that fetches a page
    variables={"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"},
    # It has no system settings, but reads this file in every folder above its own.
    system_files=lambda context: {"/AGENTS.md": context.instructions},
)
