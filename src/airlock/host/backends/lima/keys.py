"""The SSH key with which the host enters a Lima VM. Each boot tells the VM the public half, so it can be made anew."""

import re
from pathlib import Path

from airlock.host import files
from airlock.library.backend import call

FORMS = {
    "key": rb"-----BEGIN OPENSSH PRIVATE KEY-----\n[A-Za-z0-9+/=\n]+-----END OPENSSH PRIVATE KEY-----\n",
    "key.pub": rb"ssh-ed25519 [A-Za-z0-9+/]{68} airlock\n",
}


def is_whole(path: Path) -> bool:
    return bool(re.fullmatch(FORMS[path.name], files.read(path) or b""))


def ensure(folder: Path) -> None:
    if not all(is_whole(folder / name) for name in FORMS):
        for name in FORMS:
            (folder / name).unlink(missing_ok=True)
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "airlock", "-f", str(folder / "key"))
