"""Taking Airlock off a host. Journals, kept work, incident reports, people's folders and Incus stay."""

import shutil
from pathlib import Path

from airlock.host import files, layout, owner
from airlock.host.apply import sweeping
from airlock.host.state import logins
from airlock.host.state.images import is_builder
from airlock.library.backend import Failure, systemctl
from airlock.library.host_setup import download_proxy

_INSTALLED = (
    "systemd/system/airlock[-.]*",
    "systemd/network/00-airlock.network",
    "NetworkManager/conf.d/airlock.conf",
    "sysctl.d/60-airlock.conf",
)
_COMPLETIONS = (
    "/usr/local/share/bash-completion/completions/airlock",
    "/usr/local/share/zsh/site-functions/_airlock",
    "/etc/fish/completions/airlock.fish",
)


def uninstall() -> None:
    _require_no_sandboxes()
    systemctl("stop", "airlock-spares*")
    sweeping.remove_all()
    _require_no_sandboxes()  # a builder may have been quarantined while its play was waited for
    systemctl("disable", "--now", "airlock.service", "airlock-watchdog.service")
    systemctl("stop", "airlock-*")
    installed = [path for pattern in _INSTALLED for path in Path("/etc").glob(pattern) if not path.is_dir()]
    for path in (
        *installed,
        *map(Path, _COMPLETIONS),
        Path(layout.GIT_HELPER),
        owner.SUDOERS,
        layout.spare(layout.settings()),
        layout.settings(),
        layout.STATE / "running-release",
    ):
        path.unlink(missing_ok=True)
    systemctl("daemon-reload")
    for login in logins.folders():
        login.remove()
    for folder in (layout.logins(), layout.RUN):
        shutil.rmtree(folder, ignore_errors=True)
    if download_proxy.PYTHON.exists() and shutil.which("incus"):
        download_proxy.tell_incus({})  # or it would keep the proxy's password
    Path(layout.COMMAND).unlink()
    shutil.rmtree(Path(layout.OWNER_COMMAND).parent)


def _require_no_sandboxes() -> None:
    """A builder goes with the images, unless it is quarantined."""
    found, cures = layout.sandboxes(), []
    if names := [paths.name for paths in found if not is_builder(paths.name)]:
        cures.append(f"remove them first with destroy.yml -e sandbox_names={','.join(names)}")
    for paths in found:
        if is_builder(paths.name) and files.exists(paths.quarantine):
            cures.append(f"an image's builder is quarantined, and goes after `airlock release {paths.name}`")
    if cures:
        raise Failure(f"sandboxes remain; {'; '.join(cures)}")
