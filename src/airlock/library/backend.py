"""What the modules share with the host: running its tools, Incus's API, and the guest's end of the link."""

from ansible_collections.airlock.sandbox.plugins.module_utils._backend.incus_api import (
    POOL,
    PROJECT,
    asking_once,
    incus_folder,
    pool_folder,
    proxy_variables,
    query,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.incus_cluster import members_without_pool
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.installing import installing
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import (
    KEPT_OUTPUT,
    Failure,
    Result,
    call,
    capture,
    systemctl,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.link import GUEST_MAC, Link
