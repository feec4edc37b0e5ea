"""What the plan says of the model: which ones a sandbox may use, and where Guard cannot read what it asks for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..decide.decider import SAFE_METHODS, Decider
from ..decide.decision import Decision
from ..schema import model_apis, path_rules, paths
from ..schema.boundary import HostNetwork
from ..schema.policy import ordered
from ..schema.revision import Revision
from .reach import Access

_RISK = "so it could be asked to reach other hosts"


def model_rights(revision: Revision) -> Iterator[Access]:
    if revision.policy.model:
        caller = "the guest" if revision.topology == "inside" else "the agent loop on the host"
        yield Access("model", f"{caller} calls it")
        for path in revision.agent_settings:
            yield Access("model", f"the agent reads its settings with GET {revision.policy.model.host}{path}")
    for tool in revision.model_tools:
        yield Access("model", f"the provider may be asked for {tool}, which can carry data to other hosts")


def more_models(mine: Revision, other: Revision) -> Iterator[Access]:
    """Those that `mine` may use and `other` may not. A first plan names them only if they are limited."""
    if mine.policy.model and (other.models or not other.policy.model):
        for pattern in mine.models or ["*"] * bool(other.models):
            if not any(paths.glob(theirs, pattern) for theirs in other.models):
                yield Access("model", "any model" if pattern == "*" else f"the models named {pattern}")


def uninspected(revision: Revision) -> Iterator[str]:
    model, decider = revision.policy.model, Decider(replace(revision, opened=None, topology="inside"), HostNetwork())
    named = filter(model_apis.is_provider, (rule.host for rule in revision.policy.egress))
    ports = dict.fromkeys(sorted({*model_apis.PROVIDERS, *named}), 443) | ({model.host: model.port} if model else {})
    for host, port in ports.items():
        route = decider.connect(host, port)
        if route.allowed and not route.inspected:
            yield f"the model API at {host} is tunnelled: it is not inspected, {_RISK}, with anybody's key"
        elif route.allowed:
            yield from _unknown_paths(host, _writable_paths(route), "other" in revision.model_tools)


def _writable_paths(route: Decision) -> tuple[str, ...]:
    """Those of the first layer of rules that has any. Another layer can only narrow them."""
    writing = [[rule for rule in layer if not SAFE_METHODS.issuperset(rule.methods or "*")] for layer in route.layers]
    if not all(writing):
        return ()
    narrowed = (layer for layer in writing if all(rule.paths for rule in layer))
    return ordered(path for rule in next(narrowed, ()) for path in rule.paths) or ("/",)


def _unknown_paths(host: str, rules: tuple[str, ...], other: bool) -> Iterator[str]:
    for rule in rules:
        if _is_known(rule) or (model_apis.is_wide(rule) and model_apis.is_provider(host) and not other):
            continue
        which = "but for Anthropic's, OpenAI's and Gemini's calls, it" if model_apis.is_wide(rule) else "it"
        yield f"Guard does not know the model API at {host}{rule}: {which} is not inspected, {_RISK}"


def _is_known(rule: str) -> bool:
    try:
        return model_apis.api_of(path_rules.example(rule)) not in ("", "search")
    except ValueError:
        return True  # Guard refuses it
