"""`airlock logs` and `airlock audit`."""

import itertools
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime

import click
import jmespath
from jmespath.exceptions import JMESPathError

from airlock.cli._access import sandbox_argument
from airlock.cli._deciding import seconds_of
from airlock.cli._output import json_option, print_json, printable
from airlock.host import journal
from airlock.host.journal import EventType, HostEvent, Reader, Record
from airlock.host.journal.wording import describe, outcome
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure
from airlock.library.codec import encode
from airlock.protocol.events import Event, Kind, Verdict

POLL_SECONDS = 0.25
COLOURS = {"allow": "green", "deny": "red", "error": "yellow"}

# A query sees every field, or contains(host, ...) would fail at the first record that has no host.
BLANK = (
    dict.fromkeys(encode(HostEvent(EventType.CREATED)), "")
    | encode(Event(Kind.DNS, Verdict.ALLOW)._asdict())
    | {"verdict": ""}
)


@click.command()
@sandbox_argument(removed_too=True)
@click.option("-f", "--follow", is_flag=True, help="Keep printing records as they come.")
@click.option("-n", "--lines", type=click.IntRange(0), metavar="COUNT", help="Start with the last so many that match.")
@click.option("--since", metavar="DURATION", callback=seconds_of, help="Only records of the last 15m, say.")
@click.option("--denied", is_flag=True, help="Only what Guard refused.")
@click.option("--after", type=click.IntRange(0), default=0, metavar="CURSOR", help="Start after this sequence number.")
@click.option(
    "--query", metavar="JMESPATH", help="Only records for which this is true, such as \"host == 'github.com'\"."
)
@json_option
@click.option("--page", type=click.IntRange(1), hidden=True, help="For guard_events: so many records, and the cursor.")
def logs(
    paths: SandboxPaths,
    follow: bool,
    lines: int | None,
    since: int | None,
    denied: bool,
    after: int,
    query: str | None,
    as_json: bool,
    page: int | None,
) -> None:
    """Show a sandbox's journal. Each line starts with its sequence number, which is the cursor for --after."""
    reader, wanted = Reader(paths.journal, after), _Filter(denied, query, time.time() - since if since else None)
    if page:
        events = list(itertools.islice(filter(wanted, _read(reader)), page))
        losses = {"missed": reader.missed, "damaged": reader.damaged}
        print_json({"events": events, "cursor": reader.cursor, "more": len(events) == page, **losses})
        return
    records: Iterable[Record] = filter(wanted, _read(reader))
    if lines is not None:
        records = deque(records, maxlen=min(lines, sys.maxsize))
    while True:
        for record in records:
            if as_json:
                print_json(record)
            else:
                click.echo(_line(record))
        _tell_losses(paths, reader)
        if not follow:
            return
        time.sleep(POLL_SECONDS)
        records = filter(wanted, _read(reader))


@click.command()
@sandbox_argument(removed_too=True)
@json_option
def audit(paths: SandboxPaths, as_json: bool) -> None:
    """Check that no record of a sandbox's journal was edited, dropped, reordered or cut off. Exits 1 if one was."""
    result = journal.audit(paths.journal, paths.journal_anchor)
    if as_json:
        print_json(result)
    else:
        for finding in result.findings:
            click.echo(f"{finding.fault}: {printable(finding.message)}")
        state = "NOT INTACT" if result.findings else "intact"
        click.echo(f"{paths.name}: {state}; {result.records} records, head {result.seq} {printable(result.hash)}")
        if result.complete_from > 1:
            click.echo(f"Retention has removed Guard's records before {result.complete_from}.")
        if result.forgotten:
            click.echo(f"Retention has also removed the host's {result.forgotten} oldest records.")
    if result.findings:
        raise SystemExit(1)


class _Filter:
    def __init__(self, denied: bool, query: str | None, start: float | None) -> None:
        self._denied, self._start = denied, start
        try:
            self._query = None if query is None else jmespath.compile(query)
        except JMESPathError as error:
            raise Failure(f"the query is not JMESPath: {error}") from None

    def __call__(self, record: Record) -> bool:
        if self._denied and record.get("verdict") != "deny":
            return False
        if self._start is not None and datetime.fromisoformat(record["time"]).timestamp() < self._start:
            return False
        if self._query is None:
            return True
        try:
            result = self._query.search(BLANK | record)
        except (JMESPathError, TypeError) as error:
            raise Failure(f"the query fails on record {record['seq']}: {error}") from None
        if not isinstance(result, bool | str):
            raise Failure("the query must give true or false for one record, as \"verdict == 'deny'\" does")
        return bool(result)


def _read(reader: Reader) -> Iterator[Record]:
    yield from reader.read()
    if reader.cursor > reader.newest:
        raise Failure(f"the journal ends at {reader.newest}, before the cursor {reader.cursor}; start again from 0")


def _line(record: Record) -> str:
    word = outcome(record)
    coloured = click.style(f"{printable(word):<8}", fg=COLOURS.get(word, "cyan"))
    return f"{record['seq']:>6}  {printable(record['time'][:19])}Z  {coloured}  {printable(describe(record))}"


def _tell_losses(paths: SandboxPaths, reader: Reader) -> None:
    if reader.missed or reader.damaged:
        what = f"{reader.damaged} lines fail their hash" if reader.damaged else f"{reader.missed} records are gone"
        click.echo(f"airlock: {what}; `airlock audit {paths.name}` says why", err=True)
        reader.missed = reader.damaged = 0
