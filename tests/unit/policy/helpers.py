"""Revisions from the plain data that an inventory holds."""

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork, read_boundary
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import build_revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.network import read_network
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.registries import read_registries

INTERCEPT = {"mode": "intercept", "intercept_ack": True}
NO_HOST = HostNetwork()


def inputs(guard=None, allow=(), network=None, boundary=None, registries=None):
    return (
        Node.root(guard, path="guard").read(read_guard),
        Node.root({"allow": list(allow)} | (network or {}), path="network").read(read_network),
        Node.root(boundary, path="guard_boundary").read(read_boundary),
        Node.root(registries, path="sandbox_registries").read(read_registries),
    )


def revision(guard=None, allow=(), network=None, boundary=None, registries=None, **options):
    return build_revision(*inputs(guard, allow, network, boundary, registries), **options)


def decider(guard=None, allow=(), *, host_network=NO_HOST, **options):
    return Decider(revision(guard, allow, host_network=host_network, **options), host_network)


def policy(*egress, **more):
    """A `guard:` block with an explicit policy."""
    return {"policy": {"version": 1, "network": {"egress": list(egress)}, **more}}


def problems(reader, data):
    with pytest.raises(Invalid) as refusal:
        Node.root(data).read(reader)
    return {problem.field: problem.message for problem in refusal.value.problems}
