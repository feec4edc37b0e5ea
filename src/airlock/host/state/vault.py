"""A sandbox's secrets, what the guest holds in their place, its canaries and its CA. Root alone can read the file."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from airlock.host import files
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.policy import (
    AWS_KEY_ID,
    AWS_SECRET,
    AWS_SESSION,
    SIGV4,
    Canaries,
    Credential,
    HostNetwork,
    Revision,
)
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

    def refilled(
        self, given: Mapping[str, str], wanted: Collection[str], canaries: Canaries, bound: Collection[Credential] = ()
    ) -> Vault:
        """A wanted secret that is not given keeps its value. One that is no longer wanted is dropped.

        What is `bound` has a placeholder even with no value, as when a command gives that later.
        """
        kept = self.without(self._outdated_by(given)).values
        values = {name: value for name in wanted if (value := given.get(name) or kept.get(name))}
        variables = [*values, *(name for each in bound for name in each.variables)]
        placeholders = {name: f"airlock-placeholder-{secrets.token_hex(16)}" for name in variables}
        planted = {name: secrets.token_hex(20) for name in (*canaries.credentials, *canaries.files)}
        return Vault(values, placeholders | dict(self.placeholders), planted | dict(self.canaries), self.authority)

    def _outdated_by(self, given: Mapping[str, str]) -> tuple[str, ...]:
        """An AWS key's secret goes with its id, and a session token with both."""
        parts = (AWS_KEY_ID, AWS_SECRET, AWS_SESSION)
        for index, name in enumerate(parts):
            if given.get(name) and given[name] != self.values.get(name, given[name]):
                return parts[index:]
        return ()

    def without(self, names: Collection[str]) -> Vault:
        return replace(self, values={name: value for name, value in self.values.items() if name not in names})

    def require(self, names: Collection[str]) -> None:
        if missing := set(names) - self.values.keys():
            raise Failure(no_value_for(missing))

    def for_guest(self, revision: Revision) -> dict[str, str]:
        """The guest's variables: placeholders, and canaries."""
        held = revision.guest_credentials
        variables = {name: self.placeholders[each.from_env] for each in held for name in each.variables}
        return variables | {name: self.canaries[name] for name in revision.canaries.credentials}

    def for_guard(
        self, revision: Revision, host_network: HostNetwork, stamp: str, renewed: Mapping[str, Secret] | None = None
    ) -> Configure:
        """Only the secrets that this revision binds. `renewed` has those that commands gave, by credential."""
        found = (
            (each, (renewed or {}).get(each.name) if each.from_command else self._given(each))
            for each in revision.policy.credentials
            if each.from_env in self.placeholders
        )
        bound = {each.name: replace(key, placeholder=self.placeholders[each.from_env]) for each, key in found if key}
        canaries = {name: self.canaries[name] for name in (*revision.canaries.credentials, *revision.canaries.files)}
        proxy = revision.boundary.upstream_proxy
        proxy_credential = self.values.get(proxy.credential, "") if proxy else ""
        return Configure(revision, host_network, stamp, bound, self.authority, canaries, proxy_credential)

    def _given(self, credential: Credential) -> Secret | None:
        if not self.values.keys() >= set(credential.variables):
            return None
        secret = Secret("", self.values[credential.from_env])
        if credential.type == SIGV4:
            return replace(secret, signing_key=self.values[AWS_SECRET], session_token=self.values.get(AWS_SESSION, ""))
        return secret
