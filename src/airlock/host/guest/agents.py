"""Installing each agent's CLI."""

from collections.abc import Mapping
from dataclasses import dataclass

from airlock.library.policy import AllowRule

from .packages import install_packages
from .shell import INSTALL_SECONDS, Call, Shell

_FALLBACK_NODE = "22"  # the release line fetched when the distribution's Node is too old


@dataclass(frozen=True)
class Installer:
    command: str
    call: Call
    packages: tuple[str, ...]
    presets: tuple[str, ...] = ()
    rules: tuple[AllowRule, ...] = ()


def _from_npm(command: str, package: str, oldest_node: str = "0.0") -> Installer:
    """`oldest_node` is left out for a native program, which needs Node only to be unpacked."""
    call = ("npm_agent", command, package, oldest_node, _FALLBACK_NODE)
    return Installer(command, call, ("ca-certificates", "git", "nodejs", "npm"), presets=("npm",))


INSTALLERS: Mapping[str, Installer] = {
    "claude": _from_npm("claude", "@anthropic-ai/claude-code"),
    "codex": _from_npm("codex", "@openai/codex", "16.0"),
    "gemini": _from_npm("gemini", "@google/gemini-cli", "20.0"),
    "opencode": _from_npm("opencode", "opencode-ai"),
    "pi": _from_npm("pi", "@earendil-works/pi-coding-agent", "22.19"),
    "cursor": Installer(
        "cursor-agent",
        ("script_agent", "cursor-agent", "https://cursor.com/install"),
        ("bash", "ca-certificates", "curl", "git", "tar"),
        rules=(AllowRule("cursor.com", (443,)), AllowRule("downloads.cursor.com", (443,))),
    ),
}


def install_agent(shell: Shell, agent: str) -> None:
    """Does nothing if the image, or an earlier run, has brought the command."""
    installer = INSTALLERS[agent]
    if shell.run(f"look for {agent}", "agents", ("installed", installer.command)).strip() == "yes":
        return
    install_packages(shell, installer.packages)
    cure = installer.presets[0] if installer.presets else f"{agent}, with {installer.rules[-1]},"
    shell.run(f"install {agent}", "agents", installer.call, timeout=INSTALL_SECONDS, preset=cure)
