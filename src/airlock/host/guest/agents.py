"""Installing each agent's CLI."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from airlock.host import files
from airlock.library.agents import AGENTS, Agent, Npm
from airlock.library.backend import capture
from airlock.library.policy import AllowRule

from .packages import install_packages
from .shell import INSTALL_SECONDS, Call, GuestError, Shell, program, quoted

_FALLBACK_NODE = "22"  # the release line fetched when the distribution's Node is too old
_MAX_ARCHIVE = 4 << 30


@dataclass(frozen=True)
class Installer:
    command: str
    call: Call
    packages: tuple[str, ...]
    presets: tuple[str, ...] = ()
    rules: tuple[AllowRule, ...] = ()
    package: str = ""  # on npm, for one whose version can be chosen


def _installer(agent: Agent) -> Installer:
    command, source = agent.command, agent.source
    if isinstance(source, Npm):
        call = ("npm_agent", command, source.package, source.oldest_node, _FALLBACK_NODE)
        packages = (
            "bash",
            "ca-certificates",
            "git",
            "nodejs",
            "npm",
        )  # Alpine has no bash, and agents run commands in it
        return Installer(command, call, packages, presets=("npm",), package=source.package)
    rules = tuple(AllowRule(host, (443,)) for host in source.hosts)
    return Installer(
        command, ("script_agent", command, source.url), ("bash", "ca-certificates", "curl", "git", "tar"), rules=rules
    )


INSTALLERS: Mapping[str, Installer] = {name: _installer(agent) for name, agent in AGENTS.items()}


def has_agent(shell: Shell, agent: str, version: str = "") -> bool:
    """With no version, a command that the image brought will do."""
    installer = INSTALLERS[agent]
    call = (
        ("has_version", installer.command, installer.package, version) if version else ("installed", installer.command)
    )
    return shell.run(f"look for {agent}", "agents", call).strip() == "yes"


def install_agent(shell: Shell, agent: str, version: str = "") -> None:
    """From its registry, unless it is there. A failure leaves the version that was there."""
    if has_agent(shell, agent, version):
        return
    installer = INSTALLERS[agent]
    install_packages(shell, installer.packages)
    cure = installer.presets[0] if installer.presets else f"{agent}, with {installer.rules[-1]},"
    call = ("replacing", installer.command, *installer.call, *([version or "latest"] if installer.package else []))
    shell.run(f"install {agent} {version}".strip(), "agents", call, timeout=INSTALL_SECONDS, preset=cure)


def export_agent(shell: Shell, agent: str, archive: Path) -> None:
    """Only from a builder. The archive is empty if the image brought the command."""
    script = program("agents", ("pack", INSTALLERS[agent].command))
    _stream(shell, f"read {agent}'s files", f'ulimit -f {_MAX_ARCHIVE // 512}; exec "$@" >"$0"', archive, script)
    files.flush(archive)


def import_agent(shell: Shell, agent: str, archive: Path) -> None:
    command = INSTALLERS[agent].command
    _stream(shell, f"install {agent}", 'exec "$@" <"$0"', archive, "exec 3<&0\n" + program("agents", ("receive",)))
    shell.run(f"install {agent}", "agents", ("replacing", command, "adopt", command))


def _stream(shell: Shell, purpose: str, redirection: str, archive: Path, script: str) -> None:
    """The host's shell joins the archive to the guest's command, so that no part of it is held in memory."""
    in_guest = shell.backend.command(shell.name, ["/bin/sh", "-c", script], {}, user=0, cwd="/", piped=True)
    result = capture(["/bin/sh", "-c", redirection, str(archive), *in_guest], "", INSTALL_SECONDS)
    if result.status:
        raise GuestError(f"could not {purpose} (status {result.status}). The guest said: {quoted(result.stderr)}")
