"""Giving a guest the agent, and the version of it, that is declared.

A guest that is in use gets the agent's files from a prepared image, and so needs no registry. Files go only that way.
Its home, where the agent keeps its history, is not touched. If no image has the agent, a sandbox of the inventory
installs it under its own policy. One that `airlock run` made never installs, and keeps the version that it has.
"""

from airlock.host import progress
from airlock.host.guest import agents
from airlock.host.guest.packages import install_packages
from airlock.host.guest.shell import GuestError, Shell
from airlock.host.operations import images
from airlock.host.state.images import agent_archive
from airlock.host.state.store import Record, load_site
from airlock.library.agents import AGENTS
from airlock.library.backend import Failure


def is_due(record: Record) -> bool:
    """Without `agent_version`, any version will do."""
    wanted, done = record.sandbox, record.guest
    return wanted.agent not in ("", done.agent) or wanted.agent_version not in ("", done.agent_version)


def installing(record: Record) -> list[str]:
    """For the plan."""
    if not is_due(record) or (_may_keep(record) and not images.with_agent(record.sandbox, load_site())):
        return []
    return [f"install {record.sandbox.agent} {record.sandbox.agent_version}".strip()]


def keeping(name: str) -> str:
    return f"{name} keeps the agent that it has ({_anew(name)})"


def provide(shell: Shell, record: Record) -> bool:
    """False if it keeps the version that it has."""
    sandbox = record.sandbox
    image = images.with_agent(sandbox, load_site()) if record.guest.handed_over else None
    archive = agent_archive(image.id) if image else None
    if not record.origin and not (archive and archive.stat().st_size):
        agents.install_agent(shell, sandbox.agent, sandbox.agent_version)
    elif not agents.has_agent(shell, sandbox.agent, sandbox.agent_version):
        if not archive and _may_keep(record):
            return False
        if not archive:
            raise Failure(f"no prepared image has {sandbox.agent} for {sandbox.name}; {_anew(sandbox.name)}")
        if not record.origin:
            install_packages(shell, agents.INSTALLERS[sandbox.agent].packages)
        agents.import_agent(shell, sandbox.agent, archive)
    if not record.origin:
        _provide_tools(shell, record)
    return True


def _provide_tools(shell: Shell, record: Record) -> None:
    """The agent runs without them, so a guest in use whose policy has no package manager still gets the agent."""
    try:
        install_packages(shell, AGENTS[record.sandbox.agent].tools)
    except GuestError as error:
        if not record.guest.handed_over:
            raise
        progress.tell(f"some of {record.sandbox.agent}'s tools will not work: {error}")


def _may_keep(record: Record) -> bool:
    return bool(record.origin) and record.guest.agent == record.sandbox.agent


def _anew(name: str) -> str:
    return f"`airlock rm {name}` keeps its work, and the next `airlock run` makes a new one"
