"""What is kept for the model of each limit."""

import asyncio
import contextlib
import os
from pathlib import Path

import pytest

from airlock.guard.checks.connection import check_lookup
from airlock.guard.config import Config
from airlock.guard.counters import MAX_HELD, MAX_HELD_FOR_MODEL, Counters, Quota, Share
from airlock.guard.records.reporter import MAX_BACKLOG, MAX_DENIALS, MAX_FOLDED, Reporter
from airlock.guard.refusal import Refusal
from airlock.guard.server import Guard
from airlock.library.policy import Limits, Reason
from airlock.protocol.control import Configure
from airlock.protocol.events import Event, Kind, Verdict, parse
from tests.unit.guard.new_state import new_state
from tests.unit.policy.helpers import NO_HOST, revision

MODEL, OTHER, DENIED = "api.model.test", "files.test", "denied.test"
WITH_MODEL = {"policy_template": "model_plus_allowlist", "model_endpoint": {"host": MODEL}}


def settings(guard=WITH_MODEL, allow=(OTHER,), **options):
    return Configure(revision({"watchdog_timeout_ms": 60_000} | guard, list(allow), **options), NO_HOST)


def admitted(job):
    """How often it can be done."""
    for count in range(7000):
        try:
            job()
        except Refusal:
            return count
    raise AssertionError("no limit was met")


@pytest.mark.parametrize(
    ("name", "own", "ceiling", "expected"),
    [
        ("max_concurrent_requests", None, None, (224, 32)),
        ("max_concurrent_requests", 256, None, (224, 32)),
        ("max_concurrent_requests", 1000, None, (968, 32)),
        ("max_concurrent_requests", 4, None, (4, 0)),
        ("max_concurrent_requests", None, 100, (100, 0)),
        ("requests_per_minute", None, None, (5250, 750)),
        ("requests_per_minute", None, 9000, (5250, 750)),
        ("requests_per_minute", 60, None, (60, 0)),
        ("requests_per_minute", None, 1200, (1200, 0)),
    ],
)
def test_a_limit_holds_for_the_whole_sandbox_and_its_end_is_the_models_unless_it_was_lowered(
    name, own, ceiling, expected
):
    guard = WITH_MODEL | ({"limits": {name: own}} if own else {})
    config = Config(settings(guard, boundary={"limits": {name: ceiling}} if ceiling else None))
    counters = Counters(config.revision.limits)

    def request(host):
        (quota := Quota(counters)).admit(config.share(host))
        if name == "requests_per_minute":
            quota.close()

    assert (admitted(lambda: request(OTHER)), admitted(lambda: request(MODEL))) == expected


def test_with_no_model_nothing_is_kept():
    config = Config(settings({}))
    counters = Counters(config.revision.limits)
    assert admitted(lambda: Quota(counters).admit(config.share(OTHER))) == 256


@pytest.mark.parametrize(
    ("agent", "host"),
    [
        ("claude", "api.anthropic.com"),
        ("codex", "chatgpt.com"),
        ("cursor", "api2.cursor.sh"),
        ("opencode", "opencode.ai"),
    ],
)
def test_an_agent_that_logs_in_has_a_model_too(agent, host):
    config = Config(settings({}, agent=agent, agent_auth="login"))
    assert (config.share(host), config.share(OTHER)) == (Share.MODEL, Share.REST)


def test_beside_a_brokered_model_another_provider_is_any_other_host():
    assert Config(settings(allow=["api.openai.com:443"])).share("api.openai.com") is Share.REST


def test_the_models_bodies_and_the_others_are_held_apart():
    counters = Counters(Limits())

    def hold(share, size):
        (quota := Quota(counters)).admit(share)
        try:
            quota.hold(size)
        except Refusal:
            quota.close()
            return False
        return True

    assert [hold(Share.REST, size) for size in (MAX_HELD, 1)] == [True, False]
    assert [hold(Share.MODEL, size) for size in (MAX_HELD_FOR_MODEL, 1)] == [True, False]
    assert (counters.held, counters.held_for_model) == (32 << 20, 64 << 20)


@pytest.mark.parametrize(("limits", "expected"), [({}, (5250, 750)), ({"dns_queries_per_minute": 120}, (20, 0))])
def test_denied_look_ups_count_only_against_a_lowered_limit(tmp_path, limits, expected):
    async def main():
        with Path(os.devnull).open("wb") as nowhere:
            guard = Guard(new_state(tmp_path), nowhere.fileno())
            guard.configure(settings(WITH_MODEL | {"limits": limits}))
            guard.beat()

            def look_up(name):
                check_lookup(guard.config, name, lambda found: guard.admit_lookup(guard.config.share(name), found))

            for _ in range(100):
                with pytest.raises(Refusal, match="host_not_allowed"):
                    look_up(DENIED)
            return admitted(lambda: look_up(OTHER)), admitted(lambda: look_up(MODEL))

    assert asyncio.run(main()) == expected


def test_denials_never_fill_the_backlog_of_a_slow_reader_and_all_are_counted():
    denial = Event(Kind.REQUEST, Verdict.DENY, Reason.PATH_NOT_ALLOWED, OTHER, 443, path="/" + "x" * 500)
    seconds, lines = 2 * MAX_BACKLOG // (MAX_DENIALS * len(denial.line())), b""

    async def main():
        nonlocal lines
        reader, writer = os.pipe2(os.O_NONBLOCK)
        reporter = Reporter(writer)
        for _ in range(seconds):
            for number in range(MAX_DENIALS):
                reporter.record(denial._replace(port=number))
            reporter.flush()
            assert not reporter.stalled
        for _ in range(100):
            with contextlib.suppress(BlockingIOError):
                lines += os.read(reader, 1 << 20)
            reporter._drain()
        os.close(reader), os.close(writer)

    asyncio.run(main())
    assert sum(parse(line).count for line in lines.splitlines()) == seconds * MAX_DENIALS


def test_events_that_all_differ_take_bounded_memory_and_none_is_lost():
    allowed = [Event(Kind.REQUEST, Verdict.ALLOW, port=number) for number in range(MAX_FOLDED + 10)]

    async def main():
        reader, writer = os.pipe2(os.O_NONBLOCK)
        reporter = Reporter(writer)
        for event in allowed * 3:
            reporter.record(event)
        reporter.flush()
        lines = os.read(reader, 1 << 20).splitlines()
        os.close(reader), os.close(writer)
        return [parse(line) for line in lines]

    written = asyncio.run(main())
    assert sum(event.count for event in written) == 3 * len(allowed)
    assert [event.port for event in written if event.count > 1] == list(range(MAX_FOLDED))
