"""Has Chromium and Chrome trust the sandbox's certificates. They read neither the system's store nor a variable."""

import json
from collections.abc import Iterable, Iterator

from airlock.host.backends.interface import GUEST_ID

from .shell import HOME, Call

POLICY = "/etc/airlock/chromium-policy.json"

_SETTINGS_FOLDERS = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")
_NSS_FILE = f"{HOME}/.pki/nssdb/pkcs11.txt"
# The headless shell, which test tools drive, reads no policy. It loads this module if the guest has it; the dynamic
# linker fills in $LIB.
_NSS_MODULES = "library=/usr/$LIB/pkcs11/p11-kit-trust.so\nname=The system's certificates\n\n"


def trust(certificates: Iterable[str]) -> Iterator[Call]:
    """Each is PEM. The files wait for a browser that is installed later."""
    bodies = ["".join(pem.split("-----")[2].split()) for pem in certificates]
    yield ("put", POLICY, "644", json.dumps({"CACertificates": bodies}) + "\n")
    yield from (("offer", f"{folder}/policies/managed/airlock.json", POLICY) for folder in _SETTINGS_FOLDERS)
    yield ("if_plain", _NSS_FILE, "seed", _NSS_FILE, f"{GUEST_ID}:{GUEST_ID}", _NSS_MODULES)
