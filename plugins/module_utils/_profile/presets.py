"""Named groups of allow rules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from .._agents import AGENTS
from .allow import AllowRule, parse_allow_entry
from .node import quoted, suggestion
from .registries import REGISTRY_PRESETS, Registry


@dataclass(frozen=True)
class Preset:
    purpose: str
    rules: tuple[AllowRule, ...] = ()
    includes: tuple[str, ...] = ()


def _https(hosts: str) -> tuple[AllowRule, ...]:
    return tuple(AllowRule(host, (443,)) for host in hosts.split())


PRESETS: Mapping[str, Preset] = {
    "apk": Preset("Alpine packages", (parse_allow_entry("dl-cdn.alpinelinux.org:80,443"),)),
    "apt": Preset("Debian and Ubuntu packages"),
    "cargo": Preset("Rust crates"),
    "dnf": Preset("Fedora packages"),
    "go": Preset("Go modules"),
    "maven": Preset("Java packages from Maven Central"),
    "npm": Preset("Node.js packages"),
    "pypi": Preset("Python packages"),
    "github": Preset(
        "GitHub over HTTPS, with LFS",
        _https(
            "github.com api.github.com codeload.github.com raw.githubusercontent.com"
            " release-assets.githubusercontent.com"
            " lfs.github.com github-cloud.githubusercontent.com github-cloud.s3.amazonaws.com"
        ),
    ),
    "ghcr": Preset("GitHub's container registry", _https("ghcr.io pkg-containers.githubusercontent.com")),
    "huggingface": Preset(
        "Hugging Face models and data sets",
        _https(
            "huggingface.co hf.co cdn-lfs.hf.co cdn-lfs-us-1.hf.co cdn-lfs-eu-1.hf.co *.cdn.hf.co"
            " *.xethub.hf.co *.xethub-eu.hf.co"
        ),
    ),
    "gitlab": Preset("GitLab over HTTPS", _https("gitlab.com")),
    "dockerhub": Preset(
        "Docker Hub: pull and push",
        _https(
            "registry-1.docker.io auth.docker.io production.cloudflare.docker.com production.cloudfront.docker.com"
            " docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com"
        ),
    ),
    "vscode": Preset(
        "VS Code Server and its extensions",
        _https(
            "update.code.visualstudio.com vscode.download.prss.microsoft.com marketplace.visualstudio.com"
            " *.gallery.vsassets.io *.gallerycdn.vsassets.io"
        ),
    ),
    **{
        name: Preset(agent.title, _https(" ".join(agent.preset_hosts)), includes=agent.preset_includes)
        for name, agent in AGENTS.items()
    },
}


def expand_presets(names: Iterable[str]) -> tuple[str, ...]:
    """The presets and those they include, each once."""
    expanded: list[str] = []
    for name in names:
        if name not in PRESETS:
            raise ValueError(f"the preset {quoted(name)} is not known; {suggestion(name, PRESETS)}")
        expanded += [name, *PRESETS[name].includes]
    return tuple(dict.fromkeys(expanded))


def needed_registries(names: Iterable[str]) -> tuple[str, ...]:
    """The presets among these that mean nothing until the site's registry is known."""
    return tuple(name for name in expand_presets(names) if name in REGISTRY_PRESETS and not PRESETS[name].rules)


def preset_rules(names: Iterable[str], registries: Mapping[str, Registry]) -> tuple[AllowRule, ...]:
    """Raises ValueError for an unknown preset, or one whose registry is not known."""
    expanded = expand_presets(names)
    if unresolved := [name for name in needed_registries(expanded) if name not in registries]:
        variables = " and ".join(f"sandbox_registries.{name}" for name in unresolved)
        raise ValueError(f"no registry is known for the preset {' or '.join(unresolved)}; set {variables} to its URLs")
    return tuple(
        dict.fromkeys(
            replace(rule, origin=f"preset {name}")
            for name in expanded
            for rule in (registries.get(name) or PRESETS[name]).rules
        )
    )
