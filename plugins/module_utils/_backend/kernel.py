"""What Incus needs of the host's kernel. The role asks before it installs, and `airlock doctor` ever after."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from .process import Failure, call

WITHOUT_APPARMOR = Path("/etc/airlock/without-apparmor")  # there while the inventory accepts that
OR_ACCEPT = "; a host that cannot have it says so with incus_require_apparmor: false"
# Ubuntu's two restrictions on user namespaces. Other kernels have neither.
UNCONFINED = "apparmor_restrict_unprivileged_unconfined"  # on in 26.04
USERNS = "apparmor_restrict_unprivileged_userns"  # on since 24.04

_APPARMOR = Path("/sys/kernel/security/apparmor")  # Incus goes by this folder, too
_APPARMOR_ENABLED = Path("/sys/module/apparmor/parameters/enabled")
_SETTINGS = Path("/proc/sys/kernel")
_KVM = Path("/dev/kvm")


def has_apparmor() -> bool:
    return _APPARMOR.is_dir()


def has_apparmor_parser() -> bool:
    return bool(shutil.which("apparmor_parser", path=f"{os.defpath}:/usr/sbin"))


def require_apparmor() -> None:
    if has_apparmor():
        return
    if not _APPARMOR_ENABLED.exists():
        cause, cure = "this kernel has no AppArmor", "boot the distribution's own kernel"
    elif _APPARMOR_ENABLED.read_text().strip() == "N":
        cause, cure = "AppArmor is turned off", "boot without apparmor=0, and with apparmor in any lsm= or security="
    else:
        cause, cure = "AppArmor is out of this host's reach", f"mount securityfs on {_APPARMOR.parent}"
    raise Failure(f"{cause}, so it confines no guest; {cure}")


def is_on(restriction: str) -> bool:
    setting = _SETTINGS / restriction
    return setting.exists() and setting.read_text().strip() != "0"


def is_on_after_boot(restriction: str) -> bool:
    """systemd lists the files of sysctl.d in the order in which it applies them, so the last value wins."""
    if not (_SETTINGS / restriction).exists():
        return False
    listing = call("systemd-analyze", "cat-config", "sysctl.d")
    values = re.findall(rf"(?m)^[ \t]*-?kernel[./]{restriction}[ \t]*=[ \t]*(\S+)", listing)
    return values[-1:] not in ([], ["0"])


def how_to_lift(restriction: str) -> str:
    file = "/etc/sysctl.d/99-zz-airlock.conf"  # after 99-sysctl.conf, which is /etc/sysctl.conf
    return f"`echo kernel.{restriction}=0 | sudo tee -a {file} && sudo sysctl -p {file}`"


def require_unrestricted() -> None:
    """systemd-networkd then crashes in a Debian 13 container: https://github.com/lxc/incus/issues/3514."""
    if is_on(UNCONFINED):
        raise Failure(
            f"Ubuntu's restriction on user namespaces, kernel.{UNCONFINED}, can leave a container with no network;"
            f" use Debian 13, or lift it for the whole host with {how_to_lift(UNCONFINED)}"
        )


def require_kvm() -> None:
    if not _KVM.exists():
        raise Failure(
            f"Incus runs no virtual machine without {_KVM}; turn on virtualization in the firmware, or nested"
            " virtualization if this host is a VM, or set incus_virtual_machines: false"
        )


def faults(needs_apparmor: bool, virtual_machines: bool) -> Iterator[str]:
    checks = {require_apparmor: needs_apparmor, require_unrestricted: True, require_kvm: virtual_machines}
    for check in filter(checks.get, checks):
        try:
            check()
        except Failure as failure:
            yield f"{failure}{OR_ACCEPT if check is require_apparmor else ''}"
