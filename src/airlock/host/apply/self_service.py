"""`airlock run`: a user's sandbox, made from a template by the steps that a playbook takes.

A user chooses the template, the folder, whether that is live, the name and the agent's key. `Template.sandbox_for` puts
those into the operator's declaration, and nothing else of the user's reaches it. All is checked before anything is
stored. From then on it is an ordinary sandbox, so a run that is killed leaves it stopped or guarded, and the next one
goes on from there.

The locks are taken in this order: the user's, while a name is chosen; `run_lock`, likewise, and for as long as a run
with --rm lives; `converge_lock`, as in a play; and the sandbox's own. No user waits for a lock that another can keep.
"""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from airlock.host import files, layout
from airlock.host.apply import change, converge, offering, tightening
from airlock.host.apply.change import REFUSALS, Change
from airlock.host.journal import EventType
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.operations import images, inheritance, lifecycle, spares
from airlock.host.operations.instance import Instance
from airlock.host.operations.private_copy import KeptWork
from airlock.host.owner import Owner
from airlock.host.state import claims, offers, origin, templates
from airlock.host.state.origin import Origin
from airlock.host.state.states import State, Step, require
from airlock.host.state.store import Store, load_site
from airlock.host.state.templates import Stored
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.compiler import Outcome, Site
from airlock.library.profile import Invalid, Sandbox, parse_host_path, parse_name

NAMESAKE_SECONDS = 120


@dataclass(frozen=True)
class Request:
    user: Owner
    origin: Origin
    name: str = ""
    key: Mapping[str, str] = field(default_factory=dict, repr=False)  # by variable


@dataclass(frozen=True)
class _Declared:
    """What the operator has last said."""

    stored: Stored
    site: Site

    @classmethod
    def now(cls, request: Request) -> "_Declared":
        offers.require(request.origin.template, request.user)
        if not (stored := templates.load(request.origin.template)):
            raise Failure(f"the template {request.origin.template} cannot be read; ask the operator to run site.yml")
        return cls(stored, load_site())

    def host(self, user: Owner) -> change.Host:
        return change.Host(self.site, host_network(), user.name)


@contextmanager
def running(
    request: Request, tell: Callable[[str], None], report: Callable[[SandboxPaths, KeptWork], None]
) -> Iterator[SandboxPaths]:
    """The user's sandbox, ready to be entered. A terminal can block, so nothing is told while a play could wait."""
    _check_words(request)
    _await_namesake(request, tell)
    _sweep(request)
    with ExitStack() as to_the_end:
        with files.locked(_user_lock(request.user)):
            paths, declared = origin.find(request.user, request.origin, request.name), None
            if not paths:
                declared = _Declared.now(request)
                paths = _make(request, declared, to_the_end)
        if request.origin.temporary:
            to_the_end.callback(lambda: report(paths, _remove_temporary(paths)))
        if not paths.watched.exists():
            tell(f"{'Creating' if declared else 'Starting'} {paths.name}")
        _bring_up(paths, request, declared)
        if declared:
            spares.refill_later()
        yield paths


def follow(request: converge.Request) -> list[Outcome]:
    """A play's last step: users' running sandboxes get their template's resources and settings.

    One that is stopped gets them at its next start. A making or removal that was interrupted is finished.
    What fails is a remark, so that no user can fail the play.
    """
    outcomes, names = [], {template.name for template in request.templates}
    for paths in layout.sandboxes():
        record = files.unless_damaged(Store(paths).find_record)
        if not (record and record.origin):
            continue
        if record.origin.temporary and not request.check and _remove_abandoned(paths):
            outcomes.append(Outcome(paths.name, True, ("remove it, since its `airlock run --rm` was killed",)))
        elif outcome := _follow(paths, request, is_offered=record.origin.template in names and not record.orphan):
            outcomes.append(outcome)
    return outcomes


def _follow(paths: SandboxPaths, request: converge.Request, is_offered: bool) -> Outcome | None:
    with suppress(*REFUSALS), _lock_if_free(paths.converge_lock) as is_free, lifecycle.holding(paths) as instance:
        if is_free and _is_half_removed(instance):
            if not request.check:
                lifecycle.remove(instance, actor=request.user)
            return Outcome(paths.name, True, ("finish its removal, which was interrupted",))
        if not is_offered:
            return None
        if is_free and (tightening.is_running(instance) or not instance.store.record().guest.handed_over):
            outcome = converge.take_steps(instance, instance.store.record().sandbox, request)
            failed = [f"! note: {line}" for line in outcome.error.splitlines()]
            return replace(outcome, error="", lines=(*outcome.lines, *failed))
        if not request.check:
            paths.ready.unlink(missing_ok=True)
    return None


def _is_half_removed(instance: Instance) -> bool:
    record = instance.store.find_record()
    return bool(record and record.guest.handed_over and instance.state() is State.ABSENT)


def _remove_abandoned(paths: SandboxPaths) -> bool:
    """A temporary sandbox, if the run that made it is gone."""
    with suppress(*REFUSALS), _lock_if_free(paths.run_lock) as is_free:
        if is_free:
            _remove_temporary(paths)
            return True
    return False


def _check_words(request: Request) -> None:
    folder = request.origin.folder
    try:
        if "{{" in parse_host_path(folder):
            raise ValueError(f"{folder!r} has two braces in its name, which Airlock reads as a field; rename it")
        if request.origin.named:
            parse_name(request.name)
    except ValueError as error:
        raise Failure(str(error)) from None


def _await_namesake(request: Request, tell: Callable[[str], None]) -> None:
    """A run with --rm outlives its terminal while it removes its sandbox, and a retry may come sooner."""

    def is_in_use() -> bool:
        with files.locked(_user_lock(request.user)), _lock_if_free(paths.run_lock) as is_free:
            return not is_free

    if not (request.name and claims.is_held_by(paths := SandboxPaths(request.name), request.user) and is_in_use()):
        return
    tell(f"Waiting for the `airlock run --rm` that has {paths.name}")
    deadline = time.monotonic() + NAMESAKE_SECONDS
    while is_in_use():
        if time.monotonic() > deadline:
            raise Failure(f"an `airlock run --rm` of yours still has {paths.name}; end it, or choose another --name")
        time.sleep(0.1)


def _sweep(request: Request) -> None:
    """Those of the user's that are only waiting to be removed must not be entered, or count against the limit."""
    for paths, made in origin.made_by(request.user):
        if made.temporary:
            _remove_abandoned(paths)
        elif made.serves(request.origin) and (not request.name or request.name == paths.name):
            with lifecycle.holding(paths) as instance:
                if _is_half_removed(instance):
                    lifecycle.remove(instance, actor=request.user.name)
                elif (record := instance.store.find_record()) and record.has_expired():
                    lifecycle.expire(instance)


def _make(request: Request, declared: _Declared, to_the_end: ExitStack) -> SandboxPaths:
    """Stores it under the first name that is free."""
    user, template = request.user, declared.stored.template
    made = [paths.name for paths, each in origin.made_by(user) if each.template == template.name]
    for name in [request.name] if request.name else claims.names_for(request.origin):
        paths = SandboxPaths(name)
        if not claims.is_free(paths, user):
            continue
        if len(made) >= template.max_sandboxes:
            raise Failure(
                f"{user.name} has {len(made)} sandboxes of the template {template.name}, which is its limit;"
                f" `airlock rm NAME` removes one, and keeps its work: {', '.join(made)}"
            )
        with ExitStack() as locks:
            if locks.enter_context(_lock_if_free(paths.run_lock)) and _claim(paths, request, declared):
                if request.origin.temporary:
                    to_the_end.push(locks.pop_all())
                return paths
    if request.name in made:
        raise Failure(
            f"your sandbox {request.name} was made from another folder, or with other options;"
            f" `airlock shell {request.name}` enters it, and another --name makes a new one"
        )
    raise Failure(f"the name {request.name} is taken on this host, or was another's; choose a different --name")


def _claim(paths: SandboxPaths, request: Request, declared: _Declared) -> bool:
    user, template, host = request.user, declared.stored.template, declared.host(request.user)
    with lifecycle.holding(paths, template.sandbox.backend) as instance:
        if not claims.is_free(paths, user) or instance.backend.power(paths.name):
            return False
        try:
            instance.backend.require_free(paths.name)
        except Failure:  # another member of the cluster has it
            return False
        made = replace(request.origin, id=secrets.token_hex(8), inherited=inheritance.inherited(user, template.name))
        sandbox = template.sandbox_for(paths.name, user.name, made.folder, made.live)
        prepared = _prepare(host, instance, request, declared, made, sandbox)
        images.require_ready(prepared.record)
        claims.claim(paths, user)
        change.store(host, instance, prepared)
    return True


def _prepare(
    host: change.Host, instance: Instance, request: Request, declared: _Declared, made: Origin, sandbox: Sandbox
) -> Change:
    offer, made = declared.stored.offer, replace(made, own_key=made.own_key or bool(request.key))
    given = offering.secrets_for(declared.stored, made) | dict(request.key)
    known = (files.unless_damaged(lambda: Vault.of(instance.store)) or Vault()).values
    if lacking := [name for name in offer.key_variables[:2] if name not in {*given, *known}]:  # a third is optional
        raise Failure(
            f"the template {offer.name} needs a key; export {' and '.join(lacking)} and run this again."
            " It stays on the host, and the sandbox gets a placeholder"
        )
    try:
        prepared = change.prepare(host, instance, sandbox, given)
    except Invalid as invalid:  # where in the inventory it was written is of no use to a user
        raise Failure("\n".join(problem.message for problem in invalid.problems)) from None
    return replace(prepared, record=replace(prepared.record, origin=made))


def _bring_up(paths: SandboxPaths, request: Request, declared: _Declared | None) -> None:
    """`declared` is what it was stored from a moment ago. A play may have changed that before it could find this."""
    with files.locked(paths.converge_lock), lifecycle.holding(paths) as instance:
        record = instance.store.find_record()
        if not (record and record.origin and record.owner.uid == request.user.uid):
            raise Failure(f"{paths.name} was removed meanwhile; run this again")
        if (state := instance.state()) in (State.QUARANTINED, State.DAMAGED):
            require(paths.name, state, Step.START)
        if record.overdue:
            raise Failure(f"the ttl of {paths.name} has ended, and its work could not be kept: {record.overdue}")
        if (now := _Declared.now(request)) != declared:
            host = now.host(request.user)
            sandbox = offering.following(now.stored.template, record, state is not State.ABSENT)
            change.store(host, instance, _prepare(host, instance, request, now, record.origin, sandbox))
        sandbox = instance.store.record().sandbox
        if error := converge.take_steps(instance, sandbox, converge.Request((), request.user.name, False)).error:
            raise Failure(error)
        if paths.watched.exists():
            paths.ready.touch()


def _remove_temporary(paths: SandboxPaths) -> KeptWork:
    """One that cannot go becomes an ordinary sandbox, stopped, so that no later run waits for it again."""
    with lifecycle.holding(paths) as instance:
        record = instance.store.find_record()
        if not (record and record.origin and record.origin.temporary):
            return KeptWork()
        try:
            return lifecycle.remove(instance, EventType.REMOVED, record.owner.name, record.sandbox.force)
        except Failure:
            instance.store.amend(origin=replace(record.origin, temporary=False, named=True))
            if instance.state() is not State.QUARANTINED:
                lifecycle.stop(instance)
            raise


def _user_lock(user: Owner) -> Path:
    return layout.RUN / f".user.{user.uid}.lock"


@contextmanager
def _lock_if_free(path: Path) -> Iterator[bool]:
    with os.fdopen(os.open(path, os.O_CREAT | os.O_RDWR, 0o600)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
