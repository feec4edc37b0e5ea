"""All that the controller declares for one host, and the policy that follows for each sandbox."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._profile.presets import needed_registries
from ..._profile.registries import Registry
from ..schema.boundary import Boundary, HostNetwork
from ..schema.credentials import AWS_SESSION, SIGV4
from ..schema.revision import Revision
from ..schema.sandbox import Sandbox
from ..schema.sandbox_template import Template
from ..verify.build import build_revision, presets_in_use
from .changes import plan
from .undiscovered import UNDISCOVERED, stand_in

IMAGES_LABEL = "prepared images"  # the name among outcomes of what is done to those that nothing uses


@dataclass(frozen=True)
class Site:
    """What holds for every sandbox of a host."""

    boundary: Boundary = field(default_factory=Boundary)
    registries: Mapping[str, Registry] = field(default_factory=dict)
    publish_address: str = "127.0.0.1"
    image_max_age: int = 7 * 86400  # seconds, after which a prepared image is prepared again


@dataclass(frozen=True)
class Deployment:
    sandboxes: tuple[Sandbox, ...] = ()
    site: Site = field(default_factory=Site)
    recreate: tuple[str, ...] = ()
    templates: tuple[Template, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """What a run did, or would do, to one sandbox or template."""

    name: str
    changed: bool = False
    lines: tuple[str, ...] = ()
    hash: str = ""
    error: str = ""
    warning: str = ""  # what the operator should see, and need not mend before the run goes on
    orphan: bool = False


def template_label(name: str) -> str:
    """Its name among outcomes. No sandbox has a space in its name."""
    return f"template {name}"


def unresolved(sandbox: Sandbox, registries: Mapping[str, Registry]) -> list[str]:
    presets = presets_in_use(sandbox.guard, sandbox.profile.network, sandbox.agent, sandbox.agent_auth)
    return [name for name in needed_registries(presets) if name not in registries]


def draft(sandbox: Sandbox, site: Site, host_network: HostNetwork, current: Revision | None = None) -> Revision:
    """The sandbox's revision, with the grants of the current one. Raises Contradictory.

    A registry that has a stand-in name here is verified once it is known.
    """
    stand_ins = {name: stand_in(name) for name in unresolved(sandbox, site.registries)}
    return build_revision(
        sandbox.guard,
        sandbox.profile.network,
        site.boundary,
        {**site.registries, **stand_ins},
        agent=sandbox.agent,
        agent_auth=sandbox.agent_auth,
        grants=current.grants if current else (),
        opened=current.opened if current else None,
        host_network=host_network,
        stand_in=UNDISCOVERED if stand_ins else "",
    )


def secrets_required(sandbox: Sandbox, revision: Revision) -> set[str]:
    """The variables without which Guard or the watcher cannot work."""
    watcher = sandbox.guard.watcher
    return {*revision.secret_names, watcher.from_env if watcher else ""} - {""}


def secrets_wanted(sandbox: Sandbox, revision: Revision, site: Site) -> set[str]:
    """Those, AWS's session token, and the ones that provisioning can use. No other secret goes to the host."""
    registries = site.registries.values() if sandbox.agent or sandbox.profile.packages or sandbox.setup else ()
    optional = {AWS_SESSION for each in revision.policy.credentials if each.type == SIGV4 and each.secret_names}
    return secrets_required(sandbox, revision) | optional | {each.credential for each in registries if each.credential}


def first_plans(deployment: Deployment) -> list[Outcome]:
    """The plan for a host that has no Airlock yet."""
    outcomes, site = [], deployment.site
    for sandbox in (each for each in deployment.sandboxes if each.state != "absent"):
        revision = draft(sandbox, site, HostNetwork())
        lines = plan(None, (sandbox, revision), HostNetwork(), site.registries).lines()
        outcomes.append(Outcome(sandbox.name, True, tuple(lines), revision.hash))
    for template in deployment.templates:
        revision = draft(template.sandbox, site, HostNetwork())
        lines = template_plan(None, (template, revision), HostNetwork(), site.registries)
        outcomes.append(Outcome(template_label(template.name), True, tuple(lines), revision.hash))
    return outcomes


def template_plan(
    old: tuple[Template, Revision] | None,
    new: tuple[Template, Revision],
    host_network: HostNetwork,
    registries: Mapping[str, Registry],
) -> list[str]:
    """Who may run it, and then the plan of a sandbox that is made from it."""
    (template, revision), was = new, old[0].users if old else ()
    users = template.users or ("the connecting user",)
    lines = [f"+ gains user: {user}" for user in users if user not in was]
    lines += [f"- loses user: {user}" for user in was if user not in users]
    if not old or old[0].max_sandboxes != template.max_sandboxes:
        lines.append(f"~ sets max_sandboxes: {f'{old[0].max_sandboxes} -> ' if old else ''}{template.max_sandboxes}")
    before = (old[0].sandbox, old[1]) if old else None
    return lines + plan(before, (template.sandbox, revision), host_network, registries).lines()
