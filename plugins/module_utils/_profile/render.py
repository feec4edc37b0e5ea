"""A spec as plain data in the shape that people write, which `read_spec` reads back."""

from __future__ import annotations

from typing import Any

from .allow import AllowRule
from .merge import common_roots
from .mounts import Mount
from .network import Network
from .sizes import format_size
from .spec import ProfileSpec


def render_rule(rule: AllowRule) -> dict[str, Any]:
    return {"domain": rule.domain, "ports": list(rule.ports)}


def render_spec(spec: ProfileSpec) -> dict[str, Any]:
    """What no layer set is left out where that differs from any value, so that the result can be a layer in turn."""
    resources, policy = spec.resources, spec.mount_policy
    return {
        "network": _network(spec.network),
        "resources": _given(
            cpuCores=resources.cpu_cores or None,
            memory=format_size(resources.memory) if resources.memory else None,
            diskSize=format_size(resources.disk_size) if resources.disk_size else None,
            processes=resources.processes or None,
        ),
        "mounts": [_mount(mount) for mount in spec.mounts],
        "mountPolicy": _given(
            allowedRoots=list(common_roots(policy.allowed_roots)),
            denyPaths=list(policy.deny_paths),
            allowHome=policy.allow_home,
            createMissing=policy.create_missing,
        ),
        "console": _given(viewer=spec.console.viewer or None),
        "packages": list(spec.new_guest_packages),
        "agents": list(spec.agents),
    }


def _network(network: Network) -> dict[str, Any]:
    return _given(
        denyLAN=network.deny_lan if network.deny_lan_given else None,
        allow=[render_rule(rule) for rule in network.allow],
        allowPresets=list(network.allow_presets),
        ports=[{"host": port.host, "guest": port.guest, "protocol": port.protocol} for port in network.ports],
        dns={"servers": list(network.dns.servers), "disabled": network.dns.disabled},
    )


def _mount(mount: Mount) -> dict[str, Any]:
    return _given(
        hostPath=mount.host_path,
        guestPath=mount.guest_path or None,
        writable=mount.writable,
        readOnlyPaths=None if mount.read_only_paths is None else list(mount.read_only_paths),
    )


def _given(**fields: object) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
