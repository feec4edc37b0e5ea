"""The module guard_config: put in force all that the inventory declares for this host, and say what that changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from airlock.host import files, layout
from airlock.host.apply import change, offering, tightening
from airlock.host.apply.change import REFUSALS
from airlock.host.apply.repair import lost_declaration, repair
from airlock.host.files import Damaged, TooNew
from airlock.host.journal import EventType, HostEvent
from airlock.host.layout import SandboxPaths
from airlock.host.network import units
from airlock.host.network.addresses import host_network
from airlock.host.operations import damage, lifecycle, unused_logins
from airlock.host.operations.instance import Instance
from airlock.host.state import claims
from airlock.host.state.images import is_builder
from airlock.host.state.store import Store, load_site
from airlock.host.state.templates import Stored
from airlock.library.backend import Failure, asking_once
from airlock.library.compiler import (
    Contradictory,
    Deployment,
    Outcome,
    Site,
    plan,
    template_label,
)
from airlock.library.profile import Sandbox


@dataclass(frozen=True, repr=False)
class Request:
    deployment: Deployment
    secrets: Mapping[str, Mapping[str, str]]  # by sandbox or template label, by variable
    user: str  # who connected, and so owns the sandboxes that name no owner
    check: bool


class Declaration:
    def __init__(self, request: Request) -> None:
        self._request, self._site = request, request.deployment.site
        self._network, self._listed = host_network(), {sandbox.name for sandbox in request.deployment.sandboxes}
        self._host = change.Host(self._site, self._network, request.user, request.deployment.recreate, self._unlisted())
        self._templates: dict[str, Stored] = {}

    def run(self) -> list[Outcome]:
        """One sandbox's refusal holds up no other's policy: a guest can cause one, by spoiling its own folders."""
        sandboxes = self._request.deployment.sandboxes
        site_changed = _is_news(self._site)
        if not self._request.check:
            for path, kind in damage.host_documents().items():
                files.unless_damaged(partial(files.mend, path, kind))
            files.save(layout.settings(), self._site)
            for sandbox in sandboxes:
                self._free_ports(sandbox)
        offered = self._offer_templates()
        outcomes = [self._try(each.name, partial(self._listed_one, each), each.backend) for each in sandboxes]
        # Looked for only now, so that one which `airlock run` makes meanwhile is either found or has the new template.
        others = [self._try(paths.name, self._unlisted_one) for paths in self._unlisted()]
        if any(outcome.error for outcome in (*offered, *outcomes, *others)):
            outcomes = list(map(self._stop_if_tightened, sandboxes, outcomes))
        if not self._request.check:
            offering.update_sudoers()
            unused_logins.sweep()
        return [replace(each, changed=each.changed or site_changed) for each in (*offered, *outcomes, *others)]

    def _unlisted(self) -> list[SandboxPaths]:
        return [paths for paths in layout.sandboxes() if not (paths.name in self._listed or is_builder(paths.name))]

    def _offer_templates(self) -> list[Outcome]:
        request, outcomes = self._request, []
        for template in request.deployment.templates:
            secrets = request.secrets.get(template_label(template.name), {})
            self._templates[template.name], outcome = offering.declare(self._host, template, secrets, request.check)
            outcomes.append(outcome)
        dropped = (name for name in layout.templates() if name not in self._templates)
        return outcomes + [offering.withdraw(name, request.check) for name in dropped]

    def _free_ports(self, sandbox: Sandbox) -> None:
        """Before any is published, since one may pass from this sandbox to another."""
        paths = SandboxPaths(sandbox.name)
        revision = files.unless_damaged(Store(paths).revision)
        if paths.watched.exists() and (not revision or set(revision.ports) - set(sandbox.profile.network.ports)):
            with lifecycle.holding(paths):
                units.unpublish(paths)

    def _try(self, name: str, step: Callable[[Instance], Outcome], backend: str = "") -> Outcome:
        try:
            with lifecycle.holding(SandboxPaths(name), backend) as instance:
                return step(instance)
        except REFUSALS as error:
            return Outcome(name, error=str(error))

    def _listed_one(self, sandbox: Sandbox, instance: Instance) -> Outcome:
        if sandbox.state == "absent":
            self._apply_boundary(instance)  # it stays, if it is quarantined
            if self._templates and not self._request.check:
                claims.reserve(instance.paths)  # or each play would remove a user's sandbox of that name
            return self._removal(instance)
        if (record := files.unless_damaged(instance.store.find_record)) and record.origin:
            cure = f"choose another, or remove that one with `airlock rm {sandbox.name}`, which keeps its work"
            theirs = self._unlisted_one(instance)
            return replace(theirs, error=f"{record.owner.name} made a sandbox of this name with `airlock run`; {cure}")
        return self._declare(instance, sandbox, self._request.secrets.get(sandbox.name, {}))

    def _unlisted_one(self, instance: Instance) -> Outcome:
        """A user's sandbox follows its template. A user can cause a refusal, so that must not fail the play."""
        record = files.unless_damaged(instance.store.find_record)
        stored = self._templates.get(record.origin.template) if record and record.origin else None
        if not (record and record.origin and stored and stored.offer.admits(record.owner)):
            return self._orphan(instance)
        sandbox = offering.following(stored.template, record, bool(instance.backend.power(instance.name)))
        try:
            outcome = self._declare(instance, sandbox, offering.secrets_for(stored, record.origin))
        except REFUSALS:  # the host's own failure: it may still have its old policy
            if not self._request.check and tightening.is_running(instance):
                lifecycle.stop(instance)
            raise
        if outcome.error and not self._request.check:
            instance.paths.ready.unlink(missing_ok=True)  # so that its next `airlock run` says why
            tightening.lower_allowances(instance, sandbox)
        outcome = replace(outcome, changed=outcome.changed and record.guest.handed_over)
        return self._stopped_if_tightened(sandbox, replace(outcome, error="", warning=outcome.error), instance)

    def _declare(self, instance: Instance, sandbox: Sandbox, secrets: Mapping[str, str]) -> Outcome:
        try:
            with asking_once():
                prepared = change.prepare(self._host, instance, sandbox, secrets)
        except REFUSALS as error:
            if isinstance(error, Contradictory) and instance.paths.state.exists() and not self._request.check:
                instance.store.log(HostEvent(EventType.VERIFICATION_FAILED, str(error), actor=self._request.user))
            damaged = f"\nit stays shut: {damage.describe(found)}" if (found := instance.damage()) else ""
            return self._refuse(instance, sandbox, f"{error}{damaged}")
        repairs = repair(instance, prepared.record, prepared.revision, self._request.check)
        if not self._request.check:
            change.store(self._host, instance, prepared)
        return _with_repairs(prepared.outcome, repairs)

    def _refuse(self, instance: Instance, sandbox: Sandbox, error: str) -> Outcome:
        try:
            lost = tightening.take_away(instance, sandbox, self._site, self._network, self._request.check)
            self._apply_boundary(instance)
        except REFUSALS as failure:
            raise Failure(f"{error}\nwhat the change takes away may not be in force: {failure}") from failure
        note = "\nmeanwhile it gains nothing, and loses what the change takes away" if lost else ""
        return Outcome(instance.name, bool(lost), tuple(lost), error=f"{error}{note}")

    def _stop_if_tightened(self, sandbox: Sandbox, outcome: Outcome) -> Outcome:
        """The run ends with this module, so nothing else will stop or restart a guest."""
        result = self._try(sandbox.name, partial(self._stopped_if_tightened, sandbox, outcome), sandbox.backend)
        return replace(result, error=outcome.error or result.error)

    def _stopped_if_tightened(self, sandbox: Sandbox, outcome: Outcome, instance: Instance) -> Outcome:
        record = files.unless_damaged(instance.store.find_record)
        declared = (sandbox, record.sandbox) if record else (sandbox,)
        unwanted = sandbox.state != "started" and tightening.is_running(instance)
        if not (unwanted or any(tightening.runs_with_more(instance, each) for each in declared)):
            return outcome
        if not self._request.check:
            lifecycle.stop(instance)
        why = f"its state is {sandbox.state}" if unwanted else "it loses a mount or nesting"
        return replace(outcome, changed=True, lines=(*outcome.lines, f"stop it, since {why}"))

    def _removal(self, instance: Instance) -> Outcome:
        """Only the plan: the instance's own module removes it."""
        store = instance.store
        record, revision = files.unless_damaged(store.find_record), files.unless_damaged(store.revision)
        lost = plan((record.sandbox, revision), None, self._network, {}).lines() if record and revision else []
        return Outcome(instance.name, instance.paths.exists(), tuple(lost))

    def _orphan(self, instance: Instance) -> Outcome:
        if not instance.paths.exists():
            return Outcome(instance.name)  # removed while this run waited for its lock
        store = instance.store
        if lost := lost_declaration(instance):
            remark = f"! note: an orphan, and shut until it is listed again: {lost}"
            return Outcome(instance.name, lines=(remark,), orphan=True)
        repairs = repair(instance, record := store.record(), store.revision(), self._request.check)
        if any("it restarts" in line for line in repairs):
            repairs.append(f"! note: no run starts an orphan; `airlock start {instance.name}` does")
        changed = self._apply_boundary(instance) or not record.orphan
        if not self._request.check:
            instance.store.amend(orphan=True)
            instance.paths.ready.unlink(missing_ok=True)
        remark = "! note: an orphan: no longer in the inventory, and still guarded; `state: absent` removes it"
        return _with_repairs(Outcome(instance.name, changed, (remark,), store.revision().hash, orphan=True), repairs)

    def _apply_boundary(self, instance: Instance) -> bool:
        """A sandbox that keeps its old policy still gets the host's new boundary. Tells whether that is news."""
        current = files.unless_damaged(instance.store.revision)
        if not current or not files.exists(instance.store.revision_file) or current.boundary == self._site.boundary:
            return False
        if not self._request.check:
            instance.switch(replace(current, boundary=self._site.boundary))
        return True


def _is_news(site: Site) -> bool:
    try:
        files.check(layout.settings(), Site)
    except TooNew:
        raise
    except Damaged:
        return True
    return files.render(site) != files.render(load_site())


def _with_repairs(outcome: Outcome, repairs: list[str]) -> Outcome:
    changed = outcome.changed or any(line.startswith("~") for line in repairs)
    return replace(outcome, changed=changed, lines=(*repairs, *outcome.lines))
