"""Cursor CLI."""

from __future__ import annotations

from .agent import Agent, Script

AGENT = Agent(
    name="cursor",
    title="Cursor CLI",
    command="cursor-agent",
    source=Script("https://cursor.com/install", hosts=("cursor.com", "downloads.cursor.com")),
    api=None,  # it trades the key for tokens, which would land in the guest
    api_key="CURSOR_API_KEY",
    preset_hosts=("cursor.com", "*.cursor.sh", "*.cursorapi.com"),
    model_hosts=("*.cursor.sh",),
    login_folders=("~/.cursor", "~/.config/cursor"),
    login_files=("~/.cursor/auth.json", "~/.config/cursor/auth.json"),
    project_files=(".cursor", ".cursorrules", "agents.md"),
)
