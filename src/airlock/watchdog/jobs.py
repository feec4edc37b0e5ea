"""Work that is slow or needs Incus. systemd runs it apart from the watchdog, which starts it until it is done."""

import asyncio
import time

from airlock.host import layout
from airlock.host.network import units
from airlock.host.operations import renewal
from airlock.host.state import logins
from airlock.watchdog.config import ConfigCache

RETRY_SECONDS = 15


async def start_due_jobs(cache: ConfigCache) -> None:
    record = cache.store.quarantine() if cache.is_quarantined() else None
    if record and not record.contained:
        await _start(cache, "contain", record.incident)
    config = await cache.get()
    if config.due and config.due <= time.time() and not record:
        await _start(cache, "expire", str(config.due))
    if (login := config.record.declared_login) and logins.is_abandoned(login, cache.paths):
        await _start(cache, "end-login", "")
    if config.renewals and config.record.guest.handed_over and cache.paths.watched.exists() and not record:
        for credential, last in config.renewals.items():
            due = last.due(credential.renew)
            if due <= time.time() and _is_new(cache, f"renew {credential.name} {due}"):
                await systemd(*renewal.job(cache.paths.name, credential.name))


async def keep_filter_current(cache: ConfigCache, host_facts: str) -> None:
    if units.has_old_filter(cache.paths, host_facts):
        await _start(cache, "refilter", host_facts)


def _is_new(cache: ConfigCache, job: str) -> bool:
    """Whether it was not started lately. It is taken to be started now."""
    now = time.monotonic()
    cache.jobs_started = {each: at for each, at in cache.jobs_started.items() if now - at < RETRY_SECONDS}
    return cache.jobs_started.setdefault(job, now) == now


async def _start(cache: ConfigCache, verb: str, subject: str) -> None:
    name = cache.paths.name
    if _is_new(cache, f"{verb} {subject}"):
        # systemd refuses a second unit of one name, so a job that still runs is not doubled.
        options = ("--quiet", "--collect", "--no-block", f"--unit=airlock-{verb}-{name}")
        await systemd("systemd-run", *options, layout.COMMAND, "host", verb, name)


async def systemd(*argv: str) -> None:
    await (await asyncio.create_subprocess_exec(*argv)).wait()
