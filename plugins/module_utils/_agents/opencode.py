"""OpenCode."""

from __future__ import annotations

import json

from .agent import ANTHROPIC, Agent, Context, Npm

_INSTRUCTIONS = "/etc/opencode/airlock.md"


def _system_files(context: Context) -> dict[str, str]:
    # With no $schema it would try to write one in.
    managed = {"$schema": "https://opencode.ai/config.json", "instructions": [_INSTRUCTIONS]}
    return {
        "/etc/opencode/opencode.json": json.dumps(managed),
        _INSTRUCTIONS: context.instructions,
        # At each start it tries to install its library for plugins in this folder, and no setting stops that.
        "~/.config/opencode/.npmrc": "" if context.reaches(context.npm_host) else "offline=true\n",
    }


AGENT = Agent(
    name="opencode",
    title="OpenCode",
    command="opencode",
    source=Npm("opencode-ai"),
    api=ANTHROPIC,
    api_key="ANTHROPIC_API_KEY",
    preset_hosts=(
        *("opencode.ai", "models.opencode.ai"),
        *("github.com", "api.github.com", "release-assets.githubusercontent.com"),
    ),
    model_hosts=("opencode.ai",),
    login_folders=("~/.local/share/opencode", "~/.config/opencode"),
    login_files=("~/.local/share/opencode/auth.json", "~/.local/share/opencode/mcp-auth.json"),
    project_files=(".opencode", "opencode.json", "opencode.jsonc", "agents.md"),
    tools=("ripgrep",),
    variables={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
    system_files=_system_files,
)
