"""Real developer tools in a sandbox. `make test-tools` runs these; each module fills the mirrors with what it needs."""

from tests.integration.conftest import lab

__all__ = ["lab"]
