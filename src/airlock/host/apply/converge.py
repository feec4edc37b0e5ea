"""The instance modules: bring each instance to what was declared, and say which steps that takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from airlock.host import backends, files
from airlock.host.apply import preparing, stocking, tightening
from airlock.host.apply.change import REFUSALS
from airlock.host.apply.preparing import Preparer, Want
from airlock.host.backends.interface import Power
from airlock.host.guest.shell import GuestError
from airlock.host.journal import Journal
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status
from airlock.host.operations import (
    agent,
    damage,
    endings,
    first_boot,
    lifecycle,
    private_copy,
    provision,
    quarantine,
    renewal,
)
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state.boot import Wiring
from airlock.host.state.images import Recipe
from airlock.host.state.states import State, Step
from airlock.host.state.store import Build, Record
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure, asking_once
from airlock.library.compiler import Outcome, Site
from airlock.library.profile import Sandbox, Template


@dataclass(frozen=True)
class Request:
    sandboxes: tuple[Sandbox, ...]
    user: str
    check: bool
    templates: tuple[Template, ...] = ()
    site: Site | None = None  # for a plan, in which guard_config stores none


@dataclass(frozen=True)
class Action:
    lines: tuple[str, ...]
    take: Callable[[], object] | None = None  # None for a remark


def converge(request: Request) -> list[Outcome]:
    """One sandbox's failure stops no other. Removals and stops go first, since they free ports."""
    ordered = sorted(request.sandboxes, key=lambda sandbox: sandbox.state == "started")
    stopped = {sandbox.name: _stop_if_tightened(sandbox, request) for sandbox in ordered}
    preparer = Preparer(request.check, request.site)
    outcomes = [_converge(sandbox, request, preparer) for sandbox in ordered]
    outcomes = [replace(outcome, lines=stopped[outcome.name] + outcome.lines) for outcome in outcomes]
    return outcomes + stocking.stock(preparer, request.templates, request.sandboxes)


def _stop_if_tightened(sandbox: Sandbox, request: Request) -> tuple[str, ...]:
    """Before any guest is waited for, so that none can keep a mount open for its neighbour by stalling."""
    if sandbox.state == "absent" or request.check:
        return ()
    with suppress(*REFUSALS), lifecycle.holding(SandboxPaths(sandbox.name), sandbox.backend) as instance:
        if tightening.runs_with_more(instance, sandbox) and instance.store.record().sandbox == sandbox:
            instance.stop()
            return ("stop it, since it loses a mount or nesting",)
    return ()  # a failure shows again in its turn


def _converge(sandbox: Sandbox, request: Request, preparer: Preparer) -> Outcome:
    paths = SandboxPaths(sandbox.name)
    try:
        with files.locked(paths.converge_lock), lifecycle.holding(paths, sandbox.backend) as instance:
            return take_steps(instance, sandbox, request, preparer)
    except REFUSALS as error:
        return Outcome(sandbox.name, error=str(error))


def take_steps(instance: Instance, sandbox: Sandbox, request: Request, preparer: Preparer | None = None) -> Outcome:
    """The caller holds its `converge_lock` too."""
    outcome, preparer = Outcome(sandbox.name), preparer or Preparer(request.check, request.site)
    troubles: list[str] = []
    instance.stop_cause = endings.BY_WANTED_STATE.get(sandbox.state, "")
    try:
        for action in _plan(instance, sandbox, request, preparer):
            changed = outcome.changed or bool(action.take)
            outcome = replace(outcome, changed=changed, lines=outcome.lines + action.lines)
            if action.take and not request.check:
                action.take()
        if not request.check and sandbox.state == "started":
            renewal.catch_up(instance)
            troubles = [f"credential {each}" for each in renewal.troubles(instance)]
        revision = files.unless_damaged(instance.store.revision) if instance.paths.exists() else None
        outcome = replace(outcome, hash=revision.hash if revision else "")
    except REFUSALS as error:
        if isinstance(error, GuestError) and sandbox.state == "started" and _is_merely_full(instance):
            troubles = [f"its disk is full, so only its policy is current; delete files or raise diskSize: {error}"]
            outcome = replace(outcome, hash=instance.store.revision().hash)
        else:
            outcome = replace(outcome, error=str(error))
    return replace(outcome, warning="\n".join(filter(None, [preparer.take_warning(), *troubles])))


def _is_merely_full(instance: Instance) -> bool:
    """A guest that fills its own disk must not fail the host's play. The next one tries its steps again."""
    with suppress(*REFUSALS):
        return instance.store.record().guest.handed_over and instance.backend.is_full(instance.name)
    return False


def _plan(instance: Instance, sandbox: Sandbox, request: Request, preparer: Preparer) -> Iterator[Action]:
    """No guest is down, or kept running, for the time that its new agent's image takes.

    The sandbox is unlocked meanwhile, so each part is worked out once the one before it is taken.
    """
    parts = [_agent_image_actions, _actions]
    for part in parts if sandbox.state == "started" else reversed(parts):
        with asking_once():
            actions = list(part(instance, sandbox, request, preparer))
        yield from actions


def _agent_image_actions(
    instance: Instance, sandbox: Sandbox, request: Request, preparer: Preparer
) -> Iterator[Action]:
    """Also for one that is stopped, which gets the agent at its next start."""
    record = files.unless_damaged(instance.store.find_record)
    if not record or sandbox.state == "absent" or not (request.check or record.sandbox == sandbox):
        return
    if not agent.is_due(record := replace(record, sandbox=sandbox)) or record.has_expired() or record.overdue:
        return
    if instance.state() in (State.STOPPED, State.CUT, State.OPEN) and not instance.rebuild_reasons(record, sandbox):
        yield from _image_actions(instance, Want.for_agent(record, preparer.site), preparer)


def _actions(instance: Instance, sandbox: Sandbox, request: Request, preparer: Preparer) -> Iterator[Action]:
    record, state = files.unless_damaged(instance.store.find_record), instance.state()
    if sandbox.state == "absent":
        instance.require(Step.REMOVE)
        if instance.paths.exists():
            steps = (*_keep_work_lines(record), "remove the instance, its snapshots and its secrets")
            yield Action(steps, partial(lifecycle.remove, instance, force=sandbox.force))
    elif state is State.DAMAGED:
        if not request.check:  # in a plan, guard_config has said how it would be repaired
            raise Failure(damage.describe(instance.damage()))
    elif not request.check and (record is None or record.sandbox != sandbox):
        raise Failure("it is not what guard_config last stored; run that module first, with the same sandboxes")
    elif state is State.QUARANTINED:
        yield Action((f"! note: quarantined, so left as it is until `airlock release {sandbox.name}`",))
        if instance.backend.power(sandbox.name) is Power.RUNNING:
            yield Action(("freeze it again",), partial(quarantine.contain, instance))
    elif record is None or state is State.ABSENT or instance.rebuild_reasons(record, sandbox):
        yield from _create_actions(instance, sandbox, record, preparer, resumes=False)
    elif state is State.PROVISIONING:
        # A copy is quickly made again, and a setup must not find what it left half done.
        # One with no airlock may have lost power, and with it any part of what was written into it.
        is_disposable = record.guest.prepared or sandbox.setup or record.guest.build.setup
        resumes = instance.paths.watched.exists() and not is_disposable
        yield from _create_actions(instance, sandbox, record, preparer, resumes)
    elif record.has_expired() or record.overdue:  # a start now would interrupt the keeping of its work
        yield Action(("! note: its ttl has ended, so it is left as it is; the run after its removal creates it anew",))
    else:
        owner = Owner.named(sandbox.owner or request.user)
        grown = replace(record.guest, build=replace(record.guest.build, disk=Build.of(sandbox).disk))
        record = replace(record, sandbox=sandbox, owner=owner, guest=grown)
        yield from _update_actions(instance, record)


def _keep_work_lines(record: Record | None) -> tuple[str, ...]:
    copy = record and record.guest.copy
    return (f"keep the work in its copy of {copy.host_path}, for `airlock fetch`",) if copy else ()


def _image_actions(instance: Instance, want: Want, preparer: Preparer) -> Iterator[Action]:
    def prepare() -> None:
        secrets = Vault.of(instance.store).values
        with instance.unlocked():  # or a running sandbox's quarantine and policy would wait for an installation
            preparer.prepare(want, secrets, Journal.of(instance.paths))

    record = instance.store.find_record()
    if not (record and record.origin) and (step := preparer.plan(want)):  # `airlock run` never installs
        yield Action((step,), prepare)


def _create_actions(
    instance: Instance, sandbox: Sandbox, record: Record | None, preparer: Preparer, resumes: bool
) -> Iterator[Action]:
    recipe = Recipe.of(sandbox, preparer.site, record.tools if record else ())
    is_copied = not resumes and preparing.applies_to(recipe)
    if not resumes:
        yield from _image_actions(instance, Want(recipe, sandbox), preparer)
        exists = instance.backend.power(sandbox.name)
        old = (*_keep_work_lines(instance.store.find_record()), "delete the old instance") if exists else ()
        yield Action((*old, f"create a {sandbox.type} from {sandbox.image}"), partial(lifecycle.create, instance))
    step = f"provision it with {', '.join(recipe.software)}" if recipe.software else "provision it"
    if is_copied:
        step = f"give it {', '.join(recipe.software)} from the prepared image"
    yield Action((step,), partial(first_boot.first_boot, instance))
    if sandbox.state == "started":
        yield Action(("start it", *private_copy.copying(sandbox)), partial(lifecycle.start, instance))
    else:
        yield Action(("stop it",), partial(lifecycle.stop, instance))
    if not backends.named(sandbox.backend).enforces_disk_size():
        yield Action(("! note: this host's pool cannot limit the size of its disk",))


def _update_actions(instance: Instance, record: Record) -> Iterator[Action]:
    backend, name, revision = instance.backend, instance.name, instance.store.revision()
    wanted, running = record.sandbox.state == "started", backend.power(name) is not Power.STOPPED
    boot = instance.booted()
    machine = instance.machine(record, revision.hash, boot.disks if boot else None)
    drift = backend.drift(machine)
    restart = running and wanted and _restart_cause(instance, record, any(each.needs_restart for each in drift))
    if private_copy.is_outdated(record):
        yield Action(_keep_work_lines(record), partial(private_copy.give_up, instance))
    if not wanted and (running or boot or record.running):
        yield Action(("stop it",), partial(lifecycle.stop, instance))
    if restart:
        yield Action((f"stop it, since {restart}",), instance.stop)
    stays_up = running and wanted and not restart
    if drift:
        settled = machine if stays_up else replace(machine, disks=())
        yield Action(tuple(f"~ sets {each}" for each in drift), partial(backend.define, settled))
    if wanted:
        steps = _repairs(instance, record) if stays_up else ["start it"]
        if steps := steps + provision.pending(record, revision, Vault.of(instance.store)):
            yield Action(tuple(steps), partial(lifecycle.start, instance))


def _restart_cause(instance: Instance, record: Record, drifted: bool) -> str:
    boot = instance.booted()
    if private_copy.is_outdated(record):
        return "its workspace changed"
    if boot and boot.wiring != (wiring := Wiring.of(record, instance.store.revision())):
        if replace(boot.wiring, guards_checkouts=True) == wiring:
            return "its mounts get stricter: all of a checkout's .git is read-only, and agents' logins are denied"
        return "its mounts, owner or link changed"
    if not lifecycle.is_intact(instance):
        return "its link is lost"
    return "a setting cannot change while it runs" if drifted else ""


def _repairs(instance: Instance, record: Record) -> list[str]:
    lease = lease_status.lease_statuses([instance.name])[instance.name]
    found = {
        "thaw it": instance.backend.power(instance.name) is Power.FROZEN,
        f"restore its lease ({lease.cause})": not lease.open,
        "start it at boot": not record.running,
    }
    return [step for step, needed in found.items() if needed]
