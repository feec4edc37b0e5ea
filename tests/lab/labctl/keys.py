"""The lab's keys, made once for each machine so that no private key is in the repository."""

import shutil

from .layout import KEYS, LAB
from .steps import locked, run


def ensure() -> None:
    """Make the CA, the archive key and the SSH keys unless they exist."""
    with locked("keys"):
        if KEYS.exists():
            return
        partial = KEYS.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(mode=0o700, parents=True)
        run(LAB / "make-keys", cwd=partial)
        partial.rename(KEYS)
