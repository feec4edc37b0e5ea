"""The clouds that an agent's model may be at, and the variables of an agent's key."""

from ansible_collections.airlock.sandbox.plugins.module_utils._agents.clouds import CLOUD_KEYS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.clouds import (
    guest_variables,
    key_variables,
)
