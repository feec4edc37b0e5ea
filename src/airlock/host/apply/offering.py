"""A playbook's part in templates: checking and storing each, and what its sandboxes are to be from then on."""

from collections.abc import Mapping
from dataclasses import replace

from airlock.host import files, layout, owner
from airlock.host.apply import change
from airlock.host.apply.admission import unenforceable
from airlock.host.apply.change import REFUSALS, Host
from airlock.host.guest.agents import INSTALLERS
from airlock.host.operations.entry import TERMINAL_VARIABLES
from airlock.host.state import offers, templates
from airlock.host.state.offers import Offer
from airlock.host.state.origin import Origin
from airlock.host.state.store import Record, Store
from airlock.host.state.templates import Stored
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.clouds import CLOUD_KEYS, key_variables
from airlock.library.compiler import Outcome, draft, secrets_required, secrets_wanted, template_label, template_plan
from airlock.library.policy import Canaries
from airlock.library.profile import AGENTS, Sandbox, Template, held_login


def declare(host: Host, template: Template, given: Mapping[str, str], check: bool) -> tuple[Stored, Outcome]:
    """One that is refused is stored too, and runs for nobody: its old policy may be wider than the operator wants."""
    template, old = replace(template, users=template.users or (host.user,)), templates.load(template.name)
    sandbox, label = template.sandbox, template_label(template.name)
    command = INSTALLERS[sandbox.agent].command if sandbox.agent else ""
    login = sandbox.agent if held_login(sandbox.agent, sandbox.agent_auth, sandbox.guard) else ""
    offer = Offer(template.name, template.users, template.max_sandboxes, command, login=login)
    try:
        new = _checked(host, Stored(template, old.secrets if old else {}, offer), given)
    except REFUSALS as error:
        new = replace(old or Stored(template, {}), template=template, offer=replace(offer, refused=str(error)))
        outcome = Outcome(label, error=f"{error}\nmeanwhile nobody can run it")
    else:
        before = (old.template, old.revision) if old and not old.offer.refused else None
        lines = template_plan(before, (template, new.revision), host.network, host.site.registries)
        lines += _secret_lines(old.secrets if old else {}, new.secrets)
        outcome = Outcome(label, False, tuple(lines), new.revision.hash, warning=_unknown_users(template))
    is_stored = old and files.render(old) == files.render(new)
    if not check:
        path = layout.template(template.name)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.save(path, new)
    return new, replace(outcome, changed=not is_stored)


def withdraw(name: str, check: bool) -> Outcome:
    if not check:
        files.remove(layout.template(name))
    return Outcome(template_label(name), True, ("- loses every user: it is no longer in the inventory",))


def following(template: Template, record: Record, has_guest: bool) -> Sandbox:
    """A sandbox that was made from the template, as it is now to be. It keeps what only a new guest could change."""
    assert record.origin
    old = record.sandbox
    new = template.sandbox_for(old.name, record.owner.name, record.origin.folder, record.origin.live)
    if not (has_guest and record.guest.handed_over):
        return new
    resources = new.profile.resources
    if resources.with_defaults().disk_size < record.guest.build.disk:
        resources = replace(resources, disk_size=record.guest.build.disk)
    profile = replace(new.profile, packages=old.profile.packages, resources=resources)
    ceilings = [each.guard.max_model_requests for each in (old, new) if each.guard.max_model_requests is not None]
    guard = replace(new.guard, max_model_requests=min(ceilings, default=None))  # it is never raised in a sandbox's life
    return replace(new, image=old.image, type=old.type, setup=old.setup, profile=profile, guard=guard)


def secrets_for(stored: Stored, origin: Origin) -> dict[str, str]:
    own = key_variables(stored.template.sandbox) if origin.own_key else ()
    return {name: value for name, value in stored.secrets.items() if name not in own}


def update_sudoers() -> None:
    def users() -> list[str]:
        records = (files.unless_damaged(Store(paths).find_record) for paths in layout.sandboxes())
        owners = [f"#{record.owner.uid}" for record in records if record]
        return [*owners, *(user for offer in offers.all_offers() for user in offer.sudo_users())]

    keys = {name for agent in AGENTS.values() for name in map(agent.variable, ("api_key", "token")) if name}
    owner.update_sudoers(users, {*keys, *CLOUD_KEYS, *TERMINAL_VARIABLES})


def _checked(host: Host, stored: Stored, given: Mapping[str, str]) -> Stored:
    """The agent's key alone may be missing, since each user can bring their own."""
    sandbox = stored.template.sandbox
    if reasons := list(unenforceable(sandbox)):
        raise Failure("\n".join(reasons))
    revision = draft(sandbox, host.site, host.network)
    required, key = secrets_required(sandbox, revision), key_variables(sandbox)
    kept = Vault(stored.secrets).without(key)  # a key that users share is withdrawn by leaving it out
    vault = kept.refilled(given, secrets_wanted(sandbox, revision, host.site), Canaries())
    vault.require(required - {*key})
    first, *parts = key if required & {*key} else ("",)
    offer = replace(stored.offer, key_variable=first, key_parts=tuple(parts))
    return Stored(stored.template, vault.values, offer, revision)


def _secret_lines(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        *(f"+ gains secret: {name}, for every user" for name in sorted(new.keys() - old.keys())),
        *(f"- loses secret: {name}, for new sandboxes" for name in sorted(old.keys() - new.keys())),
        *(f"~ sets secret: a new value for {name}" for name in change.rotated(Vault(old), Vault(new))),
    ]


def _unknown_users(template: Template) -> str:
    """No failure, or one person's leaving would shut out all the others."""
    unknown = [name for name in template.users if not offers.sudo_user(name)]
    return f"this host has no {', '.join(unknown)}; correct users, or run site.yml once they exist" if unknown else ""
