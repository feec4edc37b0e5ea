"""What each credential's `from_command` last printed, and when it is run again. Root alone can read the file.

A key counts only for the command and the owner that gave it. One that is replaced may still be valid, so Guard goes on
hiding it for a while. `operations/renewal.py` writes the file.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from airlock.host import files
from airlock.host.owner import Owner
from airlock.host.state.store import Store
from airlock.library.policy import Credential, Revision
from airlock.protocol.control import Secret

DEFAULT_SECONDS = 300
SHORTEST_PAUSE = 5
LONGEST_PAUSE = 300  # after a failure
MOST_FORMER = 12  # an hour's worth, by default


@dataclass(frozen=True, repr=False)
class Key:
    value: str = ""  # for AWS, the access key's id
    signing_key: str = ""
    session_token: str = ""
    expires: float | None = None  # Unix time, if the key tells

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.value, self.signing_key, self.session_token)))

    def is_usable(self, now: float) -> bool:
        return bool(self.value) and (self.expires is None or now < self.expires)


@dataclass(frozen=True)
class Source:
    argv: tuple[str, ...]
    type: str
    owner: Owner


@dataclass(frozen=True, repr=False)
class Renewal:
    source: Source
    key: Key = Key()
    former: tuple[Key, ...] = ()  # the newest first
    ended: float = 0  # when the command last did, well or not
    pause: float = 0  # from then until a key's expiry or a failure calls for the next run; 0 if neither does
    not_before: float = 0
    failures: int = 0  # in a row
    fault: str = ""  # the last one's cause and cure
    complaint: str = ""  # what it said then

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for key in (self.key, *self.former) if key.value)

    @property
    def texts(self) -> tuple[str, ...]:
        """All that is secret."""
        return tuple(dict.fromkeys(part for key in self.keys for part in key.parts))

    def due(self, renew: int) -> float:
        usual = renew or DEFAULT_SECONDS
        return max(self.ended + min(self.pause or usual, usual), self.not_before)

    def succeeded(self, key: Key, now: float) -> Renewal:
        former = (each for each in self.keys if each.is_usable(now) and each.parts != key.parts)
        return Renewal(self.source, key, tuple(former)[:MOST_FORMER], now, _half_life(key, now))

    def failed(self, fault: str, complaint: str, now: float) -> Renewal:
        pause = min(SHORTEST_PAUSE * 2 ** min(self.failures, 10), LONGEST_PAUSE)
        pause = min(pause, _half_life(self.key, now) or pause)
        return Renewal(self.source, self.key, self.former, now, pause, 0, self.failures + 1, fault, complaint)

    def secret(self, now: float) -> Secret:
        """With no placeholder yet. With no value either once that has expired, and Guard then answers 503."""
        key = self.key if self.key.is_usable(now) else Key()
        former = tuple(text for text in self.texts if text not in key.parts)
        return Secret("", key.value, former, key.signing_key, key.session_token)


@dataclass(frozen=True, repr=False)
class Renewals:
    by_name: Mapping[str, Renewal] = field(default_factory=dict)  # the credential's

    @classmethod
    def of(cls, store: Store) -> Renewals:
        return files.load(store.paths.renewals, cls) or cls()

    def current(self, credential: Credential, owner: Owner) -> Renewal:
        source = Source(credential.from_command, credential.type, owner)
        stored = self.by_name.get(credential.name) or Renewal(source)
        return stored if stored.source == source else Renewal(source, former=stored.keys[:MOST_FORMER])

    def in_force(self, revision: Revision, owner: Owner) -> dict[Credential, Renewal]:
        return {each: self.current(each, owner) for each in revision.policy.credentials if each.from_command}


def _half_life(key: Key, now: float) -> float:
    """Half of the time that it has left, or 0 if it tells none. A tool may give a key from its cache to the last."""
    return max((key.expires - now) / 2, SHORTEST_PAUSE) if key.expires and key.is_usable(now) else 0
