import click

from airlock.cli import airlock
from airlock.cli._watch.feed import Feed
from airlock.cli._watch.snapshot import Denial, Proposal
from airlock.host.operations.grants import Review
from airlock.protocol.events import Event, Kind, Verdict

HOSTILE = (
    "\x1b[2J\x1b[H\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x9b31m",
    "first\r\n  Allow       good.example:443\x08\x08\t\x00",
    "\u202emoc.elpmaxe\u2066\u2028\u200b",
    "<b>bold</b> [red]red[/red] {0} %s [ZeroWidthEscape]",
    "界" * 95,
    "e" + "\u0301" * 90 + "👩\u200d💻\ufe0f",
    "x" * 590,
)


def refused(host, port=0, reason="host_not_allowed", **fields):
    """A look-up, or with a port a connection."""
    kind, method = (Kind.CONNECT, "") if port else (Kind.DNS, "A")
    return Event(kind, Verdict.DENY, reason, host, port, method=method)._replace(**fields)


def read(feed=None, uid=None):
    with click.Context(airlock, obj=uid):
        return (feed or Feed()).read()


def grants_of(box):
    return sorted(str(rule) for grant in box.store.revision().grants for rule in grant.rules)


def denial(host, **fields):
    entry = f"{host}:443"
    usual = {"id": entry, "entries": (entry,), "target": entry, "said": f"dns A {host}", "reason": "host_not_allowed"}
    usual["review"] = Review((entry,)) if fields.get("entries", True) else None
    return Denial(**{"sandbox": "box", "created": 1, "time": 0, "count": 1, **usual, **fields})


def proposal(*entries, objections=(), **fields):
    usual = {"id": "p-1", "entries": entries, "reason": "for the build", "review": Review(entries, objections)}
    return Proposal(**{"sandbox": "box", "created": 1, "time": 0, "count": 1, **usual, **fields})
