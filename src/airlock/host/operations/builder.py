"""Preparing an image. Callers hold the host's lock on images.

The software is installed in a *builder*: a sandbox like any other, behind its own Guard and the provisioning policy,
with its own CA and journal. It has no `env`, canary, host folder or secret but a registry's and the company proxy's. It
is never handed over, so nobody can enter it and it does not start at boot. It is scrubbed, and its instance becomes the
image.
"""

import time
from collections.abc import Mapping
from dataclasses import replace

from airlock.certificates import new_authority
from airlock.host import backends, files, layout, progress
from airlock.host.guest import agents
from airlock.host.guest.packages import WORKSPACE_TOOLS, programs_among
from airlock.host.guest.scrub import scrub
from airlock.host.guest.shell import Shell
from airlock.host.journal import Journal
from airlock.host.layout import SandboxPaths
from airlock.host.operations import first_boot, lifecycle, signatures
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state import guard_files, images
from airlock.host.state.images import Image, Recipe, Role
from airlock.host.state.states import Step
from airlock.host.state.store import Build, Guest, Record, load_site
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.policy import Canaries, GuardConfig
from airlock.library.profile import Dns, Network, ProfileSpec, Sandbox
from airlock.protocol.guard_state import Totals

_OWNER = Owner("root", "/root", 0, 0)  # it has no host folder, so these ids are never mapped into it


def prepare(recipe: Recipe, asking: Sandbox, secrets: Mapping[str, str], journal: Journal | None) -> Image:
    """A base image that `asking` would refuse is never booted. Its `journal`, if it has one, tells of that."""
    image_id, started = images.new_id(), time.time()
    paths, backend = SandboxPaths(Role.BUILDER.of(image_id)), backends.named(recipe.backend)
    progress.tell(f"preparing {recipe}")
    base, reference = backend.image_digest(recipe.image, recipe.type == "virtual-machine")
    signatures.require_if_asked(journal or Journal.of(paths), base, asking)
    layout.images().mkdir(mode=0o700, exist_ok=True)
    with lifecycle.holding(paths, recipe.backend) as builder:
        try:
            _declare(builder, _sandbox(paths.name, recipe, reference, asking), secrets)
            image = _build(builder, Image(recipe, image_id, base, started))
        except Failure as failure:
            raise Failure(f"{failure}\n`airlock logs {paths.name}` shows what Guard allowed and refused") from failure
        finally:
            if paths.exists() and not files.exists(paths.quarantine):
                lifecycle.remove(builder)
    if old := images.load(recipe.key):  # `airlock run` needs these from the moment that the image is there
        image = replace(image, host_registries=old.host_registries)
    images.save(image)
    progress.tell(f"prepared it in {time.time() - started:.0f} s")
    return image


def _sandbox(name: str, recipe: Recipe, base: str, asking: Sandbox) -> Sandbox:
    """Resources and the watchdog's timeout leave no trace in an image."""
    network = Network(deny_lan=recipe.deny_lan, dns=Dns(recipe.dns_servers))
    return Sandbox(
        name=name,
        backend=recipe.backend,
        type=recipe.type,
        image=base,
        profile=ProfileSpec(network, asking.profile.resources, packages=recipe.packages),
        guard=GuardConfig(watchdog_timeout_ms=asking.guard.watchdog_timeout_ms),
        agent=recipe.agent,
        agent_version=recipe.agent_version,
        setup=recipe.setup,
    )


def _declare(builder: Instance, sandbox: Sandbox, secrets: Mapping[str, str]) -> None:
    site = load_site()
    users = (*site.registries.values(), site.boundary.upstream_proxy)
    vault = Vault().refilled(secrets, [each.credential for each in users if each], Canaries())
    builder.store.save(Record(sandbox, _OWNER, time.time(), Guest(Build.of(sandbox))))
    files.save(builder.store.secrets_file, replace(vault, authority=new_authority("a prepared image")))
    guard_files.write_spent(builder.paths, Totals())


def _build(builder: Instance, image: Image) -> Image:
    shell, shelf = Shell(builder.backend, builder.name), builder.backend.images
    assert shelf
    lifecycle.create_from_base(builder)
    first_boot.install(builder)
    if image.recipe.agent:
        agents.export_agent(shell, image.recipe.agent, images.agent_archive(image.id))
    tools = programs_among(shell, WORKSPACE_TOOLS)
    scrub(shell, Vault.of(builder.store).placeholders.values())
    builder.stop()
    with builder.store.quarantine_lock():
        builder.require(Step.PROVISION)  # one that was quarantined is evidence, and no image
        shelf.keep(builder.name, image.name)
    return replace(image, discovered=builder.store.record().guest.discovered, tools=tools)


def remove_abandoned() -> None:
    """Under the lock on images, every builder is one that a dead play left. One that is quarantined stays."""
    for paths in layout.sandboxes():
        if images.is_builder(paths.name) and not files.exists(paths.quarantine):
            with lifecycle.holding(paths) as builder:
                lifecycle.remove(builder, force=True)
