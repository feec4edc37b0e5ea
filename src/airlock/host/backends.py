"""Choosing a backend."""

from __future__ import annotations

from airlock.host.lima.backend import Lima
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.incus import Incus
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Backend


def named(name: str) -> Backend:
    return Lima() if name == "lima" else Incus()
