"""A sandbox's secrets, what the guest holds in their place, its canaries and its CA. Root alone can read the file."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from airlock.host import files
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.policy import Canaries, HostNetwork, Revision
from airlock.library.profile import no_value_for
from airlock.protocol.control import Authority, Configure, Secret


@dataclass(frozen=True, repr=False)
class Vault:
    values: Mapping[str, str] = field(default_factory=dict)  # by variable
    placeholders: Mapping[str, str] = field(default_factory=dict)  # by variable, for the sandbox's life
    canaries: Mapping[str, str] = field(default_factory=dict)  # by variable or path
    authority: Authority | None = None

    @classmethod
    def of(cls, store: Store) -> Vault:
        return files.load(store.secrets_file, cls) or cls()

    def refilled(self, given: Mapping[str, str], wanted: Collection[str], canaries: Canaries) -> Vault:
        """A wanted secret that is not given keeps its value. One that is no longer wanted is dropped."""
        values = {name: value for name in wanted if (value := given.get(name) or self.values.get(name))}
        placeholders = {name: f"airlock-placeholder-{secrets.token_hex(16)}" for name in values}
        planted = {name: secrets.token_hex(20) for name in (*canaries.credentials, *canaries.files)}
        return Vault(values, placeholders | dict(self.placeholders), planted | dict(self.canaries), self.authority)

    def without(self, names: Collection[str]) -> Vault:
        return replace(self, values={name: value for name, value in self.values.items() if name not in names})

    def require(self, names: Collection[str]) -> None:
        if missing := set(names) - self.values.keys():
            raise Failure(no_value_for(missing))

    def for_guest(self, revision: Revision) -> dict[str, str]:
        """The guest's variables: placeholders, and canaries."""
        variables = {each.from_env: self.placeholders[each.from_env] for each in revision.guest_credentials}
        return variables | {name: self.canaries[name] for name in revision.canaries.credentials}

    def for_guard(self, revision: Revision, host_network: HostNetwork, stamp: str) -> Configure:
        """Only the secrets that this revision binds."""
        bound = {
            each.name: Secret(self.placeholders[each.from_env], self.values[each.from_env])
            for each in revision.policy.credentials
            if each.from_env in self.values
        }
        canaries = {name: self.canaries[name] for name in (*revision.canaries.credentials, *revision.canaries.files)}
        proxy = revision.boundary.upstream_proxy
        proxy_credential = self.values.get(proxy.credential, "") if proxy else ""
        return Configure(revision, host_network, stamp, bound, self.authority, canaries, proxy_credential)
