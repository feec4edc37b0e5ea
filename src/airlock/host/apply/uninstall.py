"""Taking Airlock off a host. Journals, kept work, incident reports, people's folders and Incus stay."""

import shutil
from pathlib import Path

from airlock.host import layout, owner
from airlock.host.apply import sweeping
from airlock.host.network.units import systemctl
from airlock.host.state.images import is_builder
from airlock.library.backend import Failure

_INSTALLED = ("systemd/system/airlock[-.]*", "systemd/network/00-airlock.network", "NetworkManager/conf.d/airlock.conf")
_COMPLETIONS = (
    "/usr/local/share/bash-completion/completions/airlock",
    "/usr/local/share/zsh/site-functions/_airlock",
    "/etc/fish/completions/airlock.fish",
)


def uninstall() -> None:
    if names := [paths.name for paths in layout.sandboxes() if not is_builder(paths.name)]:
        raise Failure(f"sandboxes remain; remove them first with destroy.yml -e sandbox_names={','.join(names)}")
    systemctl("stop", "airlock-spares*")
    sweeping.remove_all()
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
    shutil.rmtree(layout.RUN, ignore_errors=True)
    Path(layout.COMMAND).unlink()
    shutil.rmtree(Path(layout.OWNER_COMMAND).parent)
