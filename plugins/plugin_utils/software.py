"""The keys of a sandbox that say what is installed in it, beside its profiles' packages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..module_utils._policy.schema.sandbox import Sandbox
from ..module_utils._profile.node import Node
from .library import Library


def with_software(sandbox: Sandbox, fields: Mapping[str, Node], library: Library) -> Sandbox:
    return replace(sandbox, agent_version=fields["agent_version"].text(), setup=fields["setup"].text())
