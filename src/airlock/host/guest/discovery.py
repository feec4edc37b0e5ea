"""Which registries a site uses, read from its clients' own settings. The guest needs no network for this."""

import base64
import html
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit

from airlock.library.profile import Registry, needed_registries, parse_registry_url

from . import toolchain_registries, toolchains
from .clients import FEDORA
from .shell import GuestError, Shell, program

_MAX_URLS = 16
_MAX_PAGE = 4 * 1024 * 1024
_HOST_SECONDS = 60
# `pip config` shows only what was set, and not the default.
_PIP_INDEX = "from pip._internal.commands import create_command as c; print(c('install').parse_args([])[0].index_url)"
_IN_IMAGE = ("apt", "dnf", "npm")
_LARGE_MODULE = "google.golang.org/api/@v/v0.162.0.zip"  # a proxy may send those from another host than small ones


def image_registries(shell: Shell) -> dict[str, Registry]:
    """Call it only on a guest in which no user code has run: what it finds may become allowed."""
    try:
        lines = shell.run("read the image's registries", "discovery", ("all_registries", FEDORA)).splitlines()
    except GuestError:
        return {}  # a preset that is needed will say so
    found = {preset: _usable(_said(lines, preset)) for preset in _IN_IMAGE}
    found |= {preset: _mirror(lines, preset) for preset in toolchains.PRESETS}
    return {preset: Registry(urls) for preset, urls in found.items() if urls}


def discover_registries(name: str, presets: Iterable[str], shell: Shell | None = None) -> dict[str, Registry]:
    """From the image if `shell` is given, which must be pristine, and else from the host's own clients."""
    needed = needed_registries(presets)
    in_image = image_registries(shell) if shell and needed else {}
    return {preset: in_image.get(preset) or _host_registry(name, preset) for preset in needed}


def _said(lines: Iterable[str], preset: str) -> list[str]:
    return [words[1] for words in map(str.split, lines) if len(words) > 1 and words[0] == preset]


def _mirror(lines: Iterable[str], preset: str) -> tuple[str, ...]:
    urls = []
    for encoded in _said(lines, preset):
        with suppress(ValueError):
            urls += toolchain_registries.mirror(preset, base64.b64decode(encoded).decode("utf-8-sig", "replace"))
    return _usable(urls)[:1]


def _host_registry(name: str, preset: str) -> Registry:
    if preset in toolchains.PRESETS:
        urls = _usable(_toolchain(name, preset))
    else:
        urls = _usable(_pypi(name) if preset == "pypi" else _npm() if preset == "npm" else ())
    if not urls:
        raise GuestError(
            f"{name}: no client in the image or on the host names a registry for the preset {preset};"
            f" set sandbox_registries.{preset} to its URLs"
        )
    return Registry(urls)


def _on_host(*argv: str, folder: str = "/") -> str:
    """Nothing if the program is missing or fails."""
    try:
        done = subprocess.run(argv, cwd=folder, capture_output=True, timeout=_HOST_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")


def _pypi(name: str) -> list[str]:
    """Always the host's pip: the index has to be fetched, and an image must not choose what the host fetches."""
    index = _on_host(sys.executable, "-c", _PIP_INDEX).strip()
    if not _usable([index]):
        return []
    try:
        return [index, *_file_hosts(index)]
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError) and error.code == HTTPStatus.NOT_FOUND:
            return [index]  # a curated index, which keeps its own files
        raise GuestError(
            f"{name}: the host could not read pip's index at {_usable([index])[0]} ({type(error).__name__});"
            " set sandbox_registries.pypi to the index and the hosts of its files"
        ) from None


def _file_hosts(index: str) -> list[str]:
    """Where the index's page for pip itself keeps its files, if not on the index's own host."""
    parts, page_url = urlsplit(index), f"{_usable([index])[0]}/pip/"
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username:
        passwords.add_password(None, page_url, unquote(parts.username), unquote(parts.password or ""))
    opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(passwords))
    with opener.open(urllib.request.Request(page_url, headers={"Accept": "text/html"}), timeout=_HOST_SECONDS) as reply:
        page = reply.read(_MAX_PAGE).decode(errors="replace")
    links = re.findall(r"""href=["']([^"'#]+\.(?:whl|tar\.gz))""", page)
    origins = {_origin(urljoin(reply.url, html.unescape(link))) for link in links}
    return sorted((origins | {_origin(reply.url)}) - {_origin(page_url)})


def _npm() -> list[str]:
    return _on_host("sh", "-c", program("discovery", ("npm_registry",))).split() or _npm_default()


def _npm_default() -> list[str]:
    """A plain host has no npm, so its default is read from the distribution's package, which stays uninstalled."""
    with tempfile.TemporaryDirectory() as folder:
        source = _on_host("sh", "-c", "apt-get download npm >&2 && dpkg-deb --fsys-tarfile npm_*.deb", folder=folder)
    return re.findall(r"\('registry', \{\s+default: '([^']+)'", source)


def _toolchain(name: str, preset: str) -> list[str]:
    """The host's mirror or else the client's default, and the hosts to which that sends the client."""
    mirror = _mirror(_on_host("sh", "-c", program("discovery", ("toolchain_settings",))).splitlines(), preset)
    # With a mirror too, go may ask its checksum database directly.
    default = _usable(toolchain_registries.default(preset) if preset == "go" or not mirror else ())
    if not (urls := [*(mirror or default[:1]), *default[1:]]):
        return []
    try:
        others = {"go": _module_hosts, "cargo": _crate_hosts}.get(preset, lambda _: ())(urls[0])
        return [*urls, *(origin for origin in map(_origin, others) if origin != _origin(urls[0]))]
    except HTTPError:
        return urls  # it wants a login, or is curated
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise GuestError(
            f"{name}: the host could not read the registry of {preset} at {urls[0]} ({type(error).__name__});"
            f" set sandbox_registries.{preset} to it and the hosts of its files"
        ) from None


def _module_hosts(proxy: str) -> Iterator[str]:
    with urllib.request.urlopen(f"{proxy}/{_LARGE_MODULE}", timeout=_HOST_SECONDS) as reply:
        yield reply.url


def _crate_hosts(index: str) -> Iterator[str]:
    if not index.endswith(".git"):
        url = index.removesuffix(toolchains.CARGO_DEFAULT) + toolchains.CARGO_DEFAULT
        with urllib.request.urlopen(url, timeout=_HOST_SECONDS) as reply:
            yield str(json.loads(reply.read(_MAX_PAGE))["dl"])


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _usable(urls: Iterable[str]) -> tuple[str, ...]:
    """Those that a policy can name, without user info. A local folder, say, is no registry."""
    usable = []
    for url in urls:
        with suppress(ValueError):
            usable.append(parse_registry_url(re.sub(r"//[^/]*@", "//", url, count=1).rstrip("/")))
    return tuple(dict.fromkeys(usable))[:_MAX_URLS]
