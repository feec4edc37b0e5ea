"""The role watchdog's last step: the daemons run, and on the code, Python and units that are installed."""

import hashlib
import subprocess
import sys
from pathlib import Path

from airlock.host import files, layout
from airlock.host.network.units import systemctl
from airlock.library.backend import installing

_ALWAYS = ("airlock-watchdog.service", "airlock.service")
_PER_SANDBOX = ("airlock-guard@*.service", "airlock-relay@*.service", "airlock-dhcp@*.service")


@installing()
def ensure() -> bool:
    """Whether anything had to be done. A run that is killed after installing is made good by the next."""
    units = sorted(path for path in Path("/etc/systemd/system").glob("airlock*") if path.is_file())
    code = f"{Path(sys.executable).resolve()} {__file__}".encode()
    installed = hashlib.sha256(b"".join([code, *(unit.read_bytes() for unit in units)])).hexdigest()
    running = layout.STATE / "running-release"
    outdated = files.read(running) != installed.encode()
    if outdated:
        systemctl("daemon-reload")
        # Whichever of the two network managers runs must learn to leave the guests' links alone.
        subprocess.run(["sh", "-c", "networkctl reload; nmcli general reload conf"], capture_output=True, check=False)
        systemctl("try-restart", _ALWAYS[0], *_PER_SANDBOX)
    states = systemctl("show", "--value", "--property=ActiveState,UnitFileState", *_ALWAYS).split()
    if idle := set(states) != {"active", "enabled"}:
        systemctl("enable", "--now", *_ALWAYS)
    for folder in (Path("/etc"), layout.STATE):  # Ansible and systemctl sync nothing that they install
        files.flush_file_system(folder)
    systemctl("restart" if outdated else "start", "airlock-disks.service")  # which does not run in a container
    files.update(running, installed)
    return outdated or idle
