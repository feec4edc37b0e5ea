"""What the roles install, as their modules see it."""

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import incus_setup, installed
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import UpstreamProxy
