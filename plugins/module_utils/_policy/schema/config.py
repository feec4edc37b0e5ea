"""A sandbox's `guard:` block, and its strict reader."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..._profile.allow import SCHEME_PORTS, parse_host, read_allow_entry
from ..._profile.node import Node, quoted, suggestion
from ..._profile.presets import PRESETS
from . import named
from .credentials import Credential, parse_variable
from .hosts import HostIndex
from .l7 import L7, read_l7
from .model_apis import MODEL_TOOLS, parse_model_pattern
from .policy import (
    MAX_NUMBER,
    Egress,
    GuardPolicy,
    Limits,
    Model,
    bounded,
    egress_of,
    optional_number,
    ordered,
    ordered_rules,
    read_bytes,
    read_credentials,
    read_egress,
    read_limits,
    read_model,
    read_policy,
)

TEMPLATES = ("no_network", "model_only", "model_plus_allowlist", "read_only_api")
ACTIONS = ("warn", "pause", "quarantine")  # weakest first

GUARD_FIELDS = (
    *("topology", "policy_template", "policy", "model_endpoint", "allowlist", "credentials", "limits", "budget"),
    *("watchdog_timeout_ms", "max_model_requests", "model_tools", "models", "l7", "download_only", "canaries"),
    *("require_signed_image", "image_signatures", "watcher", "thresholds", "webhook"),
)


@dataclass(frozen=True)
class Budget:
    tokens: int
    per: str = "day"  # or month


@dataclass(frozen=True)
class Canaries:
    credentials: tuple[str, ...] = ()  # variables of the guest, each given a planted value
    hostnames: tuple[str, ...] = ()  # host patterns
    files: tuple[str, ...] = ()  # paths in the guest, absolute or under ~/, each given a planted value
    origin: str = field(default="", compare=False)


@dataclass(frozen=True)
class Watcher:
    url: str
    api: str  # anthropic or openai
    model: str
    from_env: str = ""
    tokens_per_day: int = 200_000
    interval_seconds: int = 60
    on_failure: str = "warn"
    max_action: str = "warn"


@dataclass(frozen=True)
class Thresholds:
    denials_per_minute: int | None = None
    bytes_out_per_minute: int | None = None
    action: str = "warn"


@dataclass(frozen=True)
class GuardConfig:
    topology: str = "inside"
    template: str = ""
    policy: GuardPolicy | None = None
    model_endpoint: Model | None = None
    allowlist: tuple[Egress, ...] = ()
    credentials: tuple[Credential, ...] = ()
    limits: Limits = field(default_factory=Limits)
    budget: Budget | None = None
    watchdog_timeout_ms: int = 10_000
    max_model_requests: int | None = None
    l7: L7 = field(default_factory=L7)
    canaries: Canaries = field(default_factory=Canaries)
    model_tools: tuple[str, ...] = ()
    models: tuple[str, ...] = ()  # patterns; none is any
    download_only: tuple[str, ...] = ()  # presets and host patterns
    require_signed_image: bool = False
    image_signatures: tuple[str, ...] = ()  # as `ssh-keygen -Y sign` writes them
    watcher: Watcher | None = None
    thresholds: Thresholds | None = None
    webhook: str = field(default="", repr=False)
    origin: str = field(default="", compare=False)


def read_guard(node: Node, open_policy: Callable[[Node], Node | None] | None = None) -> GuardConfig:
    """`open_policy` gives the document that a `policy:` path names, or reports why not and gives None."""
    guard = node.fields(*GUARD_FIELDS)
    template = guard["policy_template"].parsed(_parse_template, "")
    allowlist = [rule for entry in bounded(guard["allowlist"]) for rule in _read_allowed(entry)]
    if template not in ("no_network", "model_only") and not guard["policy"].given:
        allowlist += _needed_by_names(guard["credentials"], allowlist)
    download_only = guard["download_only"].each(_parse_preset_or_host)
    return GuardConfig(
        topology=guard["topology"].choice(("inside", "outside"), "inside"),
        template=template,
        policy=_read_policy_or_path(guard["policy"], open_policy),
        model_endpoint=read_model(guard["model_endpoint"], "methods", "paths"),
        allowlist=ordered_rules(allowlist),
        credentials=read_credentials(guard["credentials"]),
        limits=read_limits(guard["limits"]),
        budget=_read_budget(guard["budget"]) if guard["budget"].given else None,
        watchdog_timeout_ms=guard["watchdog_timeout_ms"].integer(1000, 60_000, 10_000),
        max_model_requests=optional_number(guard["max_model_requests"]),
        model_tools=ordered(item.choice(MODEL_TOOLS) for item in guard["model_tools"].items()),
        models=_read_models(guard["models"]),
        l7=read_l7(guard["l7"]),
        download_only=ordered([*download_only, *named.download_only_with(guard["credentials"], download_only)]),
        canaries=_read_canaries(guard["canaries"]),
        require_signed_image=guard["require_signed_image"].flag(),
        image_signatures=_read_signatures(guard["image_signatures"], guard["require_signed_image"]),
        watcher=_read_watcher(guard["watcher"]) if guard["watcher"].given else None,
        thresholds=_read_thresholds(guard["thresholds"]) if guard["thresholds"].given else None,
        webhook=guard["webhook"].parsed(parse_url, ""),
        origin=node.origin,
    )


def parse_url(text: str) -> str:
    # The text is not quoted back, since it may hold a password.
    try:
        url = urlsplit(text)
        sound = url.scheme in SCHEME_PORTS and url.port != 0 and parse_host(url.hostname or "")[0] != "*"
    except ValueError:
        sound = False
    if not sound or not text.isascii() or not text.isprintable() or " " in text:
        raise ValueError("must be an http:// or https:// URL")
    if "@" in url.netloc:
        raise ValueError("must not hold a user name or password; secrets go in guard_secrets")
    return text


def _read_policy_or_path(node: Node, open_policy: Callable[[Node], Node | None] | None) -> GuardPolicy | None:
    if open_policy and isinstance(node.value, str):
        document = open_policy(node)
        return read_policy(document) if document else None
    return read_policy(node) if node.given else None


def _read_allowed(node: Node) -> list[Egress]:
    """An allow entry, or an egress rule in full."""
    if isinstance(node.value, Mapping) and "domain" not in node.value:
        return [read_egress(node)]
    return egress_of(filter(None, [read_allow_entry(node)]))


def _needed_by_names(credentials: Node, allowlist: list[Egress]) -> list[Egress]:
    """Rules add up, so a second one for a host would lift the methods and paths that the allowlist gives it."""
    listed = HostIndex((rule.host, rule.port, rule) for rule in allowlist)
    return [rule for rule in egress_of(named.allowed_by(credentials)) if not listed.find(rule.host, 443)]


def _read_budget(node: Node) -> Budget:
    budget = node.fields("tokens", "per", required=["tokens"])
    return Budget(budget["tokens"].integer(1, MAX_NUMBER), budget["per"].choice(("day", "month"), "day"))


def _read_models(node: Node) -> tuple[str, ...]:
    if node.value == []:
        node.refuse("is empty; list the models, or remove it to allow any")
    return ordered(node.each(parse_model_pattern))


def _read_canaries(node: Node) -> Canaries:
    canaries = node.fields("credentials", "hostnames", "files")
    return Canaries(
        ordered(canaries["credentials"].each(parse_variable)),
        ordered(canaries["hostnames"].each(parse_host)),
        ordered(canaries["files"].each(_parse_guest_file)),
        node.origin,
    )


def _read_signatures(node: Node, required: Node) -> tuple[str, ...]:
    if node.value and required.value is not True:
        node.refuse("would never be checked; set require_signed_image: true")
    return ordered(node.each(_parse_signature))


def _read_watcher(node: Node) -> Watcher | None:
    watcher = node.fields("enabled", *Watcher.__dataclass_fields__)
    enabled = watcher["enabled"].flag(bool(node.value))
    for name in ("url", "api", "model"):
        if enabled and not watcher[name].given:
            watcher[name].refuse("is required")
    settings = Watcher(
        watcher["url"].parsed(parse_url, ""),
        watcher["api"].choice(("anthropic", "openai")),
        watcher["model"].text(),
        watcher["from_env"].parsed(parse_variable, ""),
        watcher["tokens_per_day"].integer(1, MAX_NUMBER, Watcher.tokens_per_day),
        watcher["interval_seconds"].integer(1, 86_400, Watcher.interval_seconds),
        watcher["on_failure"].choice(ACTIONS, Watcher.on_failure),
        watcher["max_action"].choice(ACTIONS, Watcher.max_action),
    )
    return settings if enabled else None


def _read_thresholds(node: Node) -> Thresholds:
    given = node.fields("denials_per_minute", "bytes_out_per_minute", "action")
    if not given["denials_per_minute"].given and not given["bytes_out_per_minute"].given:
        node.refuse("sets no threshold; give denials_per_minute or bytes_out_per_minute")
    return Thresholds(
        optional_number(given["denials_per_minute"]),
        read_bytes(given["bytes_out_per_minute"]),
        given["action"].choice(ACTIONS, Thresholds.action),
    )


def _parse_template(text: str) -> str:
    name = text.replace("-", "_")
    if name not in TEMPLATES:
        raise ValueError(f"{quoted(text)} is not a template; {suggestion(name, TEMPLATES)}")
    return name


def _parse_preset_or_host(text: str) -> str:
    """A word with no dot must be a preset: taken for a host, a misspelt one would restrict nothing."""
    if text in PRESETS:
        return text
    if "/" in text or text.count(":") == 1:
        raise ValueError(f"{quoted(text)} must be a host alone; it is download-only on every port and path")
    if "." not in text.rstrip(".") and ":" not in text:
        raise ValueError(f"{quoted(text)} is neither a preset nor a host with a dot; {suggestion(text, PRESETS)}")
    return parse_host(text)


def _parse_signature(text: str) -> str:
    lines = [line.strip() for line in text.strip().splitlines()]
    if lines[:1] != ["-----BEGIN SSH SIGNATURE-----"] or lines[-1] != "-----END SSH SIGNATURE-----":
        raise ValueError("is not an OpenSSH signature; paste the whole of what `ssh-keygen -Y sign` wrote")
    return "\n".join(lines) + "\n"


def _parse_guest_file(text: str) -> str:
    if not text.startswith(("/", "~/")) or not text.isprintable() or posixpath.normpath(text) != text or text == "/":
        raise ValueError(f"{quoted(text)} is not a plain path in the guest; write one such as ~/.aws/credentials")
    return text
