"""Settings that point go, cargo and mvn at their registries, with placeholders for their credentials."""

import base64
from collections.abc import Iterator, Mapping
from html import escape
from urllib.parse import urlsplit

from airlock.library.profile import Registry

from .clients import GIT_USER, index_url
from .shell import Call

PRESETS = ("cargo", "go", "maven")
# Ends the first URL of cargo's own registry. Cargo refuses to replace that one with itself, so it is told nothing.
CARGO_DEFAULT = "/config.json"

_CARGO = "/etc/airlock/cargo.toml"
_MAVEN = "/etc/airlock/maven.xml"
_MAVENRC = "/etc/airlock/mavenrc"
_TOKEN_USER = "__token__"

_USE_SETTINGS = f"""\
case " $* " in *" -gs "* | *" --global-settings"*) ;; *) set -- --global-settings {_MAVEN} "$@" ;; esac
"""
# It stands in for Maven's own global settings, so it blocks plain HTTP as they do.
_SETTINGS = """\
<settings>
  <mirrors>
    <mirror><id>airlock</id><mirrorOf>central</mirrorOf><url>{url}</url></mirror>
    <mirror>
      <id>maven-default-http-blocker</id><mirrorOf>external:http:*</mirrorOf>
      <url>http://0.0.0.0/</url><blocked>true</blocked>
    </mirror>
  </mirrors>
  <servers>{server}</servers>
</settings>
"""
_SERVER = "<server><id>airlock</id><username>{}</username><password>{}</password></server>"


def variables(registries: Mapping[str, Registry], placeholders: Mapping[str, str]) -> dict[str, str]:
    """`direct` is go's own default for a module that the proxy lacks."""
    return {"GOPROXY": f"{index_url(go, placeholders)},direct"} if (go := registries.get("go")) else {}


def calls(registries: Mapping[str, Registry], placeholders: Mapping[str, str]) -> Iterator[Call]:
    """Neither client has to be installed yet, and no file of the user's is touched."""
    yield ("rm", "-f", _CARGO, _MAVEN, _MAVENRC)
    if (cargo := registries.get("cargo")) and not cargo.urls[0].endswith(CARGO_DEFAULT):
        yield ("put", _CARGO, "644", _cargo_config(cargo, placeholders))
        yield ("offer", "/.cargo/config.toml", _CARGO)  # cargo looks in every folder above its own
    if maven := registries.get("maven"):
        yield ("put", _MAVEN, "644", _maven_settings(maven, placeholders))
        yield ("put", _MAVENRC, "644", _USE_SETTINGS)
        yield ("offer", "/etc/mavenrc", _MAVENRC)


def _cargo_index(registry: Registry, placeholders: Mapping[str, str]) -> str:
    """Cargo aborts if two sources have one URL, and the image or a project may have a source for the same mirror.

    So this is a spelling that cargo tells apart, and that makes the same requests. Naming a registry in place of a
    source would also do, but Debian 12's cargo cannot.
    """
    url = urlsplit(registry.urls[0].rstrip("/"))
    if not url.path.endswith(".git"):
        return f"sparse+{url.scheme}://{url.netloc.upper()}{url.path}/"
    if registry.credential in placeholders:
        return index_url(registry, placeholders)
    return f"{url.scheme}://{GIT_USER}@{url.netloc}{url.path}"  # git sends a name only if it is asked to log in


def _cargo_config(registry: Registry, placeholders: Mapping[str, str]) -> str:
    index = _cargo_index(registry, placeholders)
    config = f'[source.crates-io]\nreplace-with = "airlock"\n[source.airlock]\nregistry = "{index}"\n'
    if placeholder := placeholders.get(registry.credential):
        basic = base64.b64encode(f"{registry.username}:{placeholder}".encode()).decode()
        token = f"Basic {basic}" if registry.username else f"Bearer {placeholder}"
        config += f'[registries.airlock]\nindex = "{index}"\ntoken = "{token}"\ncredential-provider = "cargo:token"\n'
    return config


def _maven_settings(registry: Registry, placeholders: Mapping[str, str]) -> str:
    placeholder = placeholders.get(registry.credential)
    server = _SERVER.format(registry.username or _TOKEN_USER, escape(placeholder)) if placeholder else ""
    return _SETTINGS.format(url=registry.urls[0], server=server)
