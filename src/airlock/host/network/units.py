"""One sandbox's systemd units, and the settings that differ from sandbox to sandbox."""

import hashlib
import shutil
import sys
from ipaddress import ip_address
from pathlib import Path

from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.host.network import address_filter, bpf_loader, bpf_program, namespace
from airlock.library.backend import Failure, systemctl
from airlock.library.compiler import dhcp_config
from airlock.library.policy import HostNetwork, Revision
from airlock.protocol.login import VARIABLE

DROP_INS = Path("/run/systemd/system")
_GUARD = ("guard@{}.service", "gate@{}.socket", "control@{}.socket", "dhcp@{}.service")
_RELAY = ("relay@{}.service", "relay@{}.socket")


def run(
    paths: SandboxPaths, revision: Revision, host_network: HostNetwork, publish_address: str, login: Path | None
) -> None:
    """Start what is not running, on settings that match the revision. Guard restarts only if its drop-in changes."""
    files.update(paths.run / "dhcp.conf", dhcp_config(revision.link), 0o644)
    guard, relay, stale = _named(paths, _GUARD), _named(paths, _RELAY), paths.run / "stale"
    restart, facts = paths.run / "restart", address_filter.host_facts(host_network)
    files.update(paths.run / "filter", bpf_program.assemble(address_filter.rules(revision, host_network)).hex())
    if (login or _drop_in_path(guard[0]).exists()) and not _has_settings(paths, login):
        restart.touch()
    guard_changed = _drop_in(guard[0], _guard_settings(paths, login))
    relay_changed = any(list(map(_drop_in, relay, _relay_settings(revision, publish_address))))
    if relay_changed:
        _stop(relay)
    if guard_changed or relay_changed:
        stale.touch()
    if stale.exists():  # perhaps from a run that was killed just here
        if not all(_starts_afresh(unit) for unit in guard + relay if _drop_in_path(unit).exists()):
            systemctl("daemon-reload")
        stale.unlink()
    if restart.exists() or not _takes_filter(guard[0]):  # likewise
        systemctl("try-restart", guard[0])
        restart.unlink(missing_ok=True)
    systemctl("start", *guard)
    try:
        if revision.ports:
            systemctl("start", *relay)
    except Failure:
        ports = ", ".join(port.listener for port in revision.ports)
        raise Failure(f"cannot publish {ports} on {publish_address}; `ss -lntup` shows what holds a port") from None
    files.update(paths.run / "units", f"{_summary(paths, revision, publish_address)}\n{facts}")


def are_current(paths: SandboxPaths, revision: Revision, publish_address: str, login: Path | None) -> bool:
    """Whether `run` last ended well on these settings, and what it wrote is still so."""
    summary = (files.read(paths.run / "units") or b"").partition(b"\n")[0]
    return summary == _summary(paths, revision, publish_address).encode() and _has_settings(paths, login)


def has_old_filter(paths: SandboxPaths, host_facts: str) -> bool:
    """Whether the host's resolvers or addresses have changed since `run` last ended well."""
    written = files.read(paths.run / "units")
    return written is not None and written.partition(b"\n")[2] != host_facts.encode()


def _summary(paths: SandboxPaths, revision: Revision, publish_address: str) -> str:
    written = (paths.run / "dhcp.conf", paths.run / "filter", *map(_drop_in_path, _named(paths, _RELAY + _GUARD)))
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


def _takes_filter(guard: str) -> bool:
    """Have a Guard that runs filtered as its file now says. It could prevent that, by leaving no room in its cgroup."""
    try:
        if bpf_loader.is_supported():
            systemctl("try-reload-or-restart", guard)
    except Failure:
        return False
    return True


def _guard_settings(paths: SandboxPaths, login: Path | None) -> str:
    text = f"[Service]\nUser={namespace.short_name(paths)}\n"
    if bpf_loader.is_supported():
        load = f"+{sys.executable} -I -m {bpf_loader.__name__} {paths.run / 'filter'}"
        text += f"ExecStartPre={load}\nExecReload={load}\n"
    if login:  # with the inode, since a running Guard keeps a folder that was deleted and made again
        text += f"# The login's folder: inode {login.stat().st_ino}\n"
        text += f"BindPaths={login}:{paths.login}\nEnvironment={VARIABLE}={paths.login}\n"
    return text


def _has_settings(paths: SandboxPaths, login: Path | None) -> bool:
    return files.read(_drop_in_path(_named(paths, _GUARD)[0])) == _guard_settings(paths, login).encode()


def _relay_settings(revision: Revision, publish_address: str) -> tuple[str, str]:
    """For the service, and for the socket."""
    if not revision.ports:
        return "", ""
    address = f"[{publish_address}]" if ip_address(publish_address).version == 6 else publish_address
    routes = " ".join(f"{port.protocol}:{port.host}:{port.guest}" for port in revision.ports)
    keys = {"tcp": "ListenStream", "udp": "ListenDatagram"}
    listeners = "".join(f"{keys[port.protocol]}={address}:{port.host}\n" for port in revision.ports)
    return f'[Service]\nEnvironment="RELAY={revision.link.guest} {routes}"\n', f"[Socket]\n{listeners}"
