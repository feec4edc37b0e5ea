"""A guest's first boot, under a policy that allows only what installing needs. There is no open window.

A guest that was copied from a prepared image needs none: the image's builder has had it.
"""

from collections.abc import Iterable
from contextlib import suppress

from airlock.host import progress
from airlock.host.guest.discovery import discover_registries, image_registries
from airlock.host.guest.packages import WORKSPACE_TOOLS, programs_among
from airlock.host.guest.provisioning import SETUP_PRESETS, create_user, provisioning_needs, run_setup
from airlock.host.guest.shell import GuestError, Shell
from airlock.host.network.addresses import host_network
from airlock.host.operations import spending
from airlock.host.operations.instance import Instance
from airlock.host.operations.provision import await_boot, configure_guest, missing_packages
from airlock.host.state.states import Step
from airlock.host.state.store import Store, load_site
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.compiler import draft, provisioning_revision, unresolved
from airlock.library.policy import AllowRule, Revision
from airlock.library.profile import Sandbox, needed_registries


def first_boot(instance: Instance) -> None:
    """Can be repeated from the top until the guest is handed over."""
    instance.require(Step.PROVISION)
    store, record = instance.store, instance.store.record()
    if record.guest.prepared:
        if unknown := unresolved(record.sandbox, record.site(load_site()).registries):
            _discover(store, unknown, None)
        own = _own_revision(store)
        instance.switch(own)
        spending.begin(instance.paths, own)
    elif record.origin:
        raise Failure(f"{instance.name} was not made from a prepared image; `airlock rm` it, and run site.yml")
    elif _has_software(record.sandbox) or unresolved(record.sandbox, load_site().registries):
        install(instance)
        instance.stop()
        instance.switch(_own_revision(store))
    else:
        _boot(instance, _own_revision(store))
    if not record.guest.prepared:
        instance.flush()
    store.progress(handed_over=True)


def install(instance: Instance) -> None:
    """Packages, then the agent, then `setup`. It leaves the guest running under the provisioning policy."""
    store, shell = instance.store, Shell(instance.backend, instance.name)
    image = _boot(instance, _provisioning_revision(store))
    if image:  # one that has what a private copy needs takes no package manager or registry for it
        store.progress(packages=programs_among(image, WORKSPACE_TOOLS))
    sandbox, packages = store.record().sandbox, missing_packages(store.record(), shell)
    presets, rules = provisioning_needs(shell, sandbox.agent, packages, sandbox.setup)
    _discover(store, [*unresolved(sandbox, {}), *needed_registries(presets)], image)
    if sandbox.setup:
        presets += _known_among(store, SETUP_PRESETS, image)
    _own_revision(store)  # a contradiction shows before the long part
    if presets:
        instance.switch(_provisioning_revision(store, dict.fromkeys(presets), rules))
    if software := [*packages, *filter(None, [sandbox.agent])]:
        progress.tell(f"installing {', '.join(software)}")
    configure_guest(instance)
    if sandbox.setup:
        progress.tell("running setup")
        run_setup(shell, sandbox.setup)
        from airlock.host.home import from_setup  # only here, so that `airlock run` does not wait for it to load

        from_setup.note(shell)


def _has_software(sandbox: Sandbox) -> bool:
    return bool(sandbox.agent or sandbox.profile.packages or sandbox.setup)


def _boot(instance: Instance, revision: Revision) -> Shell | None:
    """Gives the guest's shell if the guest is still the image as it came."""
    store, shell = instance.store, Shell(instance.backend, instance.name)
    instance.stop(force=True)
    instance.switch(revision)
    spending.begin(instance.paths, _own_revision(store))
    instance.start()
    # A first boot that is taken up again may have run a package's scripts, which must not choose what is allowed.
    image = None if store.record().guest.settings else shell
    found = image_registries(image) if image else {}  # which only reads files, so the guest boots meanwhile
    await_boot(instance, shell)
    create_user(shell)
    store.progress(discovered=found | dict(store.record().guest.discovered))
    return image


def _known_among(store: Store, presets: Iterable[str], image: Shell | None) -> list[str]:
    """A site need not have each registry that a `setup` might use."""
    known = []
    for preset in presets:
        with suppress(GuestError):
            _discover(store, [preset], image)
            known.append(preset)
    return known


def _discover(store: Store, presets: Iterable[str], image: Shell | None) -> None:
    record = store.record()
    unknown = [name for name in presets if name not in record.site(load_site()).registries]
    store.progress(discovered={**record.guest.discovered, **discover_registries(store.name, unknown, image)})


def _own_revision(store: Store) -> Revision:
    record = store.record()
    return draft(record.sandbox, record.site(load_site()), host_network())


def _provisioning_revision(store: Store, presets: Iterable[str] = (), rules: Iterable[AllowRule] = ()) -> Revision:
    record = store.record()
    site, sandbox = record.site(load_site()), record.sandbox
    revision = provisioning_revision(
        sandbox.guard,
        sandbox.profile.network,
        site.boundary,
        site.registries,
        presets=presets,
        rules=rules,
        host_network=host_network(),
    )
    Vault.of(store).require(revision.secret_names)
    return revision
