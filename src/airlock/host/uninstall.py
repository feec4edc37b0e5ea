"""Taking Airlock off a host. Journals, kept work, incident reports, people's folders and Incus stay."""

from __future__ import annotations

import shutil
from pathlib import Path

from airlock.host import owner, paths
from airlock.host.units import systemctl
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure

_INSTALLED = ("systemd/system/airlock[-.]*", "systemd/network/00-airlock.network", "NetworkManager/conf.d/airlock.conf")


def uninstall() -> None:
    if names := [place.name for place in paths.sandboxes()]:
        raise Failure(f"sandboxes remain; remove them first with destroy.yml -e sandbox_names={','.join(names)}")
    systemctl("disable", "--now", "airlock.service", "airlock-watchdog.service")
    systemctl("stop", "airlock-*")
    installed = [path for pattern in _INSTALLED for path in Path("/etc").glob(pattern) if not path.is_dir()]
    for path in (*installed, Path(paths.GIT_HELPER), owner.SUDOERS, paths.settings(), paths.STATE / "running-release"):
        path.unlink(missing_ok=True)
    systemctl("daemon-reload")
    shutil.rmtree(paths.RUN, ignore_errors=True)
    Path(paths.COMMAND).unlink()
    shutil.rmtree(Path(paths.OWNER_COMMAND).parent)
