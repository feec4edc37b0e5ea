"""Finding out what a task needs: a short open window, and allow entries drafted from the journal."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from airlock.host.guest.discovery import discover_registries
from airlock.host.journal import EventType, HostEvent, Record
from airlock.host.network.addresses import host_network
from airlock.host.operations import lifecycle
from airlock.host.operations.instance import Instance
from airlock.host.state import images
from airlock.host.state.states import Step
from airlock.host.state.store import Store, load_site
from airlock.library.agents import AGENTS
from airlock.library.backend import Failure
from airlock.library.compiler import amend, preset_rules
from airlock.library.policy import (
    AllowRule,
    Decider,
    HostNetwork,
    Reason,
    Revision,
    hosts,
    parse_allow_entry,
    parse_host,
)
from airlock.library.profile import PRESETS, Registry, needed_registries

MAX_OPEN_HOURS = 4
MAX_SUGGESTIONS = 200
GUESSED_PORT = 443

_PIP_SECONDS = 5
_MAX_COUNTED = 10_000
_NOT_ALLOWED = (Reason.HOST_NOT_ALLOWED, Reason.PORT_NOT_ALLOWED)
_IN_REACH = {Reason.ALLOWED, Reason.GRANTED, Reason.OPENED}
_OUT_OF_REACH = (Reason.BLOCKED_ADDRESS, Reason.PRIVATE_ADDRESS, Reason.RESOLVE_FAILED)


def open_window(instance: Instance, seconds: int, actor: str) -> None:
    """The caller holds the sandbox's lock. A window that is open already gets the new end."""
    if seconds > MAX_OPEN_HOURS * 3600:
        raise Failure(f"a window lasts at most {MAX_OPEN_HOURS}h; for longer, add the destinations to a profile")
    lifecycle.expire(instance)  # so that what has just run out is journalled before it is replaced
    instance.require(Step.WIDEN)
    revision = instance.store.revision()
    opened = amend(revision, host_network(), grants=revision.grants, opened=time.time() + seconds)
    instance.switch(opened, HostEvent(EventType.WINDOW_OPENED, f"for {seconds} s", actor=actor))


def close_window(instance: Instance, actor: str) -> None:
    """It only narrows, so neither the verifier nor a quarantine stands in its way."""
    stored = instance.store.stored_revision()
    if stored.opened is not None:
        instance.switch(replace(stored, opened=None), HostEvent(EventType.WINDOW_CLOSED, actor=actor))


@dataclass(frozen=True)
class Suggestion:
    entry: str
    reached: int  # connections and requests that only an open window let through
    denied: int
    port_guessed: bool  # its name was refused, so no connection ever showed a port


@dataclass(frozen=True)
class Offer:
    """A preset that could stand for some of the suggestions."""

    preset: str
    covers: tuple[str, ...]
    adds: tuple[str, ...]  # its other entries that are not allowed yet


@dataclass(frozen=True)
class Draft:
    since: str  # the time of the first record that was considered
    suggestions: tuple[Suggestion, ...]
    left_out: int  # beyond MAX_SUGGESTIONS
    presets: tuple[Offer, ...]


@dataclass
class _Tally:
    """By host and port. A refused look-up has port 0."""

    since: str = ""
    reached: Counter[tuple[str, int]] = field(default_factory=Counter)
    denied: Counter[tuple[str, int]] = field(default_factory=Counter)
    out_of_reach: Counter[tuple[str, int]] = field(default_factory=Counter)

    def add(self, record: Record) -> None:
        self.since = self.since or record["time"]
        counter = self._counter(record)
        key = (hosts.canonical_host(record.get("host", "")) or "", record.get("port", 0))
        if counter is not None and key[0] and (key in counter or len(counter) < _MAX_COUNTED):
            counter[key] += record.get("count", 1)

    def _counter(self, record: Record) -> Counter[tuple[str, int]] | None:
        kind, reason = record["kind"], record.get("reason")
        if kind == "dns":
            return self.denied if reason in _NOT_ALLOWED and record.get("method") in ("A", "AAAA") else None
        if kind not in ("connect", "request"):
            return None
        if reason in _OUT_OF_REACH:
            return self.out_of_reach
        return self.denied if reason in _NOT_ALLOWED else self.reached if reason == Reason.OPENED else None


def known_registries(store: Store) -> Mapping[str, Registry]:
    """The sandbox's own, and what the host's clients said when its images were prepared.

    No image tells pip's index, so the host's pip is asked. Other clients may have to be downloaded first, and are not.
    """
    known = {name: found for image in images.stored() for name, found in image.host_registries.items()}
    known |= store.record().site(load_site()).registries

    def ask_pip() -> None:
        with suppress(Failure):
            known.update(discover_registries(store.name, {"pypi"} - known.keys()))

    asking = threading.Thread(target=ask_pip, daemon=True)
    asking.start()
    asking.join(_PIP_SECONDS)  # with no answer, the draft has the hosts, and no offer
    return dict(known)


def suggest(
    records: Iterable[Record],
    revision: Revision,
    network: HostNetwork,
    registries: Callable[[], Mapping[str, Registry]],
    since: float | None,
) -> Draft:
    """From `since`; without it, from when the sandbox was last opened, or else created."""
    tally = _tally(records, since)
    # What only a window would let through is neither allowed, nor a canary, nor outside the boundary.
    decider = Decider(replace(revision, opened=0, dns_disabled=False), network)
    found = sorted(_suggestions(tally, decider), key=lambda each: (-each.reached, -each.denied, each.entry))
    kept = sorted(found[:MAX_SUGGESTIONS], key=lambda each: (not each.reached, each.entry))
    offers = _offers(kept, decider, registries()) if kept else ()
    return Draft(tally.since, tuple(kept), len(found) - len(kept), tuple(offers))


def _offers(tried: list[Suggestion], decider: Decider, registries: Mapping[str, Registry]) -> Iterator[Offer]:
    """Never an agent's preset, which would tunnel its model, nor one that reaches past the boundary or to a canary."""
    for name in sorted(PRESETS.keys() - AGENTS.keys()):
        if not set(needed_registries([name])) <= registries.keys():
            continue
        rules = preset_rules([name], registries)
        if not (covered := [each for each in tried if _covers(rules, each)]):
            continue
        reasons = {
            rule: {decider.connect(hosts.example(rule.domain), port).reason for port in rule.ports or (GUESSED_PORT,)}
            for rule in rules
        }
        if all(found <= _IN_REACH for found in reasons.values()):
            covers = tuple(each.entry for each in covered)
            new = (str(rule) for rule in rules if Reason.OPENED in reasons[rule])
            yield Offer(name, covers, tuple(entry for entry in new if entry not in covers))


def _covers(rules: Iterable[AllowRule], suggestion: Suggestion) -> bool:
    """Where the port is a guess, the preset knows better."""
    tried = parse_allow_entry(suggestion.entry)
    ports = {port for rule in rules if hosts.covers(rule.domain, tried.domain) for port in rule.ports or tried.ports}
    return bool(ports) if suggestion.port_guessed else ports.issuperset(tried.ports)


def _tally(records: Iterable[Record], since: float | None) -> _Tally:
    tally, is_open = _Tally(), False
    for record in records:
        reason = record.get("reason") if record["kind"] == "host" else None
        if reason == EventType.CREATED or (reason == EventType.WINDOW_OPENED and not is_open and since is None):
            tally = _Tally()
        if reason in (EventType.WINDOW_OPENED, EventType.WINDOW_CLOSED, EventType.CREATED):
            is_open = reason == EventType.WINDOW_OPENED
        if since is None or datetime.fromisoformat(record["time"]).timestamp() >= since:
            tally.add(record)
    return tally


def _suggestions(tally: _Tally, decider: Decider) -> Iterator[Suggestion]:
    ports: dict[str, set[int]] = {}
    for host, port in tally.reached | tally.denied:
        ports.setdefault(host, set()).add(port)
    never_reached = {host for host, _ in tally.out_of_reach} - {host for host, _ in tally.reached}
    for host in ports.keys() - never_reached:
        seen = ports[host] - {0}
        if not seen and decider.resolve(host).reason is not Reason.OPENED:
            continue
        wanted = [
            port for port in sorted(seen or {GUESSED_PORT}) if decider.connect(host, port).reason is Reason.OPENED
        ]
        reached = sum(tally.reached[host, port] for port in (0, *wanted))
        denied = sum(tally.denied[host, port] for port in (0, *wanted))
        with suppress(ValueError):  # a name that DNS takes and an allow entry does not
            if wanted:
                yield Suggestion(str(AllowRule(parse_host(host), tuple(wanted))), reached, denied, not seen)
