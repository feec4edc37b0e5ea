"""What `airlock list` and `airlock status` tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from airlock.host import files
from airlock.host.backends.interface import Power
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status
from airlock.host.operations import damage, incident, renewal, sessions
from airlock.host.operations.instance import Instance
from airlock.host.operations.login_files import account_of
from airlock.host.state import proposals
from airlock.host.state.proposals import ProposalState
from airlock.host.state.states import State, state_of
from airlock.host.state.store import Record, Store
from airlock.library.profile import Mount, with_name
from airlock.protocol.control import Usage
from airlock.protocol.lease import LeaseStatus


@dataclass(frozen=True)
class Waiting:
    """A proposal, without the guest's free text: a playbook may pass a status on as variables."""

    id: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    name: str
    state: State
    cause: str  # why it is cut, damaged, quarantined, or stopped against its will
    power: Power | None
    incident: str
    incident_report: str
    usage: Usage | None
    sessions: tuple[str, ...]
    proposals: tuple[Waiting, ...]
    # The rest keep these values if the record or the revision is lost.
    owner: str = ""
    template: str = ""  # if `airlock run` made it
    folder: str = ""  # in which that was typed
    backend: str = ""
    type: str = ""
    image: str = ""
    agent: str = ""
    login: str = ""  # its state, if it stays on the host
    account: str = ""
    hash: str = ""
    base_hash: str = ""
    revision: str = ""
    orphan: bool = False
    created: float = 0  # Unix times
    expires: float | None = None
    open_until: float | None = None
    grants: tuple[str, ...] = ()
    cpus: int = 0
    memory: int = 0
    disk: int | None = None
    processes: int = 0
    workspace: str = ""  # the folder of which it has a private copy
    mounts: tuple[str, ...] = ()
    ports: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # those whose command fails or is late, each with its cause and cure


def statuses(sandboxes: Sequence[SandboxPaths]) -> list[Status]:
    lease_statuses = lease_status.lease_statuses([paths.name for paths in sandboxes])
    return [_status(Instance(paths), lease_statuses[paths.name]) for paths in sandboxes]


def _cause(record: Record, state: State, lease: LeaseStatus) -> str:
    if state is State.STOPPED and record.overdue:
        return f"its ttl ended, and it was stopped since its work could not be kept: {record.overdue}"
    if state is State.STOPPED and record.running:
        cure = f"`airlock start {record.sandbox.name}` starts it, or says why not"
        return f"it shut itself down, or a start did not finish; {cure}"
    return lease.cause if state is State.CUT else ""


def _describe(mount: Mount) -> str:
    return f"{mount.host_path} at {mount.guest_path or mount.host_path}{'' if mount.writable else ', read-only'}"


def _waiting(store: Store) -> tuple[Waiting, ...]:
    return tuple(
        Waiting(each.id, each.entries) for each in proposals.read(store) if each.state is ProposalState.PENDING
    )


def _status(instance: Instance, lease: LeaseStatus) -> Status:
    store, found = instance.store, instance.damage()
    state, quarantine = state_of(instance.paths, instance.backend, lease.open, bool(found)), store.quarantine()
    status = Status(
        name=instance.name,
        state=state,
        cause="; ".join(filter(None, (quarantine.cause if quarantine else "", damage.describe(found)))),
        power=instance.backend.power(instance.name),
        incident=quarantine.incident if quarantine else "",
        incident_report=str(incident.shared_report(store, quarantine)) if quarantine and not quarantine.pause else "",
        usage=lease.usage,
        sessions=tuple(f"{each.number}: {each.command}" for each in sessions.living(instance.paths)),
        proposals=files.unless_damaged(lambda: _waiting(store)) or (),
    )
    return files.unless_damaged(lambda: _with_declaration(status, instance, lease)) or status


def _with_declaration(status: Status, instance: Instance, lease: LeaseStatus) -> Status:
    record, revision = instance.store.record(), instance.store.revision()
    sandbox, machine = record.sandbox, instance.machine(record, revision.hash)
    account = account_of(record, revision)
    return replace(
        status,
        cause=status.cause or _cause(record, status.state, lease),
        owner=record.owner.name,
        template=record.origin.template if record.origin else "",
        folder=record.origin.folder if record.origin else "",
        backend=sandbox.backend,
        type=sandbox.type,
        image=sandbox.image,
        agent=sandbox.agent,
        login=account.state.value if account else "",
        account=account.name if account else "",
        hash=revision.hash,
        base_hash=revision.base_hash,
        revision=revision.digest,
        orphan=record.orphan,
        created=record.created,
        expires=record.expires,
        open_until=revision.opened,
        grants=tuple(f"{grant.id}: {' '.join(map(str, grant.rules))}" for grant in revision.grants),
        cpus=machine.cpus,
        memory=machine.memory,
        disk=machine.disk,
        processes=machine.processes,
        workspace=with_name(sandbox.workspace.host_path, instance.name) if sandbox.workspace else "",
        mounts=tuple(with_name(_describe(mount), instance.name) for mount in sandbox.profile.mounts),
        ports=tuple(f"{port.listener} to {port.guest}" for port in revision.ports),
        credentials=renewal.troubles(instance),
    )
