"""The role watchdog's last step: the daemons run, and on the code, Python and units that are installed."""

import hashlib
import subprocess
import sys
from pathlib import Path

from airlock.host import files, layout
from airlock.library.backend import installing, systemctl

_ALWAYS = ("airlock-watchdog.service", "airlock.service")
_DISKS = "airlock-disks.service"
_PER_SANDBOX = ("airlock-guard@*.service", "airlock-relay@*.service", "airlock-dhcp@*.service")


@installing()
def ensure() -> bool:
    """Whether anything had to be done. A run that is killed after installing is made good by the next."""
    installed = _installed()
    outdated = files.read(_running()) != installed.encode()
    if outdated:
        systemctl("daemon-reload")
        # Whichever of the two network managers runs must learn to leave the guests' links alone.
        subprocess.run(["sh", "-c", "networkctl reload; nmcli general reload conf"], capture_output=True, check=False)
        systemctl("try-restart", _ALWAYS[0], *_PER_SANDBOX)
    if idle := _is_idle():
        systemctl("enable", "--now", *_ALWAYS)
    for folder in (Path("/etc"), layout.STATE):  # Ansible and systemctl sync nothing that they install
        files.flush_file_system(folder)
    systemctl("restart" if outdated else "start", _DISKS)  # which does not run in a container
    files.update(_running(), installed)
    return outdated or idle


def are_current() -> bool:
    """Whether `ensure` has nothing to do."""
    if files.read(_running()) != _installed().encode() or _is_idle():
        return False
    return Path("/run/systemd/container").exists() or _show("ActiveState", _DISKS) == {"active"}


def _running() -> Path:
    return layout.STATE / "running-release"


def _installed() -> str:
    units = sorted(path for path in Path("/etc/systemd/system").glob("airlock*") if path.is_file())
    code = f"{Path(sys.executable).resolve()} {__file__}".encode()
    return hashlib.sha256(b"".join([code, *(unit.read_bytes() for unit in units)])).hexdigest()


def _is_idle() -> bool:
    return _show("ActiveState,UnitFileState", *_ALWAYS) != {"active", "enabled"}


def _show(properties: str, *units: str) -> set[str]:
    return set(systemctl("show", "--value", f"--property={properties}", *units).split())
