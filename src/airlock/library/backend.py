"""The backends' interface, and running the host's tools."""

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import lima_config
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.incus import Incus
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.incus_api import query
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.installing import installing
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import (
    GUEST_ID,
    GUEST_USER,
    Backend,
    Disk,
    Drift,
    Failure,
    Machine,
    Power,
    Result,
    Snapshot,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.lima_config import HOME, SHARE, TAP, Settings
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import call, capture
