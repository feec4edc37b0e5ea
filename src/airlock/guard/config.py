"""All that one Configure tells Guard, made ready for use.

It is replaced whole and never changed. Nothing may keep an old one, or a rotated key would stay in memory.
"""

import base64
import functools
from ipaddress import IPv4Network

from airlock.library.policy import LOGIN, LOGIN_HOSTS, Decider, hosts
from airlock.protocol.control import Configure

from .canaries import Canaries
from .counters import Share
from .keyring import Keyring


class Config:
    def __init__(self, settings: Configure) -> None:
        """ValueError if `settings` cannot be enforced."""
        self.revision = revision = settings.revision
        self.digest, self.stamp = revision.digest, settings.stamp
        self.guest = Decider(revision, settings.host_network)
        self.keyring = Keyring(settings.secrets)
        self.login = next((each.name for each in revision.policy.credentials if each.type == LOGIN), "")
        self.canaries = Canaries(settings.canaries, revision.canaries.credentials)
        self.names = IPv4Network(revision.boundary.names_cidr)
        self.listed = revision.listed
        self.model_host = revision.policy.model.host if revision.policy.model else None
        self.model_hosts = frozenset({self.model_host}) if self.model_host else self.listed & LOGIN_HOSTS
        self._model_index = hosts.index_of(self.model_hosts)
        self.proxy_token = base64.b64encode(settings.proxy_credential.strip().encode())
        self._host_network = settings.host_network
        self.issuer = None
        if settings.authority and (revision.policy.model or revision.l7.intercept):
            from airlock.certificates import Issuer  # large, and a sandbox that decrypts nothing never needs it

            self.issuer = Issuer(settings.authority)

    def share(self, host: str) -> Share:
        if not self.model_hosts:
            return Share.ALL
        return Share.MODEL if self._model_index.find(host) else Share.REST

    @functools.cached_property
    def outside(self) -> Decider:
        """For the agent loop on the host."""
        return Decider(self.revision, self._host_network, outside=True)
