"""Work that is slow or needs Incus. systemd runs it apart from the watchdog, which starts it until it is done."""

import asyncio
import time

from airlock.host import layout
from airlock.watchdog.config import ConfigCache

RETRY_SECONDS = 15


async def start_due_jobs(cache: ConfigCache) -> None:
    if (record := cache.store.quarantine()) and not record.contained:
        await _start(cache, "contain", record.incident)
    due = (await cache.get()).due
    if due and due <= time.time() and not record:
        await _start(cache, "expire", str(due))


async def _start(cache: ConfigCache, verb: str, subject: str) -> None:
    now, name = time.monotonic(), cache.paths.name
    cache.jobs_started = {job: at for job, at in cache.jobs_started.items() if now - at < RETRY_SECONDS}
    if cache.jobs_started.setdefault(f"{verb} {subject}", now) == now:
        # systemd refuses a second unit of one name, so a job that still runs is not doubled.
        options = ("--quiet", "--collect", "--no-block", f"--unit=airlock-{verb}-{name}")
        await systemd("systemd-run", *options, layout.COMMAND, "host", verb, name)


async def systemd(*argv: str) -> None:
    await (await asyncio.create_subprocess_exec(*argv)).wait()
