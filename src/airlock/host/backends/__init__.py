"""Choosing a backend."""

from __future__ import annotations

from airlock.host.backends.lima.backend import Lima
from airlock.library.backend import Backend, Incus


def named(name: str) -> Backend:
    return Lima() if name == "lima" else Incus()
