"""A revision's enforcement artifacts. Equal revisions give the same bytes, wherever their rules were written."""

from __future__ import annotations

from typing import Any

from ..decide.decider import Decider
from ..decide.reasons import Reason
from ..schema import hosts
from ..schema.boundary import HostNetwork
from ..schema.canonical import document, meaning
from ..schema.policy import Egress, ordered
from ..schema.revision import Revision
from .ruleset import ruleset


def artifacts(revision: Revision) -> dict[str, Any]:
    return {
        "policy": document(revision.policy),
        "hash": revision.hash,
        "revision": revision.digest,
        "nftables": nftables(revision),
        "resolver": resolver(revision),
        "routes": routes(revision),
        "bindings": bindings(revision),
        "reasons": {reason.value: reason.sentence for reason in Reason},
    }


def nftables(revision: Revision, published: bool = False) -> str:
    return ruleset(revision.link, revision.timeout_ms, published or bool(revision.ports))


def resolver(revision: Revision) -> dict[str, Any]:
    decider = Decider(revision, HostNetwork())
    patterns = ordered([hosts.INTERNAL, *(rule.host for rule in (*revision.policy.egress, *revision.granted))])
    return {
        "names": [pattern for pattern in patterns if decider.resolve(hosts.example(pattern)).allowed],
        "zones": list(revision.policy.allowed_zones),
        "record_types": list(revision.policy.record_types),
        "address_range": revision.boundary.names_cidr,
        "upstream_servers": list(revision.dns_servers),
        "queries_per_minute": revision.limits.dns_queries_per_minute,
    }


def routes(revision: Revision) -> list[dict[str, Any]]:
    """How Guard carries each egress rule: `tunnel` (unread), `http` (plain text only), `intercept` or `broker`."""
    inside, outside = (Decider(revision, HostNetwork(), outside=side) for side in (False, True))
    model, found = revision.policy.model, []
    for rule in (*revision.policy.egress, *revision.granted):
        host = hosts.example(rule.host)
        port = rule.port or revision.only_port(host) or 443
        kept_outside = revision.topology == "outside" and model and model.host == host
        route = (outside if kept_outside else inside).connect(host, port)
        narrowing = (layer for layer in route.layers if not isinstance(layer[0], Egress))
        read = "intercept" if route.decrypt else "http" if route.inspected else "tunnel"
        found.append(
            {
                "host": rule.host,
                "port": rule.port,
                "allowed_methods": list(rule.methods),
                "allowed_paths": list(rule.paths),
                "narrowed_by": [meaning(item) for layer in narrowing for item in layer],
                "mode": "broker" if route.model else read,
                **({"download_only": True} if route.download_only else {}),
                "from": "host" if kept_outside else "guest",
                "via": f"host service {route.service}" if route.service else "proxy" if route.proxied else "direct",
            }
        )
    return found


def bindings(revision: Revision) -> list[dict[str, Any]]:
    """Where each credential's placeholder is swapped for its value."""
    model, found = revision.policy.model, []
    for item in revision.policy.credentials:
        destinations = {(host, item.port) for host in item.hosts}
        if model and model.credential == item.name:
            destinations.add((model.host, model.port))
        found += [
            {"name": item.name, "from_env": item.from_env, "host": host, "port": port, "header": item.header or None}
            for host, port in sorted(destinations)
        ]
    return found
