"""Keeping a guest's settings and software current."""

import hashlib
import sys
from collections.abc import Mapping
from contextlib import nullcontext

from airlock.host import files
from airlock.host.guest import containers, first_run, ports, toolchains
from airlock.host.guest.configuration import configure
from airlock.host.guest.packages import install_packages, programs_among
from airlock.host.guest.provisioning import wait_for_network
from airlock.host.guest.settings import Settings, environment
from airlock.host.guest.shell import Shell
from airlock.host.layout import SandboxPaths
from airlock.host.operations import agent, home_files, login_files, private_copy
from airlock.host.operations.entry import Entry
from airlock.host.operations.instance import Instance
from airlock.host.state.store import Record, load_site
from airlock.host.state.vault import Vault
from airlock.library.clouds import guest_variables
from airlock.library.compiler import unresolved
from airlock.library.policy import Revision
from airlock.library.profile import WORKSPACE, Registry

_IN_PART = "in part"  # equals no digest. An empty one would mean a guest that is still as its image made it


def pending(record: Record, revision: Revision, vault: Vault) -> list[str]:
    """What `configure_guest` would do."""
    done, sandbox = record.guest, record.sandbox
    steps = [] if _has_settings(record, revision, vault) else ["write the guest's settings"]
    steps += [f"install {name}" for name in record.packages if name not in done.packages]
    steps += agent.installing(record)
    steps += login_files.pending(record, revision)
    steps += home_files.pending(record)
    return steps + (private_copy.copying(sandbox) if private_copy.is_due(record) else [])


def configure_guest(instance: Instance) -> None:
    """Settings, packages and the agent, under whichever policy is in force. The workspace waits for its own policy.

    The copy needs no network, so it is made while the guest boots. On return, the guest's network is up.
    """
    turn = instance.one_at_a_time("configure") if instance.store.record().guest.handed_over else nullcontext()
    with turn, instance.backend.making_room(instance.name):
        _configure_guest(instance, Shell(instance.backend, instance.name))


def _configure_guest(instance: Instance, shell: Shell) -> None:
    store = instance.store
    record = store.record()
    done, sandbox = record.guest, record.sandbox
    waiting = instance.unlocked if done.handed_over else nullcontext
    with waiting():
        packages = missing_packages(record, shell)
    if packages:
        _configure(instance, shell)
        with waiting():
            install_packages(shell, packages)
        instance.flush()
    store.progress(packages=tuple(dict.fromkeys([*done.packages, *record.packages])))
    if agent.is_due(record):
        _configure(instance, shell)
        with waiting():  # also since a terminal can block
            if not (is_provided := agent.provide(shell, record)):
                lacking = f"no prepared image has {sandbox.agent} {sandbox.agent_version} for its system"
                sys.stderr.write(f"airlock: {agent.keeping(instance.name)}, since {lacking}\n")
        if is_provided:
            instance.record_written(agent=sandbox.agent, agent_version=sandbox.agent_version)
    if done.handed_over and private_copy.is_due(record):
        private_copy.make(instance)
    login_files.give(instance)  # first, so that what it deletes is seeded again
    _configure(instance, shell)  # after the copy, since canary files may lie in it
    home_files.copy(instance)


def missing_packages(record: Record, shell: Shell) -> list[str]:
    """An image that has what a private copy needs gets one with no package manager or registry."""
    wanted = [name for name in record.packages if name not in record.guest.packages]
    tools = [name for name in wanted if record.sandbox.workspace and name in ("git", *record.tools)]
    there = programs_among(shell, tools) if tools else ()
    return [name for name in wanted if name not in there]


def await_boot(instance: Instance, shell: Shell) -> None:
    with instance.unlocked() if instance.store.record().guest.handed_over else nullcontext():
        wait_for_network(shell)
    instance.paths.booting.unlink(missing_ok=True)


def _configure(instance: Instance, shell: Shell) -> None:
    store = instance.store
    if instance.is_booting():
        await_boot(instance, shell)
    record, revision, vault = store.record(), store.revision(), Vault.of(store)
    if _has_settings(record, revision, vault):
        return
    if record.guest.settings:  # if this is cut short, it has neither the old ones nor the new
        store.progress(settings=_IN_PART)
    if record.guest.handed_over:
        files.save(instance.paths.entry, _entry(record, revision, vault))
    with instance.unlocked() if record.guest.handed_over else nullcontext():
        wanted = settings(record, revision, vault)
        write_settings(shell, wanted)
        is_whole = not revision.ports or ports.reach_loopback(shell)
        if _runs_containers(record):
            containers.configure(shell, wanted)
    instance.record_written(settings=_digest(record, revision, vault) if is_whole else _IN_PART)


def write_settings(shell: Shell, wanted: Settings) -> None:
    if unseeded := configure(shell, wanted):
        from airlock.host.home import from_setup  # only here, so that other sandboxes do not wait for it to load

        from_setup.seed(shell, unseeded, first_run.home_files(wanted.agent, {**wanted.env, **wanted.placeholders}))


def _has_settings(record: Record, revision: Revision, vault: Vault) -> bool:
    lacks_entry = record.guest.handed_over and not files.exists(SandboxPaths(record.sandbox.name).entry)
    return record.guest.settings == _digest(record, revision, vault) and not lacks_entry


def settings(record: Record, revision: Revision, vault: Vault) -> Settings:
    # The image's own package sources are set up already, and a toolchain that is not in use is left alone.
    in_use = {*unresolved(record.sandbox, {}), *_granted(record.guest.discovered, revision)}
    pointed = {"npm", "pypi", *in_use.intersection(toolchains.PRESETS)}
    found = {name: registry for name, registry in record.guest.discovered.items() if name in pointed}
    waits, placeholders = private_copy.is_due(record), vault.for_guest(revision)
    planted = (path for path in revision.canaries.files if not (waits and path.startswith(f"{WORKSPACE}/")))
    return Settings(
        revision=revision,
        ca_certificate=vault.authority.certificate if vault.authority else "",
        ca_bundle=revision.boundary.ca_bundle,
        placeholders=placeholders,
        env=guest_variables(record.sandbox, revision.policy, placeholders),
        registries=found | dict(load_site().registries),
        agent=record.sandbox.agent,
        planted={path: vault.canaries[path] for path in planted},
    )


def _granted(registries: Mapping[str, Registry], revision: Revision) -> list[str]:
    granted = {rule.domain for grant in revision.grants for rule in grant.rules}
    return [name for name, registry in registries.items() if registry.rules[0].domain in granted]


def _digest(record: Record, revision: Revision, vault: Vault) -> str:
    wanted = settings(record, revision, vault)
    more = (revision.ports and ports.calls(), _runs_containers(record) and tuple(containers.calls(wanted)))
    extras = (record.guest.handed_over, _entry(record, revision, vault).workspace)
    return " ".join(map(str, (wanted.digest, hashlib.sha256(repr(more).encode()).hexdigest(), *extras)))


def _runs_containers(record: Record) -> bool:
    """A builder runs none, so a prepared image has none of their settings."""
    sandbox = record.sandbox
    return record.guest.handed_over and (sandbox.nesting or sandbox.type == "virtual-machine")


def _entry(record: Record, revision: Revision, vault: Vault) -> Entry:
    mounted = any(mount.guest_path == WORKSPACE for mount in record.sandbox.profile.mounts)
    return Entry(
        environment(settings(record, revision, vault)), WORKSPACE if mounted or record.sandbox.workspace else ""
    )
