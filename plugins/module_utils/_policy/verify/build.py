"""Making a Revision to apply. Every way runs the verifier."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..._profile.allow import AllowRule
from ..._profile.network import Dns, Network
from ..._profile.presets import PRESETS, expand_presets
from ..._profile.registries import Registry
from ..schema.agents import is_tunnelled, takes_model
from ..schema.boundary import Boundary, HostNetwork
from ..schema.config import GuardConfig
from ..schema.l7 import L7
from ..schema.revision import Grant, Revision
from .contradictions import Contradiction, Contradictory
from .templates import Assembly
from .verifier import verify

_NO_HOST = HostNetwork()


def build_revision(
    guard: GuardConfig,
    network: Network,
    boundary: Boundary,
    registries: Mapping[str, Registry],
    *,
    agent: str = "",
    agent_auth: str = "api_key",
    grants: Iterable[Grant] = (),
    opened: float | None = None,
    host_network: HostNetwork = _NO_HOST,
    stand_in: str = "",
) -> Revision:
    """Raises Contradictory, but not over a name under `stand_in`. The caller leaves out grants that have expired."""
    assembly = Assembly(guard, network, registries, agent, agent_auth)
    revision = _amended(assembly.revision(boundary), grants, opened)
    return _verified(revision, host_network, assembly.found, stand_in)


def amend(revision: Revision, host_network: HostNetwork, *, grants: Iterable[Grant], opened: float | None) -> Revision:
    """The same policy with these grants and this open window in place of its own. Raises Contradictory."""
    return _verified(_amended(revision, grants, opened), host_network)


def provisioning_revision(
    guard: GuardConfig,
    network: Network,
    boundary: Boundary,
    registries: Mapping[str, Registry],
    *,
    presets: Iterable[str],
    rules: Iterable[AllowRule] = (),
    host_network: HostNetwork = _NO_HOST,
) -> Revision:
    """For the first boot: the registries and the installer, with no credential but a registry's own.

    It keeps the sandbox's resolvers, denyLAN and timeout. No user code has run, so it decrypts a registry that has
    a credential without asking for intercept_ack.
    """
    installing = Network(tuple(rules), tuple(presets), network.deny_lan, dns=Dns(network.dns.servers))
    settings = GuardConfig(watchdog_timeout_ms=guard.watchdog_timeout_ms, l7=L7(intercept=True), origin="provisioning")
    revision = build_revision(settings, installing, boundary, registries, host_network=host_network)
    return replace(revision, provisioning=True)


def presets_in_use(
    guard: GuardConfig, network: Network, agent: str = "", agent_auth: str = "api_key"
) -> tuple[str, ...]:
    """The presets that building this sandbox's revision expands; `needed_registries` of them must be resolved first."""
    tunnelled = [agent] if takes_model(guard) and is_tunnelled(agent, agent_auth, guard) else []
    allowed = network.presets(built_in=takes_model(guard) and guard.template != "model_only")
    return expand_presets([*allowed, *tunnelled, *(entry for entry in guard.download_only if entry in PRESETS)])


def _amended(revision: Revision, grants: Iterable[Grant], opened: float | None) -> Revision:
    return replace(revision, grants=tuple(sorted(grants, key=lambda grant: grant.id)), opened=opened)


def _verified(
    revision: Revision, host_network: HostNetwork, found: Iterable[Contradiction] = (), stand_in: str = ""
) -> Revision:
    found = [*found, *verify(revision, host_network)]
    if contradictions := [each for each in found if not (stand_in and stand_in in str(each))]:
        raise Contradictory(contradictions)
    return revision
