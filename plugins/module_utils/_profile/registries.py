"""The package registries that a site uses. They differ from site to site, so the source names none."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from .allow import AllowRule, parse_allow_entry
from .environment import env_name_parser
from .node import Node

REGISTRY_PRESETS = ("apk", "apt", "cargo", "dnf", "go", "maven", "npm", "pypi")

# These URLs are written into the configuration files of the guest's clients.
_URL = re.compile(r"https?://[A-Za-z0-9._~:/\[\]%+=,@-]+", re.IGNORECASE)

_parse_secret_name = env_name_parser("must be the name of an entry of guard_secrets, such as MIRROR_TOKEN")


@dataclass(frozen=True)
class Registry:
    urls: tuple[str, ...]  # the index first
    credential: str = ""  # the name of a secret, never its value
    username: str = ""  # for a registry that wants one beside the secret

    @property
    def rules(self) -> tuple[AllowRule, ...]:
        return tuple(dict.fromkeys(map(_rule, self.urls)))


def read_registries(node: Node) -> dict[str, Registry]:
    """`sandbox_registries`: for each preset a URL, a list of URLs, or `urls`, `credential` and `username`."""
    return {name: _read_registry(entry) for name, entry in node.fields(*REGISTRY_PRESETS).items() if entry.given}


def parse_registry_url(url: str) -> str:
    if not _URL.fullmatch(url):
        raise ValueError("must be an http:// or https:// URL in ASCII, with no spaces, quotes or query")
    if "@" in urlsplit(url).netloc:
        raise ValueError("holds user info; remove it, and name a secret under credential")
    _rule(url)
    return url


def _read_registry(node: Node) -> Registry:
    if isinstance(node.value, str | list | tuple):
        return Registry(_read_urls(node))
    fields = node.fields("urls", "credential", "username", required=["urls"])
    if fields["username"].given and not fields["credential"].given:
        fields["username"].refuse("has no effect without a credential; name a secret there, or remove it")
    return Registry(
        _read_urls(fields["urls"]),
        fields["credential"].parsed(_parse_secret_name, ""),
        fields["username"].parsed(_parse_username, ""),
    )


def _read_urls(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, str):
        return (node.parsed(parse_registry_url, ""),)
    if node.value == []:
        node.refuse("is empty; list the registry's URL, or remove the preset")
    return node.each(parse_registry_url)


def _parse_username(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._@-]+", text):
        raise ValueError("must be letters, digits and ._@- alone; the password is the secret that credential names")
    return text


def _rule(url: str) -> AllowRule:
    parts = urlsplit(url)
    return parse_allow_entry(f"{parts.scheme}://{parts.netloc}")
