"""A host's inventory variables as checked sandboxes and templates."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..module_utils._agents.clouds import CLOUDS
from ..module_utils._policy.schema.clouds import key_variables
from ..module_utils._policy.schema.config import GUARD_FIELDS
from ..module_utils._policy.schema.sandbox import AGENT_AUTHS, BACKENDS, STATES, TYPES, Sandbox, parse_name
from ..module_utils._policy.schema.sandbox_template import FOLDER, MAX_SANDBOXES, Template
from ..module_utils._profile.built_in import WORKSPACE
from ..module_utils._profile.durations import read_duration
from ..module_utils._profile.environment import check_secrets, read_env
from ..module_utils._profile.home_files import read_home_files
from ..module_utils._profile.mounts import Mount, read_inner_paths
from ..module_utils._profile.node import Node, quoted
from ..module_utils._profile.paths import parse_host_path
from ..module_utils._profile.spec import AGENTS, SPEC_FIELDS, SPEC_LAYOUT, ProfileSpec
from .library import Library, parse_image
from .provider import read_agents_guard
from .software import with_software

_VARIABLES = {
    "sandboxes": "sandbox_instances",
    "templates": "sandbox_templates",
    "image_max_age": "sandbox_image_max_age",
    "profile_path": "sandbox_profile_path",
    "required_profiles": "sandbox_required_profiles",
    "boundary": "guard_boundary",
    "registries": "sandbox_registries",
    "publish_address": "sandbox_publish_address",
    "recreate": "sandbox_recreate",
    "secrets": "guard_secrets",
    "secret_env": "guard_secret_env",
}
_SHARED_KEYS = (
    *("name", "backend", "type", "image", "profiles", "spec", "overrides", "guard", "env", "secrets", "nesting"),
    *("agent", "agent_auth", "agent_provider", "agent_version", "setup", "home_files", "ttl", "force"),
)
_SANDBOX_KEYS = ("state", "workspace", "owner")
_TEMPLATE_KEYS = ("users", "max_sandboxes")
_LAYOUT = {
    "overrides": [field for field in SPEC_FIELDS if field != "agents"],  # that one is likelier a slip for agent
    **{f"overrides.{place}": fields for place, fields in SPEC_LAYOUT.items()},
    "guard": GUARD_FIELDS,
}
_CHOSEN_BY_RUN = {
    "state": "each user starts, stops and removes their own sandboxes",
    "workspace": "the workspace is the folder in which `airlock run` is typed",
    "owner": "the owner is whoever runs it, and users says who may",
}


def as_variables(options: Mapping[str, object]) -> Node:
    """A task's options, named as in the inventory so that a mistake is reported under that name."""
    return Node.root({variable: options.get(option) for option, variable in _VARIABLES.items()})


def read_inventory(root: Node, bases: Iterable[Path]) -> tuple[tuple[Sandbox, ...], tuple[Template, ...]]:
    """From `as_variables`, in their order. Raises Invalid with every problem of `root`, its entries and their files."""
    variables = root.entries()
    library = Library(bases, variables["sandbox_profile_path"])
    required = library.profiles(variables["sandbox_required_profiles"])
    entries = [(node, _read_sandbox(node, library, required)) for node in variables["sandbox_instances"].items()]
    _refuse_clashes(entries)
    templates = [(node, _read_template(node, library, required)) for node in variables["sandbox_templates"].items()]
    _refuse_clashes((node, template.sandbox) for node, template in templates)
    return root.read(lambda _: (tuple(each for _, each in entries), tuple(each for _, each in templates)))


def _read_sandbox(node: Node, library: Library, required: Sequence[ProfileSpec]) -> Sandbox:
    fields = node.fields(*_SHARED_KEYS, *_SANDBOX_KEYS, required=["name"], within=_LAYOUT)
    return _read_entry(node, fields, library, required)


def _read_template(node: Node, library: Library, required: Sequence[ProfileSpec]) -> Template:
    fields = node.fields(*_SHARED_KEYS, *_SANDBOX_KEYS, *_TEMPLATE_KEYS, required=["name"], within=_LAYOUT)
    for key, reason in _CHOSEN_BY_RUN.items():
        if fields[key].given:
            fields[key].refuse(f"is not for a template, since {reason}; remove it")
            fields[key] = replace(fields[key], value=None)
    sandbox = _read_entry(node, fields, library, required)
    if sandbox.backend == "lima":
        fields["backend"].refuse(
            "templates need prepared images, which Lima does not have; use backend: incus, or sandbox_instances"
        )
    for port in sandbox.profile.network.ports:
        node.refuse(
            f"its sandboxes cannot all publish host port {port.listener} ({port.origin});"
            " remove that, and let users publish one with `airlock port`"
        )
    watcher = sandbox.guard.watcher
    if watcher and watcher.from_env in key_variables(sandbox):
        fields["guard"].refuse(f"each user can set {watcher.from_env}; give the watcher a variable of its own")
    if fields["users"].value == []:
        fields["users"].refuse("is empty; list who may run it, or leave it out for the connecting user")
    folder = Mount(FOLDER, WORKSPACE, origin=node.origin, must_exist=True)
    users = tuple(dict.fromkeys(fields["users"].each(_parse_user_or_group)))
    return Template(_copying(sandbox, folder), users, fields["max_sandboxes"].integer(1, 1000, MAX_SANDBOXES))


def _read_entry(node: Node, fields: Mapping[str, Node], library: Library, required: Sequence[ProfileSpec]) -> Sandbox:
    sandbox = Sandbox(
        name=fields["name"].parsed(parse_name, ""),
        state=fields["state"].choice(STATES, "started"),
        backend=fields["backend"].choice(BACKENDS, "incus"),
        force=fields["force"].flag(),
    )
    if sandbox.state == "absent" or not isinstance(node.value, Mapping):
        return sandbox  # the files that it named may be gone already
    spec_image, profile = library.resolve(fields, required)
    check_secrets(fields["secrets"])
    agent, auth = fields["agent"].choice(AGENTS), fields["agent_auth"].choice(AGENT_AUTHS, "api_key")
    provider = fields["agent_provider"].choice(tuple(CLOUDS))
    sandbox = replace(
        sandbox,
        type=fields["type"].choice(TYPES, "virtual-machine" if sandbox.backend == "lima" else "container"),
        image=spec_image or fields["image"].parsed(parse_image, ""),
        profile=profile,
        guard=read_agents_guard(fields, agent, auth, provider, library.document, fields["secrets"].entries()),
        agent=agent,
        agent_auth=auth,
        agent_provider=provider,
        env=read_env(fields["env"]),
        owner=fields["owner"].parsed(_parse_owner, ""),
        nesting=fields["nesting"].flag(),
        ttl_seconds=read_duration(fields["ttl"]),
        home_files=read_home_files(fields["home_files"]),
    )
    sandbox = _with_workspace(with_software(sandbox, fields, library), fields["workspace"])
    _refuse_contradictions(sandbox, fields)
    if sandbox.backend == "lima":
        _refuse_what_lima_lacks(sandbox, fields)
    return sandbox


def _refuse_contradictions(sandbox: Sandbox, fields: Mapping[str, Node]) -> None:
    if fields["image"].given and fields["spec"].given:
        fields["image"].refuse("cannot be given with spec, which names its own image; keep one of the two")
    if not fields["image"].given and not fields["spec"].given:
        fields["image"].refuse("is required; give an image such as images:debian/13, or a Spec document under spec")
    if sandbox.agent_auth != "api_key" and not fields["agent"].given:
        fields["agent_auth"].refuse("has no effect without an agent; set agent, or remove it")
    if sandbox.nesting and sandbox.type != "container":
        fields["nesting"].refuse("is for containers, and a virtual machine can run Docker without it; remove it")
    if sandbox.agent and sandbox.profile.agents and sandbox.agent not in sandbox.profile.agents:
        fields["agent"].refuse(
            f"{sandbox.agent} is not among the agents listed at {sandbox.profile.agents_origin};"
            f" use {' or '.join(sandbox.profile.agents)}, or another profile"
        )
    for name in sorted(sandbox.env.keys() & fields["secrets"].entries().keys()):
        fields["env"].refuse(f"{name} is also a secret, and the guest can read env; remove it from env")


def _refuse_what_lima_lacks(sandbox: Sandbox, fields: Mapping[str, Node]) -> None:
    if sandbox.type == "container":
        fields["type"].refuse("Lima runs only virtual machines; remove it, or use backend: incus")
    if sandbox.profile.resources.processes:
        fields["backend"].refuse("Lima cannot enforce resources.processes; remove that, or use an Incus container")


def _refuse_clashes(entries: Iterable[tuple[Node, Sandbox]]) -> None:
    names: dict[str, Node] = {}
    listeners: dict[str, Sandbox] = {}
    for node, sandbox in entries:
        # A name is also a host name, so its case does not set it apart.
        if sandbox.name and (first := names.setdefault(sandbox.name.lower(), node)) is not node:
            node.refuse(f"the name {sandbox.name} is already that of {first.path}; choose another")
        for port in sandbox.profile.network.ports:
            if (other := listeners.setdefault(port.listener, sandbox)) is not sandbox:
                node.refuse(
                    f"{sandbox.name} publishes host port {port.listener} ({port.origin}), and so does {other.name};"
                    " give each sandbox its own host port"
                )


def _with_workspace(sandbox: Sandbox, node: Node) -> Sandbox:
    """It takes the place of a built-in profile's folder, and that profile's createMissing does not extend to it."""
    if not node.given:
        return sandbox
    profile, folder, live, read_only_paths = sandbox.profile, node, False, None
    if isinstance(node.value, Mapping):
        fields = node.fields("hostPath", "live", "readOnlyPaths", required=["hostPath"])
        folder, live = fields["hostPath"], fields["live"].flag()
        read_only_paths = read_inner_paths(fields["readOnlyPaths"])
        if read_only_paths is not None and not live:
            fields["readOnlyPaths"].refuse(
                "is for a live mount, and the workspace is a private copy; remove it, or add live: true"
            )
    path, must_exist = folder.parsed(_parse_workspace, ""), profile.mount_policy.create_built_in
    workspace = Mount(path, WORKSPACE, live, read_only_paths, node.origin, must_exist=must_exist)
    if live:
        mounts = tuple(dict.fromkeys([*_own_mounts(profile), workspace]))
        return replace(sandbox, profile=replace(profile, mounts=mounts))
    return _copying(sandbox, workspace)


def _copying(sandbox: Sandbox, workspace: Mount) -> Sandbox:
    profile = sandbox.profile
    packages = tuple(dict.fromkeys([*profile.packages, "git"]))  # the copy travels by git, both ways
    profile = replace(profile, mounts=_own_mounts(profile), packages=packages)
    return replace(sandbox, profile=profile, workspace=workspace)


def _own_mounts(profile: ProfileSpec) -> tuple[Mount, ...]:
    return tuple(mount for mount in profile.mounts if not mount.built_in)


def _parse_workspace(text: str) -> str:
    if not parse_host_path(text).startswith(("/", "~")):
        raise ValueError(f"{quoted(text)} is relative, and the folder is on the sandbox's host; start it with ~/ or /")
    return text


def _parse_user_or_group(text: str) -> str:
    _parse_owner(text.removeprefix("%"))
    return text


def _parse_owner(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,255}", text):
        raise ValueError(f"{quoted(text)} is not a user's name; name an account on the sandbox's host")
    return text
