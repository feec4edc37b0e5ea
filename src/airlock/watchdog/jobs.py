"""Work that is slow or needs Incus. systemd runs it apart from the watchdog, which starts it until it is done."""

from __future__ import annotations

import asyncio
import time

from airlock.host import layout
from airlock.watchdog.config import ConfigCache

RETRY_SECONDS = 15


async def start_due_jobs(dossier: ConfigCache) -> None:
    if (mark := dossier.store.quarantine()) and not mark.contained:
        await _start(dossier, "contain", mark.incident)
    due = (await dossier.papers()).due
    if due and due <= time.time() and not mark:
        await _start(dossier, "expire", str(due))


async def _start(dossier: ConfigCache, verb: str, occasion: str) -> None:
    now, name = time.monotonic(), dossier.paths.name
    dossier.jobs_started = {job: at for job, at in dossier.jobs_started.items() if now - at < RETRY_SECONDS}
    if dossier.jobs_started.setdefault(f"{verb} {occasion}", now) == now:
        # systemd refuses a second unit of one name, so a job that still runs is not doubled.
        options = ("--quiet", "--collect", "--no-block", f"--unit=airlock-{verb}-{name}")
        await systemd("systemd-run", *options, layout.COMMAND, "host", verb, name)


async def systemd(*argv: str) -> None:
    await (await asyncio.create_subprocess_exec(*argv)).wait()
