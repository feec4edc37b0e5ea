"""One sandbox's systemd units, and the settings that differ from sandbox to sandbox."""

import hashlib
import re
import shutil
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.host.network import namespace
from airlock.host.network.address_filter import address_filter
from airlock.library.backend import Failure, call
from airlock.library.compiler import dhcp_config
from airlock.library.policy import HostNetwork, Revision
from airlock.protocol.login import VARIABLE

DROP_INS = Path("/run/systemd/system")
_GUARD = ("guard@{}.service", "gate@{}.socket", "control@{}.socket", "dhcp@{}.service")
_RELAY = ("relay@{}.service", "relay@{}.socket")
_LOGIN = "# The login's folder: inode "


def systemctl(*arguments: str) -> str:
    return call("systemctl", *arguments)


def run(
    paths: SandboxPaths, revision: Revision, host_network: HostNetwork, publish_address: str, login: Path | None
) -> None:
    """Start what is not running, on settings that match the revision. Guard restarts only for another login folder."""
    files.update(paths.run / "dhcp.conf", dhcp_config(revision.link), 0o644)
    guard, relay, stale = _named(paths, _GUARD), _named(paths, _RELAY), paths.run / "stale"
    restart = paths.run / "restart"
    if not _has_login(paths, login):
        restart.touch()
    guard_changed = _drop_in(guard[0], _guard_settings(paths, revision, host_network) + _login_settings(paths, login))
    relay_changed = any(list(map(_drop_in, relay, _relay_settings(revision, publish_address))))
    if relay_changed:
        _stop(relay)
    if guard_changed or relay_changed:
        stale.touch()
    if stale.exists():  # perhaps from a run that was killed just here
        if not all(_starts_afresh(unit) for unit in guard + relay if _drop_in_path(unit).exists()):
            systemctl("daemon-reload")
        stale.unlink()
    if restart.exists():  # likewise
        systemctl("try-restart", guard[0])
        restart.unlink()
    systemctl("start", *guard)
    try:
        if revision.ports:
            systemctl("start", *relay)
    except Failure:
        ports = ", ".join(port.listener for port in revision.ports)
        raise Failure(f"cannot publish {ports} on {publish_address}; `ss -lntup` shows what holds a port") from None
    files.update(paths.run / "units", _summary(paths, revision, publish_address))


def are_current(paths: SandboxPaths, revision: Revision, publish_address: str, login: Path | None) -> bool:
    """Whether `run` last ended well on these settings, and what it wrote is still so."""
    is_unchanged = files.read(paths.run / "units") == _summary(paths, revision, publish_address).encode()
    return is_unchanged and _has_login(paths, login)


def _summary(paths: SandboxPaths, revision: Revision, publish_address: str) -> str:
    written = (paths.run / "dhcp.conf", *map(_drop_in_path, _named(paths, _RELAY + _GUARD)))
    checksum = hashlib.sha256(b"\0".join(files.read(path) or b"" for path in written)).hexdigest()
    return f"{revision.digest} {publish_address} {checksum}"


def unpublish(paths: SandboxPaths) -> None:
    (paths.run / "units").unlink(missing_ok=True)
    _stop(_named(paths, _RELAY))


def stop(paths: SandboxPaths) -> None:
    _stop(_named(paths, _RELAY + _GUARD))


def forget(paths: SandboxPaths) -> None:
    for unit in _named(paths, _RELAY + _GUARD):
        shutil.rmtree(DROP_INS / f"{unit}.d", ignore_errors=True)


def _stop(units: list[str]) -> None:
    """By pattern, which matches only the units that systemd has loaded."""
    systemctl("stop", *(f"{unit}*" for unit in units))


def _named(paths: SandboxPaths, units: tuple[str, ...]) -> list[str]:
    return ["airlock-" + unit.format(paths.name) for unit in units]


def _drop_in_path(unit: str) -> Path:
    return DROP_INS / f"{unit}.d/sandbox.conf"


def _drop_in(unit: str, text: str) -> bool:
    path = _drop_in_path(unit)
    return bool(text or path.exists()) and files.update(path, text, 0o644)


def _starts_afresh(unit: str) -> bool:
    """Whether systemd has the drop-in with no reload, which is slow. It reads that of a unit that is not in use."""
    shown = systemctl("show", "--property=ActiveState,NeedDaemonReload,DropInPaths", unit)
    words = {word.removeprefix("DropInPaths=") for word in shown.split()}
    return words >= {"ActiveState=inactive", "NeedDaemonReload=no", str(_drop_in_path(unit))}


def _guard_settings(paths: SandboxPaths, revision: Revision, host_network: HostNetwork) -> str:
    allow, deny = address_filter(revision, host_network, _needed_addresses(revision))
    return f"[Service]\nUser={namespace.short_name(paths)}\nIPAddressAllow={allow}\nIPAddressDeny={deny}\n"


def _login_settings(paths: SandboxPaths, login: Path | None) -> str:
    """With the folder's inode, since a running Guard keeps a folder that was deleted and made again."""
    if not login:
        return ""
    return f"{_LOGIN}{login.stat().st_ino}\nBindPaths={login}:{paths.login}\nEnvironment={VARIABLE}={paths.login}\n"


def _has_login(paths: SandboxPaths, login: Path | None) -> bool:
    """Whether Guard's drop-in ends in that login's settings, or has none if there is none."""
    written = files.read(_drop_in_path(_named(paths, _GUARD)[0])) or b""
    return b"".join(written.partition(_LOGIN.encode())[1:]) == _login_settings(paths, login).encode()


def _needed_addresses(revision: Revision) -> list[str]:
    """The host's resolvers and the company proxy, which may well be on its loopback."""
    found = []
    with suppress(OSError):
        found += re.findall(r"(?m)^nameserver\s+([0-9a-fA-F:.]+)", Path("/etc/resolv.conf").read_text())
    with suppress(OSError):
        if proxy := revision.boundary.upstream_proxy:
            found += [str(entry[4][0]) for entry in socket.getaddrinfo(proxy.host, proxy.port)]
    return found or ["127.0.0.1"]


def _relay_settings(revision: Revision, publish_address: str) -> tuple[str, str]:
    """For the service, and for the socket."""
    if not revision.ports:
        return "", ""
    address = f"[{publish_address}]" if ip_address(publish_address).version == 6 else publish_address
    routes = " ".join(f"{port.protocol}:{port.host}:{port.guest}" for port in revision.ports)
    keys = {"tcp": "ListenStream", "udp": "ListenDatagram"}
    listeners = "".join(f"{keys[port.protocol]}={address}:{port.host}\n" for port in revision.ports)
    return f'[Service]\nEnvironment="RELAY={revision.link.guest} {routes}"\n', f"[Socket]\n{listeners}"
