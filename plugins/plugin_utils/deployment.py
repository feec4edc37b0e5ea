"""A task's options as a checked Deployment, and the secrets that go with it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ..module_utils._policy.plan.deployment import (
    Deployment,
    Site,
    draft,
    secrets_required,
    secrets_wanted,
    template_label,
)
from ..module_utils._policy.schema.boundary import HostNetwork, read_boundary
from ..module_utils._policy.schema.clouds import key_variables
from ..module_utils._policy.schema.credentials import AWS_KEY_ID, AWS_SESSION
from ..module_utils._policy.schema.sandbox import Sandbox, parse_name
from ..module_utils._policy.verify.contradictions import Contradictory
from ..module_utils._profile.durations import read_duration
from ..module_utils._profile.environment import check_secrets, env_name_parser, no_value_for
from ..module_utils._profile.node import Node
from ..module_utils._profile.registries import read_registries
from .inventory import as_variables, read_inventory

_parse_variable = env_name_parser("is not a variable's name; list only names here, and put values in guard_secrets")


@dataclass(frozen=True, repr=False)
class Checked:
    deployment: Deployment
    secrets: Mapping[str, Mapping[str, str]]  # by sandbox or template label, by variable
    missing_secrets: tuple[str, ...]  # messages; an earlier run may have left a host the values


def check(options: Mapping[str, Any], bases: Sequence[Path]) -> Checked:
    """Raises Invalid with every mistake and every contradiction."""
    root = as_variables(options)
    given = root.entries()
    site = Site(
        read_boundary(given["guard_boundary"], bases),
        read_registries(given["sandbox_registries"]),
        given["sandbox_publish_address"].parsed(_parse_address, Site.publish_address),
        read_duration(given["sandbox_image_max_age"]) or Site.image_max_age,
    )
    recreate, readable = given["sandbox_recreate"].each(parse_name), given["guard_secret_env"].each(_parse_variable)
    check_secrets(given["guard_secrets"])
    sandboxes, templates = read_inventory(root, bases)
    secrets, missing, shared = {}, {}, dict(options.get("secrets") or {})
    for sandbox, entry in zip(sandboxes, options.get("sandboxes") or (), strict=True):
        if sandbox.state != "absent":
            sources = (entry.get("secrets") or {}, shared, _environment([*readable, *key_variables(sandbox)]))
            node = replace(root, path=sandbox.name)
            secrets[sandbox.name], missing[sandbox.name] = _verified_secrets(sandbox, site, sources, node)
    for template, entry in zip(templates, options.get("templates") or (), strict=True):
        # Every user would spend on the agent's key, so only the template's own secrets can give that.
        sandbox, label = template.sandbox, template_label(template.name)
        unshared = dict.fromkeys(key_variables(sandbox), "")
        sources = (entry.get("secrets") or {}, shared | unshared, _environment(readable) | unshared)
        secrets[label], lacking = _verified_secrets(sandbox, site, sources, replace(root, path=label))
        missing[label] = lacking - unshared.keys()
    messages = tuple(f"{label}: {no_value_for(names)}" for label, names in missing.items() if names)
    return root.read(lambda _: Checked(Deployment(sandboxes, site, recreate, templates), secrets, messages))


def proxy_request(options: Mapping[str, Any], bases: Sequence[Path]) -> dict[str, Any]:
    """The boundary's proxy, and its login from guard_secrets or the controller's environment. Raises Invalid."""
    proxy = check(options, bases).deployment.site.boundary.upstream_proxy
    secrets = _merged((options["secrets"], _environment(options["secret_env"])))
    return {"proxy": proxy and asdict(proxy), "login": secrets.get(proxy.credential, "") if proxy else ""}


def _verified_secrets(
    sandbox: Sandbox, site: Site, sources: Sequence[Mapping[str, str]], node: Node
) -> tuple[dict[str, str], set[str]]:
    """The values to send, and the required variables that have none."""
    if sandbox.nesting and not site.boundary.allow_nesting:
        node.refuse("nesting is not allowed here; set guard_boundary.allow_nesting")
    try:
        revision = draft(sandbox, site, HostNetwork())
    except Contradictory as contradictory:
        for contradiction in contradictory.contradictions:
            node.refuse(str(contradiction))
        return {}, set()
    wanted = secrets_wanted(sandbox, revision, site)
    found = _merged(sources)
    for name in sorted(wanted & found.keys()):
        if not (found[name].isascii() and found[name].isprintable()):
            node.refuse(f"the secret {name} cannot go in a header; give one line of ASCII")
    return {name: found[name] for name in wanted & found.keys()}, secrets_required(sandbox, revision) - found.keys()


def _merged(sources: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The first source wins. Another AWS key's session token never joins its key."""
    found: dict[str, str] = {}
    for source in reversed(sources):
        # A key that was pasted or read from a file often ends in a newline.
        given = {name: value.strip() for name, value in source.items() if (value or "").strip()}
        if AWS_KEY_ID in given and given[AWS_KEY_ID] != found.get(AWS_KEY_ID, given[AWS_KEY_ID]):
            found.pop(AWS_SESSION, None)
        found |= given
    return found


def _environment(readable: Sequence[str]) -> dict[str, str]:
    """A policy must not be able to name just any variable of the controller's."""
    return {name: os.environ.get(name, "") for name in readable}


def _parse_address(text: str) -> str:
    if "%" in text:
        raise ValueError("must be an IP address with no zone")
    return str(ip_address(text))
