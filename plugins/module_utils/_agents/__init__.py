"""The agent CLIs. All that Airlock knows of one is in its own file, and the rest of the code derives from `AGENTS`.

The files are imported by name, since Ansible ships to a host only what a module's imports lead to.
"""

from __future__ import annotations

from . import claude, codex, cursor, gemini, opencode, pi

AGENTS = {file.AGENT.name: file.AGENT for file in (claude, codex, cursor, gemini, opencode, pi)}
