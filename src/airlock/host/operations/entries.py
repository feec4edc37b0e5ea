"""What a person names to `airlock allow`: allow entries, and presets with the hosts that they have in this sandbox."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from airlock.host.guest.discovery import discover_registries
from airlock.host.operations.instance import Instance
from airlock.host.operations.provision import configure_guest
from airlock.host.state.states import State
from airlock.host.state.store import Store, load_site
from airlock.library.backend import Failure
from airlock.library.compiler import preset_rules
from airlock.library.policy import AllowRule, parse_allow_entry
from airlock.library.profile import PRESETS, Registry, needed_registries


@dataclass(frozen=True)
class Entries:
    hosts: tuple[AllowRule, ...]
    presets: tuple[str, ...]
    registries: Mapping[str, Registry]  # all that are known for the sandbox
    discovered: Mapping[str, Registry]  # those of them that were found out just now

    @property
    def rules(self) -> tuple[AllowRule, ...]:
        return (*self.hosts, *preset_rules(self.presets, self.registries))

    def __str__(self) -> str:
        return " ".join(map(str, (*self.hosts, *self.presets)))


def read(store: Store, words: Iterable[str]) -> Entries:
    """A registry that is not known yet comes from the host's own clients. The guest's may be the agent's work."""
    given, services = dict.fromkeys(words), store.revision().boundary.host_services
    if not given:
        raise Failure("name a host or a preset to allow")
    presets = tuple(word for word in given if word in PRESETS)
    rules = tuple(dict.fromkeys(_rule(word, services) for word in given if word not in PRESETS))
    known = store.record().site(load_site()).registries
    found = discover_registries(store.name, [name for name in needed_registries(presets) if name not in known])
    return Entries(rules, presets, {**known, **found}, found)


def point_clients(instance: Instance, entries: Entries) -> None:
    """Point the guest's clients at the registries that are granted: now if it runs, and else when it starts."""
    if not needed_registries(entries.presets):
        return
    instance.store.progress(discovered={**instance.store.record().guest.discovered, **entries.discovered})
    if instance.state() is not State.STOPPED:
        try:
            configure_guest(instance)
        except Failure as failure:
            cure = f"`airlock start {instance.name}` tries again"
            raise Failure(f"{entries} is granted, but the guest's clients were not set up; {cure}\n{failure}") from None


def _rule(word: str, services: Iterable[str]) -> AllowRule:
    try:
        rule = parse_allow_entry(word)
    except ValueError as error:
        raise Failure(str(error)) from None
    if not {".", ":"} & set(str(rule)) and rule.domain not in services:  # most likely a preset, misspelled
        near = "".join(f"did you mean {name}? " for name in get_close_matches(rule.domain, PRESETS, 1))
        raise Failure(
            f"{word} is not a preset; {near}`airlock presets` lists them. For a host of that name, give its port,"
            f" as in {rule.domain}:443"
        )
    return rule
