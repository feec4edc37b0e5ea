"""How a module hands a batch to the `airlock` command."""

from ansible_collections.airlock.sandbox.plugins.module_utils._backend.command import run_batch
