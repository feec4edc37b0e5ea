"""Whether the roles that install have anything to do, found out in one visit, so that site.yml can leave them out.

It looks at the host as it is, and where it can by the code of the roles' own modules. It repairs nothing. A difference,
an error and a release too damaged to answer all end the same way: the roles run in full, and mend or report it.
A task that is added to those roles needs its check here; a test fails until it has one.
"""

import platform
import pwd
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airlock.host.apply import daemons
from airlock.library.backend import Failure, call
from airlock.library.host_setup import download_proxy, kernel
from airlock.library.installation import UpstreamProxy, incus_setup, installed


def survey(wanted: Mapping[str, Any]) -> dict[str, object]:
    """`wanted` has the options of the module host_survey. Which packages a host needs, the roles work out."""
    try:
        differences = [*_of_guard(wanted), *_of_incus(wanted["incus"]), *_of_watchdog(wanted["units"])]
        return {"differences": differences, "packages": _packages(), "facts": _facts()}
    except (Failure, OSError) as error:
        return {"differences": [str(error)]}


def _of_guard(wanted: Mapping[str, Any]) -> Iterator[str]:
    if not download_proxy.is_current(wanted["proxy"] and UpstreamProxy(**wanted["proxy"]), wanted["login"]):
        yield "the proxy for downloads"
    if wanted["user"] and not _has_user(**wanted["user"]):
        yield f"the user {wanted['user']['name']}"
    yield from installed.to_install(installed.release_folder(wanted["digest"]), wanted["requirements"], wanted["files"])


def _of_incus(wanted: Mapping[str, Any] | None) -> Iterator[str]:
    if not wanted:
        return
    yield from kernel.faults(wanted["require_apparmor"], wanted["virtual_machines"])
    if kernel.WITHOUT_APPARMOR.exists() == wanted["require_apparmor"]:
        yield str(kernel.WITHOUT_APPARMOR)
    yield from incus_setup.prepare(dict(wanted), check=True)


def _of_watchdog(units: Mapping[str, str]) -> Iterator[str]:
    for path, text in units.items():
        if not installed.has_text(Path(path), text) or stat.S_IMODE(Path(path).stat().st_mode) != 0o644:
            yield path
    if not daemons.are_current():
        yield "the daemons"


def _has_user(name: str, home: str, shell: str) -> bool:
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        return False
    return (user.pw_dir, user.pw_shell) == (home, shell)


def _packages() -> list[str]:
    lines = call("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n").splitlines()
    return [line.removeprefix("installed ") for line in lines if line.startswith("installed ")]


def _facts() -> dict[str, object]:
    """Those by which the role incus chooses its packages, as Ansible spells them."""
    system = platform.freedesktop_os_release()
    return {
        "distribution": system["ID"].capitalize(),
        "distribution_release": system.get("VERSION_CODENAME", ""),
        "architecture": platform.machine(),
        "apparmor": {"status": "enabled" if kernel.has_apparmor() else "disabled"},
    }
