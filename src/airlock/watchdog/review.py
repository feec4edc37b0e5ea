"""The watchdog's side of the watcher: what is new in the journal, the token budget, and what to do with an answer."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent, Reader
from airlock.host.layout import SandboxPaths
from airlock.host.state.watchdog_files import Progress
from airlock.library.backend import Failure
from airlock.library.policy import ACTIONS, Boundary, Watcher, hosts
from airlock.protocol import to_line
from airlock.watchdog.config import ConfigCache
from airlock.watchdog.thresholds import Alarm
from airlock.watcher import channel, prompt
from airlock.watcher.ask import most_tokens
from airlock.watcher.channel import FAILED, FINE, Answer, Question

ATTEMPTS = 3  # a provider's bad minute is not yet a failure


def socket_path() -> Path:
    return layout.RUN / ".watcher.sock"


def progress_of(paths: SandboxPaths) -> Progress | None:
    progress, today = files.load(paths.watcher_progress, Progress), datetime.now(UTC).date().isoformat()
    # A clock that is set back does not refill the budget.
    return dataclasses.replace(progress, day=today, tokens=0) if progress and progress.day < today else progress


async def keep_reviewing(cache: ConfigCache, on_alarm: Callable[[Alarm], None]) -> None:
    paths = cache.paths
    while True:
        settings = None
        with contextlib.suppress(Failure, FileNotFoundError):  # the heartbeat reports a damaged file
            config = await cache.get()
            if not (settings := config.record.sandbox.guard.watcher):
                await cache.replacement_of(config)
            elif not (paths.quarantine.exists() or paths.all_spooled()):
                await review(paths, settings, config.revision.boundary, config.vault.values, on_alarm)
        await asyncio.sleep(settings.interval_seconds if settings else 1)


async def review(
    paths: SandboxPaths,
    settings: Watcher,
    boundary: Boundary,
    secrets: Mapping[str, str],
    on_alarm: Callable[[Alarm], None],
) -> None:
    progress, activity, cursor = await asyncio.to_thread(_unreviewed, paths)
    if not activity:
        return
    question = _question(settings, boundary, secrets, activity)
    reserved = progress.tokens + most_tokens(question).tokens
    if reserved > settings.tokens_per_day:
        answer = Answer(FAILED, f"what is left of the day's {settings.tokens_per_day:,} tokens is too little", 0)
    else:
        # Charged beforehand, so that a crash never makes a request free.
        await asyncio.to_thread(_save, paths, dataclasses.replace(progress, tokens=reserved))
        answer = await _consult(question, reserved - progress.tokens)
    failures = progress.failures + 1 if answer.verdict == FAILED else 0
    retry = 0 < failures < ATTEMPTS
    after = Progress(progress.cursor if retry else cursor, progress.day, progress.tokens + answer.tokens, failures)
    if alarm := _alarm(settings, answer, failures, f"records {progress.cursor + 1} to {cursor}"):
        on_alarm(alarm)  # before the cursor moves, so that neither a kill nor a full disk loses it
    await asyncio.to_thread(_save, paths, after)


def _alarm(settings: Watcher, answer: Answer, failures: int, span: str) -> Alarm | None:
    if answer.verdict == FINE:
        return None
    if answer.verdict == FAILED:
        if failures < ATTEMPTS or (failures > ATTEMPTS and settings.on_failure == "warn"):
            return None
        action, reason = settings.on_failure, EventType.WATCHER_FAILED
    else:
        action, reason = min(answer.verdict, settings.max_action, key=ACTIONS.index), EventType.WATCHER_FLAGGED
    return Alarm(action, "watcher", HostEvent(reason, f"{span}: {answer.remark}", subject=action))


def _unreviewed(paths: SandboxPaths) -> tuple[Progress, str, int]:
    progress = progress_of(paths)
    reader = Reader(paths.journal, progress.cursor if progress else 0)
    activity = prompt.summary(reader.read())
    if progress is None:  # what came before the watcher, perhaps in an earlier sandbox of this name, is not its concern
        progress, activity = Progress(reader.cursor, "", 0, 0), ""
        _save(paths, progress)
    return progress, activity, reader.cursor


def _save(paths: SandboxPaths, progress: Progress) -> None:
    if paths.state.exists():  # the sandbox may have been removed while the model thought
        files.save(paths.watcher_progress, progress)


def _question(settings: Watcher, boundary: Boundary, secrets: Mapping[str, str], activity: str) -> Question:
    body = prompt.request_body(settings, activity)
    question = Question(settings.url, settings.api, body, secrets.get(settings.from_env, ""), boundary.ca_bundle)
    proxy, host = boundary.upstream_proxy, urlsplit(settings.url).hostname or ""
    if proxy is None or any(_covers(pattern, host) for pattern in proxy.no_proxy):
        return question
    address = hosts.destination(proxy.host, proxy.port)
    return dataclasses.replace(question, proxy=address, proxy_credential=secrets.get(proxy.credential, ""))


def _covers(pattern: str, host: str) -> bool:
    if "/" in pattern:
        return hosts.is_address(host) and ip_address(host) in ip_network(pattern)
    return hosts.covers(pattern, host)


async def _consult(question: Question, reserved: int) -> Answer:
    try:
        reader, writer = await asyncio.open_unix_connection(socket_path(), limit=channel.MAX_ANSWER)
    except OSError as error:
        return Answer(FAILED, f"airlock-watcher.socket takes no connection: {error.strerror}", 0)
    try:
        with contextlib.closing(writer):
            writer.write(to_line(question))
            return channel.parse_answer(await asyncio.wait_for(reader.readline(), channel.TIMEOUT))
    except (OSError, ValueError):
        return Answer(FAILED, "the watcher's process gave no valid answer in time", reserved)
