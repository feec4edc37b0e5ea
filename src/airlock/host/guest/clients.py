"""Settings that point git and the package managers at the registries, with placeholders for their credentials.

A client that has a file for them gets that, since a variable would also override a project's own settings.
"""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping

from airlock.host.backends.interface import GUEST_ID
from airlock.library.policy import Credential, Revision, github, hosts, link
from airlock.library.profile import Registry

from .shell import HOME, Call

GITCONFIG = "/etc/airlock/gitconfig"
GIT_USER = "x-access-token"
NPMRC = "/etc/airlock/npmrc"
YARNRC = "/etc/airlock/yarnrc.yml"
APT_AUTH = "/etc/apt/auth.conf.d/airlock.conf"
# Fedora's metalinks name other mirrors each time, which no allowlist can follow. This is the one that they all copy.
FEDORA = "https://dl.fedoraproject.org/pub/fedora/linux"

_TOKEN_USER = "__token__"
_YARN_1_NPMRC = "/etc/airlock/yarn-1-npmrc"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Debian 12's libcurl corrupts an HTTP/2 upload if its socket fills, as a large push can make it.
_GIT_OVER_HTTP1 = "[http]\n\tversion = HTTP/1.1\n"


def variables(registries: Mapping[str, Registry], placeholders: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    if pypi := registries.get("pypi"):
        found |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), index_url(pypi, placeholders))
        if pypi.urls[0].startswith("http://"):  # pip passes over such an index unless told
            found["PIP_TRUSTED_HOST"] = " ".join(dict.fromkeys(rule.domain for rule in pypi.rules))
    if npm := registries.get("npm"):
        found |= {"NPM_CONFIG_GLOBALCONFIG": NPMRC, "COREPACK_NPM_REGISTRY": index_url(npm, placeholders)}
    return found


def proxy_variables(revision: Revision) -> dict[str, str]:
    """With no look-ups, Guard's proxy is the only way out. Node and Java must each be told to take it."""
    if not revision.dns_disabled:
        return {}
    usual = {"http_proxy": _proxy(revision), "https_proxy": _proxy(revision), "no_proxy": ",".join(_LOOPBACK)}
    java = (
        f"-D{each}.proxyHost={revision.link.gate} -D{each}.proxyPort={link.PROXY_PORT}" for each in ("http", "https")
    )
    capitals = {name.upper(): value for name, value in usual.items()}
    return usual | capitals | {"NODE_USE_ENV_PROXY": "1", "JAVA_TOOL_OPTIONS": " ".join(java)}


def files(revision: Revision, registries: Mapping[str, Registry], placeholders: Mapping[str, str]) -> Iterator[Call]:
    yield ("put", GITCONFIG, "644", gitconfig(revision.policy.credentials, placeholders) + github_over_https(revision))
    yield ("include_gitconfig", GITCONFIG)
    yield from _node_files(revision, registries.get("npm"), placeholders)
    if apt := registries.get("apt"):
        yield ("point_apt", *(url.rstrip("/") for url in apt.urls))
        yield ("if_apt", "put", APT_AUTH, "644", apt_auth(apt, placeholders))
    for manager in ("dnf", "apk"):
        if registry := registries.get(manager):
            yield (f"point_{manager}", index_url(registry, placeholders))
    if "dnf" not in registries:
        yield ("point_dnf", FEDORA, "unless-fixed")


def _node_files(revision: Revision, registry: Registry | None, placeholders: Mapping[str, str]) -> Iterator[Call]:
    """npm and pnpm read NPMRC. Yarn 1 and Bun read only the home's, and later Yarns a file of their own."""
    text = npmrc(registry, placeholders)
    yield ("put", NPMRC, "644", text)
    # A file that is the same as the one in /etc/skel gives way to the owner's `home_files`.
    for home, owner in ((HOME, GUEST_ID), ("/root", 0), ("/etc/skel", 0)):
        yield ("if_plain", f"{home}/.npmrc", "share", f"{home}/.npmrc", f"{owner}:{owner}", text)
    yield ("put", YARNRC, "644", yarnrc(revision, registry, placeholders))
    yield ("offer", "/.yarnrc.yml", YARNRC)  # Yarn looks in each folder above a project
    if registry and registry.credential:
        # Without this, Yarn 1 logs in only for scoped packages. npm warns of it, so it lies where npm does not look.
        yield ("put", _YARN_1_NPMRC, "644", "always-auth=true\n")
        yield from (("offer", f"{prefix}/etc/npmrc", _YARN_1_NPMRC) for prefix in ("/usr", "/usr/local"))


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
        f"\tusername = {GIT_USER}\n"
        "\thelper =\n"
        f'\thelper = "!f() {{ echo password={placeholders[credential.from_env]}; }}; f"\n'
        for credential in credentials
        if credential.from_env in placeholders
        for host in credential.hosts
    )


def github_over_https(revision: Revision) -> str:
    """Under `credentials: [github]`. A clone's remote is often SSH, for which the guest has no key and no route."""
    policy = revision.policy
    named = any({*github.HOSTS} <= {*credential.hosts} for credential in policy.credentials)
    has_ssh = any(hosts.covers(rule.host, github.GIT) and rule.port in (None, 22) for rule in policy.egress)
    spellings = "".join(f"\tinsteadOf = {each}\n" for each in (f"git@{github.GIT}:", f"ssh://git@{github.GIT}/"))
    return f'[url "https://{github.GIT}/"]\n{spellings}' if named and not has_ssh else ""


def npmrc(registry: Registry | None, placeholders: Mapping[str, str]) -> str:
    if not registry:
        return ""
    lines = [f"registry={registry.urls[0].rstrip('/')}/"]
    if placeholder := placeholders.get(registry.credential):
        basic = base64.b64encode(f"{registry.username}:{placeholder}".encode()).decode()
        login = f"_auth={basic}" if registry.username else f"_authToken={placeholder}"
        lines += [f"//{url.partition('://')[2].rstrip('/')}/:{login}" for url in _on_index_host(registry)]
    return "\n".join([*lines, ""])


def yarnrc(revision: Revision, registry: Registry | None, placeholders: Mapping[str, str]) -> str:
    """For Yarn 2 and later, which read neither an npmrc nor the proxy's variables."""
    found: dict[str, object] = {"enableTelemetry": False}
    if revision.dns_disabled:
        proxies = dict.fromkeys(("httpProxy", "httpsProxy"), _proxy(revision))
        found |= proxies | {"networkSettings": dict.fromkeys(_LOOPBACK, dict.fromkeys(proxies, ""))}
    if registry:
        found["npmRegistryServer"] = index = registry.urls[0].rstrip("/")
        if index.startswith("http://"):
            found["unsafeHttpWhitelist"] = [rule.domain for rule in registry.rules]
        if placeholder := placeholders.get(registry.credential):
            ident = f"{registry.username}:{placeholder}"
            login = {"npmAuthIdent": ident} if registry.username else {"npmAuthToken": placeholder}
            found["npmRegistries"] = {index: {"npmAlwaysAuth": True, **login}}
    return json.dumps(found, indent=2) + "\n"


def apt_auth(registry: Registry | None, placeholders: Mapping[str, str]) -> str:
    if not registry or not (placeholder := placeholders.get(registry.credential)):
        return ""
    return "".join(
        f"machine {url} login {_user(registry)} password {placeholder}\n" for url in _on_index_host(registry)
    )


def _on_index_host(registry: Registry) -> list[str]:
    """The credential is bound there alone, and Guard refuses its placeholder anywhere else."""
    return [url for url in registry.urls if Registry((url,)).rules[0] == registry.rules[0]]


def _proxy(revision: Revision) -> str:
    return f"http://{revision.link.gate}:{link.PROXY_PORT}"


def _user(registry: Registry) -> str:
    return registry.username or _TOKEN_USER
