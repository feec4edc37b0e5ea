"""Has Chromium and Chrome trust the sandbox's certificates. They read neither the system's store nor a variable."""

import json
from collections.abc import Iterable, Iterator

from .shell import Call

POLICY = "/etc/airlock/chromium-policy.json"

_SETTINGS_FOLDERS = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")


def trust(certificates: Iterable[str]) -> Iterator[Call]:
    """Each is PEM. The files wait for a browser that is installed later."""
    bodies = ["".join(pem.split("-----")[2].split()) for pem in certificates]
    yield ("put", POLICY, "644", json.dumps({"CACertificates": bodies}) + "\n")
    yield from (("offer", f"{folder}/policies/managed/airlock.json", POLICY) for folder in _SETTINGS_FOLDERS)
