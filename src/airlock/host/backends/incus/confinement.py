"""For `airlock doctor`: whether the kernel confines Incus's guests, and lets them work."""

from contextlib import suppress
from pathlib import Path

from airlock.host import layout
from airlock.host.backends.interface import Degraded, HealthChecks
from airlock.library.backend import PROJECT, Failure, query
from airlock.library.host_setup import kernel

_DISABLED = "AppArmor support has been disabled"  # the type of Incus's warning
_PROCESSES = Path("/proc")


def _check_apparmor() -> str:
    try:
        kernel.require_apparmor()
        _require_in_use()
    except Failure as failure:
        if kernel.WITHOUT_APPARMOR.exists():
            raise Degraded(f"{failure} (accepted by incus_require_apparmor: false)") from None
        raise Failure(f"{failure}{kernel.OR_ACCEPT}") from None
    return "confines the guests"


def _require_in_use() -> None:
    """Incus decides once, when it starts, and a guest keeps what it was started with."""
    if not kernel.has_apparmor_parser():
        raise Failure("apparmor_parser is missing, so Incus can confine no guest; run site.yml")
    here = ("none", "", query("")["environment"]["server_name"])
    for warning in query("/warnings?recursion=1") or ():
        if warning["type"] == _DISABLED and warning["status"] != "resolved" and warning["location"] in here:
            raise Failure(
                f"Incus started without it ({warning['last_message']});"
                " unset INCUS_SECURITY_APPARMOR if its unit sets that, and run `systemctl restart incus`"
            )
    if names := [paths.name for paths in layout.sandboxes() if _runs_unconfined(paths.name)]:
        raise Failure(f"running without it: {', '.join(names)}; run `airlock restart NAME` for each")


def _runs_unconfined(name: str) -> bool:
    state = query(f"/instances/{name}/state?project={PROJECT}")
    if state and state["pid"] > 0:
        with suppress(FileNotFoundError):  # it has just stopped
            return not (_PROCESSES / f"{state['pid']}/attr/apparmor/current").read_text().startswith("incus-")
    return False


def _check_user_namespaces() -> str:
    kernel.require_unrestricted()
    if kernel.is_on_after_boot(kernel.UNCONFINED):
        raise Degraded(
            f"kernel.{kernel.UNCONFINED} comes back at the next boot, and can then leave a container with no network;"
            f" keep it off with {kernel.how_to_lift(kernel.UNCONFINED)}"
        )
    if kernel.is_on(kernel.USERNS):
        raise Degraded(
            "Ubuntu restricts them, so what makes its own in a container, such as rootless podman, may fail;"
            f" if you need that, lift it for the whole host with {kernel.how_to_lift(kernel.USERNS)}"
        )
    return "not restricted"


CHECKS: HealthChecks = {"AppArmor": _check_apparmor, "user namespaces": _check_user_namespaces}
