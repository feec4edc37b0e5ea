"""The two identities of what is enforced: the policy's hash and the revision's digest.

The hash is a released format. For a given document, `canonical` must give the same data in every release:
a new field is left out while it has its default. The same holds for the digest, of a given stored revision.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..._profile.allow import SCHEME_PORTS
from .boundary import Boundary
from .policy import DEFAULT_LIMITS, RECORD_TYPES, Egress, GuardPolicy, ordered_rules

# A default that has since changed. The digest leaves out the one that was first released.
_FIRST_BOUNDARY = Boundary(names_cidr="198.19.0.0/16")
_FIRST_DEFAULTS = {"boundary": _FIRST_BOUNDARY, "names_cidr": _FIRST_BOUNDARY.names_cidr}


def document(policy: GuardPolicy) -> dict[str, Any]:
    """The policy as a person would write it, with the defaults spelled out. It reads back to the same hash."""
    network: dict[str, Any] = {
        "dns": {"allowed_zones": list(policy.allowed_zones), "allowed_record_types": list(policy.record_types)},
        "egress": [_egress(rule) | {"protocol": "tcp"} for rule in policy.egress],
    }
    if policy.deny_lan is False:
        network["deny_lan"] = False
    result: dict[str, Any] = {"version": 1, "network": network}
    if model := policy.model:
        result["model"] = _given(
            host=model.host,
            port=model.port,
            scheme=model.scheme,
            allowed_methods=list(model.methods),
            allowed_paths=list(model.paths),
            credential=model.credential,
        )
    result["credentials"] = [
        _given(
            name=item.name,
            from_env=item.from_env,
            hosts=list(item.hosts),
            port=item.hosts and item.port,
            header=item.header,
            type=item.type,
            from_command=list(item.from_command),
            renew=item.renew and f"{item.renew}s",
        )
        for item in policy.credentials
    ]
    result["limits"] = DEFAULT_LIMITS | policy.limits.given()
    return result


def canonical(policy: GuardPolicy) -> dict[str, Any]:
    """`document`, without the values that equal their default."""
    full = document(policy)
    network, model = full["network"], full.get("model", {})
    dns = _without(network["dns"], allowed_record_types=list(RECORD_TYPES))
    egress = [_without(rule, protocol="tcp") for rule in network["egress"]]
    return _given(
        version=1,
        network=_given(dns=_given(**dns), egress=egress) | ({"deny_lan": False} if "deny_lan" in network else {}),
        model=_without(model, scheme="https", port=SCHEME_PORTS[model.get("scheme", "https")]),
        credentials=[_without(credential, port=443) for credential in full["credentials"]],
        limits=_without(full["limits"], **DEFAULT_LIMITS),
    )


def policy_hash(policy: GuardPolicy, granted: Iterable[Egress] = (), *, opened: bool = False) -> str:
    return sha256(canonical(policy) | _given(grants=list(map(_egress, ordered_rules(granted))), open=opened))


def meaning(value: object) -> Any:
    """A dataclass as data, without its origins and defaults."""
    if dataclasses.is_dataclass(value):
        fields = ((item, getattr(value, item.name)) for item in dataclasses.fields(value) if item.compare)
        return {item.name: meaning(given) for item, given in fields if given != _default(item)}
    if isinstance(value, Mapping):
        return {key: meaning(item) for key, item in value.items()}
    return [meaning(item) for item in value] if isinstance(value, tuple) else value


def sha256(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _default(item: dataclasses.Field[object]) -> object:
    if item.name in _FIRST_DEFAULTS:
        return _FIRST_DEFAULTS[item.name]
    return item.default if item.default_factory is dataclasses.MISSING else item.default_factory()


def _egress(rule: Egress) -> dict[str, Any]:
    return _given(host=rule.host, port=rule.port, allowed_methods=list(rule.methods), allowed_paths=list(rule.paths))


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _without(values: Mapping[str, object], **defaults: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}
