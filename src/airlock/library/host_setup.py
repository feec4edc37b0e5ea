"""What the roles set up on a host and its code reads: the kernel's checks, and the proxy for its own downloads."""

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import download_proxy, kernel
