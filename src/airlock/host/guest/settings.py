"""What a guest is told, and the environment that follows from it. No real secret belongs here."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from airlock.library.codec import encode
from airlock.library.policy import Revision
from airlock.library.profile import Registry

from . import browsers, clients, first_run, instructions, quiet, toolchains
from .shell import Call

BUNDLE = "/etc/airlock/ca-bundle.pem"

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
# For the runtimes that carry their own roots and ignore the system's.
_TRUST_VARIABLES = (
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)


@dataclass(frozen=True)
class Settings:
    revision: Revision
    ca_certificate: str  # PEM
    ca_bundle: str = ""  # PEM: the text of the boundary's
    placeholders: Mapping[str, str] = field(default_factory=dict)  # by variable; canary credentials too
    env: Mapping[str, str] = field(default_factory=dict)
    registries: Mapping[str, Registry] = field(default_factory=dict)
    agent: str = ""
    planted: Mapping[str, str] = field(default_factory=dict, repr=False)  # by path, absolute or under ~/

    @property
    def certificates(self) -> list[str]:
        return [pem + "\n" for pem in _CERTIFICATE.findall(self.ca_certificate + self.ca_bundle)]

    @property
    def digest(self) -> str:
        """Of what reaches the guest, so that no other change of policy touches it."""
        shown = {name: value for name, value in vars(self).items() if name != "revision"}
        derived = (environment(self), client_files(self), agent_files(self), (*quiet.BEGIN, quiet.FINISH))
        return hashlib.sha256(json.dumps(encode((shown, derived)), sort_keys=True).encode()).hexdigest()


def environment(settings: Settings) -> dict[str, str]:
    """For every command and login shell. The sandbox's `env` may override all but a placeholder."""
    agent_variables = first_run.VARIABLES.get(settings.agent, {})
    return {**client_environment(settings), **agent_variables, **settings.env, **settings.placeholders}


def agent_files(settings: Settings) -> tuple[Call, ...]:
    """Every guest gets the command, since an agent may also be one that its user has installed."""
    own = first_run.system_files(settings.agent, settings.revision, settings.registries.get("npm"))
    return *instructions.command(settings.revision), *own


def client_environment(settings: Settings) -> dict[str, str]:
    """The part that Airlock's own installers run with."""
    for_registries = clients.variables(settings.registries, settings.placeholders)
    for_registries |= toolchains.variables(settings.registries, settings.placeholders)
    return dict.fromkeys(_TRUST_VARIABLES, BUNDLE) | for_registries | clients.proxy_variables(settings.revision)


def client_files(settings: Settings) -> tuple[Call, ...]:
    for_registries = clients.files(settings.revision, settings.registries, settings.placeholders)
    for_toolchains = toolchains.calls(settings.registries, settings.placeholders)
    return *for_registries, *for_toolchains, *browsers.trust(settings.certificates)
