"""A guest's first boot, under a policy that allows only what installing needs. There is no open window."""

from collections.abc import Iterable

from airlock.host.guest.discovery import discover_registries, image_registries
from airlock.host.guest.provisioning import create_user, provisioning_needs, wait_for_network
from airlock.host.guest.shell import Shell
from airlock.host.network.addresses import host_network
from airlock.host.operations import spending
from airlock.host.operations.instance import Instance
from airlock.host.operations.provision import configure_guest, missing_packages
from airlock.host.state.states import Step
from airlock.host.state.store import Store, load_site
from airlock.host.state.vault import Vault
from airlock.library.compiler import draft, provisioning_revision, unresolved
from airlock.library.policy import AllowRule, Revision
from airlock.library.profile import needed_registries


def first_boot(instance: Instance) -> None:
    """Can be repeated from the top until the guest is handed over."""
    instance.require(Step.PROVISION)
    store, shell = instance.store, Shell(instance.backend, instance.name)
    sandbox = store.record().sandbox
    prepares = sandbox.agent or sandbox.profile.packages or unresolved(sandbox, load_site().registries)
    instance.stop(force=True)
    instance.switch(_provisioning_revision(store) if prepares else _own_revision(store))
    spending.begin(instance.paths, _own_revision(store))
    instance.start()
    wait_for_network(shell)
    create_user(shell)
    # A first boot that is taken up again may have run a package's scripts, which must not choose what is allowed.
    image = None if store.record().guest.settings else shell
    store.progress(discovered=(image_registries(image) if image else {}) | dict(store.record().guest.discovered))
    if prepares:
        presets, rules = provisioning_needs(shell, sandbox.agent, missing_packages(store.record(), shell))
        _discover(store, [*unresolved(sandbox, {}), *needed_registries(presets)], image)
        own = _own_revision(store)  # a contradiction shows before the long part
        if presets:
            instance.switch(_provisioning_revision(store, presets, rules))
            configure_guest(instance)
        instance.stop()
        instance.switch(own)
    store.progress(handed_over=True)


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
