"""The collection's filters. Each is documented in the YAML file of its name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ansible.errors import AnsibleFilterError
from jinja2 import pass_context

from ..module_utils._policy.schema import canonical
from ..module_utils._policy.schema.policy import read_policy
from ..module_utils._profile.allow import AllowRule, parse_allow_entry
from ..module_utils._profile.files import Files
from ..module_utils._profile.merge import merge
from ..module_utils._profile.node import Node
from ..module_utils._profile.presets import PRESETS, preset_rules
from ..module_utils._profile.problems import Invalid
from ..module_utils._profile.registries import read_registries
from ..module_utils._profile.render import render_rule, render_spec
from ..module_utils._profile.sizes import read_size
from ..module_utils._profile.spec import ProfileSpec, read_spec
from ..plugin_utils import report
from ..plugin_utils.plain import base_folders, plain

T = TypeVar("T")


def _read(name: str, value: object, reader: Callable[[Node], T]) -> T:
    """What `reader` makes of a filter's argument, or the filter's failure with every problem."""
    node = Node.root(plain(value), path=name)
    if not node.given:
        node.refuse("is null; give the filter a value")
    try:
        return node.read(reader)
    except Invalid as invalid:
        raise AnsibleFilterError(str(invalid)) from None


def allow_entry(entry: object) -> dict[str, Any]:
    return render_rule(_read("entry", entry, lambda node: node.parsed(parse_allow_entry, AllowRule(""))))


@pass_context
def allow_presets(context: Any, names: object, registries: object = None) -> list[dict[str, Any]]:
    listed = [names] if isinstance(names, str) else names
    presets = _read("presets", listed, lambda node: [item.choice(PRESETS) for item in node.items()])
    site = context.get("sandbox_registries") if registries is None else registries
    try:
        rules = preset_rules(presets, _read("sandbox_registries", site or {}, read_registries))
    except ValueError as error:
        raise AnsibleFilterError(str(error)) from None
    return [render_rule(rule) for rule in rules]


@pass_context
def merge_policy(context: Any, layers: object) -> dict[str, Any]:
    files = Files(base_folders(context))

    def read(node: Node) -> ProfileSpec:
        return merge(node.read(lambda _: [read_spec(layer, files) for layer in node.items()]))

    return render_spec(_read("layers", layers, read))


def policy_hash(policy: object) -> str:
    return canonical.policy_hash(_read("policy", policy, read_policy))


def size_bytes(size: object) -> int:
    return _read("size", size, read_size)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {
            "allow_entry": allow_entry,
            "allow_presets": allow_presets,
            "merge_policy": merge_policy,
            "policy_hash": policy_hash,
            "report_page": report.page,
            "report_summary": report.summary,
            "size_bytes": size_bytes,
        }
