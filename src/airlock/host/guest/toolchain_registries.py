"""Reads the registries of go, cargo and mvn: a mirror from their settings, or the default from their packages.

Settings may be an image's, and so anything at all. What cannot be read names no registry.
"""

import html
import re
import subprocess
import tempfile
import tomllib
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .toolchains import CARGO_DEFAULT

_SECONDS = 600


def mirror(preset: str, settings: str) -> list[str]:
    """The URL that this file of the client's puts in place of its default, if any."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return _MIRRORS[preset](settings)[:1]
    return []


def default(preset: str) -> list[str]:
    """From the package of the host's distribution, which stays uninstalled. Nothing if that cannot be had."""
    with suppress(OSError, subprocess.SubprocessError, zipfile.BadZipFile, LookupError):
        return _DEFAULTS[preset]()
    return []


def _go_mirror(settings: str) -> list[str]:
    """The last assignment wins, as in a shell."""
    return re.findall(r"""^\s*(?:export\s+)?GOPROXY=["']?(https?://[^\s,|"']+)""", settings, re.MULTILINE)[::-1]


def _cargo_mirror(settings: str) -> list[str]:
    config, name = tomllib.loads(settings), "crates-io"
    sources = config["source"]
    for _ in sources:  # a replacement may be replaced in turn
        if name in sources and "replace-with" in sources[name]:
            name = sources[name]["replace-with"]
    index = str(sources[name]["registry"] if name in sources else config["registries"][name]["index"]).rstrip("/")
    return [index.removeprefix("sparse+") if index.startswith("sparse+") else f"{index.removesuffix('.git')}.git"]


def _maven_mirror(settings: str) -> list[str]:
    """One that names Central goes before one that covers it, as in Maven."""
    blocks = re.findall(r"<mirror>(.*?)</mirror>", re.sub(r"<!--.*?-->", "", settings, flags=re.DOTALL), re.DOTALL)
    mirrors = [{name: text.strip() for name, text in re.findall(r"<(\w+)>([^<]*)</", block)} for block in blocks]
    mirrors.sort(key=lambda each: each.get("mirrorOf") != "central")
    return [html.unescape(each["url"]) for each in mirrors if _covers_central(each)]


def _covers_central(fields: Mapping[str, str]) -> bool:
    names = {name.strip() for name in fields.get("mirrorOf", "").split(",")}
    return bool(names & {"central", "*", "external:*"}) and "!central" not in names and fields.get("blocked") != "true"


def _go_default() -> list[str]:
    """The proxy, and the checksum database. Releases keep them in different places, so go is asked."""
    compiler = re.findall(r"golang-[\d.]+-go", _run("apt-cache", "depends", "golang-go"))[0]
    with _unpacked(compiler) as root:
        go = sorted(root.glob("usr/lib/go-*/bin/go"))[0]
        said = _run("env", "-i", f"GOROOT={go.parents[1]}", str(go), "env", "GOPROXY", "GOSUMDB").split()
    return [said[0].partition(",")[0], f"https://{said[1]}"]


def _cargo_default() -> list[str]:
    with _unpacked("cargo") as root:
        found = re.findall(rb"sparse\+(https://[a-z]+(?:\.[a-z]+)+)/", (root / "usr/bin/cargo").read_bytes())
    return [found[0].decode() + CARGO_DEFAULT]


def _maven_default() -> list[str]:
    """From the POM that every other inherits."""
    with _unpacked("libmaven3-core-java") as root:
        jar = zipfile.Path(root / "usr/share/java/maven3-model-builder.jar", "org/apache/maven/model/pom-4.0.0.xml")
        return re.findall(r"<id>central</id>.*?<url>([^<]+)", jar.read_text(), re.DOTALL)[:1]


@contextmanager
def _unpacked(package: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be small, or run no programs
        _run("sh", "-c", 'apt-get download "$0" && dpkg-deb --extract ./*.deb root', package, folder=folder)
        yield Path(folder, "root")


def _run(*argv: str, folder: str = "/") -> str:
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=_SECONDS, check=True).stdout


_MIRRORS: Mapping[str, Callable[[str], list[str]]] = {"go": _go_mirror, "cargo": _cargo_mirror, "maven": _maven_mirror}
_DEFAULTS: Mapping[str, Callable[[], list[str]]] = {"go": _go_default, "cargo": _cargo_default, "maven": _maven_default}
