"""Settings that point git, pip, npm and apt at the registries, with placeholders for their credentials."""

import base64
from collections.abc import Iterable, Mapping

from airlock.library.policy import Credential, hosts
from airlock.library.profile import Registry

GITCONFIG = "/etc/airlock/gitconfig"
NPMRC = "/etc/airlock/npmrc"
APT_AUTH = "/etc/apt/auth.conf.d/airlock.conf"

_TOKEN_USER = "__token__"
# Debian 12's libcurl corrupts an HTTP/2 upload if its socket fills, as a large push can make it.
_GIT_OVER_HTTP1 = "[http]\n\tversion = HTTP/1.1\n"


def variables(registries: Mapping[str, Registry], placeholders: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    if pypi := registries.get("pypi"):
        found |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), index_url(pypi, placeholders))
        if pypi.urls[0].startswith("http://"):  # pip passes over such an index unless told
            found["PIP_TRUSTED_HOST"] = " ".join(dict.fromkeys(rule.domain for rule in pypi.rules))
    if "npm" in registries:
        found["NPM_CONFIG_GLOBALCONFIG"] = NPMRC  # rather than the settings themselves: a project's .npmrc still wins
    return found


def index_url(registry: Registry, placeholders: Mapping[str, str]) -> str:
    """With the placeholder as its password, for clients that take one no other way."""
    url = registry.urls[0].rstrip("/")
    if placeholder := placeholders.get(registry.credential):
        return url.replace("://", f"://{_user(registry).replace('@', '%40')}:{placeholder}@", 1)
    return url


def gitconfig(credentials: Iterable[Credential], placeholders: Mapping[str, str]) -> str:
    """The empty helper clears any other, so that git neither asks one for a password nor stores this one."""
    return _GIT_OVER_HTTP1 + "".join(
        f'[credential "https://{hosts.destination(host, credential.port)}"]\n'
        "\tusername = x-access-token\n"
        "\thelper =\n"
        f'\thelper = "!f() {{ echo password={placeholders[credential.from_env]}; }}; f"\n'
        for credential in credentials
        if credential.from_env in placeholders
        for host in credential.hosts
    )


def npmrc(registry: Registry | None, placeholders: Mapping[str, str]) -> str:
    if not registry:
        return ""
    lines = [f"registry={registry.urls[0].rstrip('/')}/"]
    if placeholder := placeholders.get(registry.credential):
        basic = base64.b64encode(f"{registry.username}:{placeholder}".encode()).decode()
        login = f"_auth={basic}" if registry.username else f"_authToken={placeholder}"
        lines += [f"//{url.partition('://')[2].rstrip('/')}/:{login}" for url in _on_index_host(registry)]
    return "\n".join([*lines, ""])


def apt_auth(registry: Registry | None, placeholders: Mapping[str, str]) -> str:
    if not registry or not (placeholder := placeholders.get(registry.credential)):
        return ""
    return "".join(
        f"machine {url} login {_user(registry)} password {placeholder}\n" for url in _on_index_host(registry)
    )


def _on_index_host(registry: Registry) -> list[str]:
    """The credential is bound there alone, and Guard refuses its placeholder anywhere else."""
    return [url for url in registry.urls if Registry((url,)).rules[0] == registry.rules[0]]


def _user(registry: Registry) -> str:
    return registry.username or _TOKEN_USER
