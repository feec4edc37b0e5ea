"""airlock host: what the modules and the systemd units call. It is not for people, and may change in any release."""

import json
import sys
import time
from collections.abc import Callable, Iterable

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._output import print_json
from airlock.host import layout, progress
from airlock.host.apply import change, converge, daemons, declare, self_service, uninstall
from airlock.host.layout import SandboxPaths
from airlock.host.operations import disks, endings, lifecycle, logins, quarantine, refilter, renewal, spares
from airlock.host.operations.instance import Instance
from airlock.host.state.states import State
from airlock.library.codec import decode


@click.group(hidden=True)
def host() -> None:
    """Entry points for Airlock's modules and units."""


@host.command("declare")
def declare_sandboxes() -> None:
    print_json(declare.Declaration(decode(declare.Request, json.load(sys.stdin))).run())


@host.command("converge")
def converge_instances() -> None:
    batch = json.load(sys.stdin)
    if "job" in batch:
        print_json(progress.follow(batch["job"], batch["seen"]))
        return
    is_followed = batch.pop("is_followed", False)
    request = decode(converge.Request, batch)

    def work() -> object:
        return converge.converge(request) + self_service.follow(request)

    print_json(progress.reporting(work) if is_followed else work())


@host.command("spares")
def refill_spares() -> None:
    spares.refill()


@host.command("disks")
def tend_disks() -> None:
    disks.tend_for_ever()


@host.command("daemons")
def ensure_daemons() -> None:
    print_json(daemons.ensure())


@host.command("uninstall")
def uninstall_host() -> None:
    uninstall.uninstall()


@host.command()
@sandbox_argument()
def contain(paths: SandboxPaths) -> None:
    with lifecycle.holding(paths) as instance:
        quarantine.contain(instance)


@host.command()
@sandbox_argument()
def expire(paths: SandboxPaths) -> None:
    with lifecycle.holding(paths) as instance:
        lifecycle.expire(instance)


@host.command("refilter")
@sandbox_argument()
def renew_filter(paths: SandboxPaths) -> None:
    with lifecycle.holding(paths) as instance:
        refilter.refilter(instance)


@host.command()
@click.option("--awaited", is_flag=True)
@sandbox_argument()
@click.argument("credential")
def renew(paths: SandboxPaths, credential: str, awaited: bool) -> None:
    renewal.renew(Instance(paths), credential, awaited)


@host.command("end-login")
@sandbox_argument()
def end_login(paths: SandboxPaths) -> None:
    logins.end_abandoned(paths, endings.say)


@host.command()
def boot() -> None:
    """Those whose credentials have commands start last. The commands run side by side meanwhile."""
    began, waiting = time.time(), []

    def resume(instance: Instance) -> None:
        if not _comes_back(instance):
            return
        if renewal.begin(instance.store):
            waiting.append(instance.paths)
        else:
            instance.start()  # and no more, so that no guest can keep the next one waiting

    def resume_with_keys(instance: Instance) -> None:
        renewal.run_all(instance, since=began)
        if _comes_back(instance):
            instance.start()

    failed = _each_sandbox(resume, layout.sandboxes())
    failed += _each_sandbox(resume_with_keys, waiting)
    _each_sandbox(resume_with_keys, failed)  # once more: a host that boots is busy, and a time limit may have run out


def _comes_back(instance: Instance) -> bool:
    if found := instance.damage():
        raise found[0]
    lifecycle.end_grants(instance)
    record = instance.store.record()  # the watchdog has one that expired removed, since keeping its work takes time
    return instance.state() is State.STOPPED and record.should_run()


@host.command()
def halt() -> None:
    # Not their units: at shutdown systemd stops those after this, and asking it to now would wait for ever.
    _each_sandbox(Instance.power_off, layout.sandboxes())


def _each_sandbox(step: Callable[[Instance], None], sandboxes: Iterable[SandboxPaths]) -> list[SandboxPaths]:
    """Gives those that failed, which have said why in the system log. The others go on."""
    failed = []
    for paths in sandboxes:
        try:
            with lifecycle.holding(paths) as instance:
                step(instance)
        except change.REFUSALS as error:
            click.echo(f"{paths.name}: {error}", err=True)
            failed.append(paths)
    return failed
