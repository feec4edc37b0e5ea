"""Giving a guest the agent, and the version of it, that is declared.

A guest that is in use gets the agent's files from a prepared image, and so needs no registry. Files go only that way.
Its home, where the agent keeps its history, is not touched.
"""

from airlock.host.guest import agents
from airlock.host.guest.packages import install_packages
from airlock.host.guest.shell import Shell
from airlock.host.operations import images
from airlock.host.state.images import agent_archive
from airlock.host.state.store import Record, load_site
from airlock.library.backend import Failure


def is_due(record: Record) -> bool:
    """Without `agent_version`, any version will do."""
    wanted, done = record.sandbox, record.guest
    return wanted.agent not in ("", done.agent) or wanted.agent_version not in ("", done.agent_version)


def installing(record: Record) -> list[str]:
    """For the plan."""
    return [f"install {record.sandbox.agent} {record.sandbox.agent_version}".strip()] if is_due(record) else []


def provide(shell: Shell, record: Record) -> None:
    sandbox = record.sandbox
    image = images.with_agent(sandbox, load_site()) if record.guest.handed_over else None
    archive = agent_archive(image.id) if image else None
    if not record.origin and not (archive and archive.stat().st_size):
        agents.install_agent(shell, sandbox.agent, sandbox.agent_version)
    elif not agents.has_agent(shell, sandbox.agent, sandbox.agent_version):
        if not archive:
            raise Failure(f"no prepared image has {sandbox.name}'s new agent yet; {images.CURE}")
        if not record.origin:
            install_packages(shell, agents.INSTALLERS[sandbox.agent].packages)
        agents.import_agent(shell, sandbox.agent, archive)
