"""The lab's private Incus daemon, in a network namespace with no way out."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from .layout import BRIDGE, CONTROLLER, LAB, NAMESPACE, STATE, WORLD, ipv4, ipv6
from .steps import LabError, locked, progress, run, succeeds, wait_until

INCUS = ("env", f"INCUS_DIR={STATE}/incus", f"INCUS_CONF={STATE}/client", "incus", "--force-local", "--project=default")

_READY = STATE / "ready"
_NAMESPACE_FILE = Path("/run/netns") / NAMESPACE


def incus(*arguments: str | Path, stdin: bytes = b"") -> str:
    """Run the Incus client against the lab's daemon."""
    return run(*INCUS, *arguments, stdin=stdin)


def is_up() -> bool:
    """Tell whether the daemon was set up to the end and still listens."""
    with socket.socket(socket.AF_UNIX) as client:
        return _READY.exists() and client.connect_ex(f"{STATE}/incus/unix.socket") == 0


def inside(*command: str | Path) -> list[str]:
    """Return `command`, wrapped to run on the lab's network."""
    return [str(LAB / "enter"), *map(str, command)]


def start() -> None:
    """Start the daemon unless it runs. What a dead lab left behind is thrown away, not repaired."""
    with locked("daemon"):
        if is_up():
            return
        with progress("starting the lab's Incus daemon"):
            _remove()
            _create_network()
            _launch()
            # Nothing in the lab has to survive a power cut.
            options = "btrfs.mount_options=user_subvol_rm_allowed,noatime,nobarrier,nodatasum"
            incus("storage", "create", "lab", "btrfs", "size=60GiB", options)
            incus("profile", "edit", "default", stdin=(LAB / "incus-profile.yml").read_bytes())
            if not Path("/sys/fs/cgroup/cgroup.controllers").exists():  # cgroup v1
                incus("profile", "set", "default", "raw.lxc=lxc.mount.auto = cgroup:rw:force")
            _READY.touch()


def stop() -> None:
    """Remove the whole lab, except for its cache."""
    with locked("daemon"):
        if is_up():
            incus("stop", "--all", "--force")
        _remove()


def _create_network() -> None:
    run("ip", "netns", "add", NAMESPACE)
    commands = f"""
        link set lo up
        link add {BRIDGE} address 02:00:00:00:00:01 type bridge
        address add {ipv4(CONTROLLER)}/24 dev {BRIDGE}
        address add {ipv6(CONTROLLER)}/64 dev {BRIDGE} nodad
        link set {BRIDGE} up
    """
    run("ip", "-netns", NAMESPACE, "-batch", "-", stdin=commands.encode())
    (STATE / "incus").mkdir(parents=True)
    (STATE / "resolv.conf").write_text(f"nameserver {ipv4(WORLD)}\n")


def _launch() -> None:
    log = STATE / "incusd.log"
    with log.open("wb") as output:
        daemon = subprocess.Popen(
            inside("/usr/libexec/incus/incusd"),
            env={"INCUS_DIR": f"{STATE}/incus", "PATH": "/usr/libexec/incus:/usr/sbin:/usr/bin:/sbin:/bin"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    wait_until(lambda: daemon.poll() is not None or succeeds(*INCUS, "admin", "waitready", "--timeout=2"), "incusd")
    if daemon.poll() is not None:
        raise LabError(f"incusd did not start:\n{log.read_text()}")


def _remove() -> None:
    _READY.unlink(missing_ok=True)
    if _NAMESPACE_FILE.exists():
        wait_until(_kill_processes, "the lab's processes to end")
        run("ip", "netns", "delete", NAMESPACE)
    # The pool was mounted in the daemon's own mount namespace, so only plain files are left.
    if STATE.exists():
        shutil.rmtree(STATE)


def thaw(container: str) -> None:
    """Under cgroup v1, a frozen sandbox inside `container` could not be killed."""
    for state in Path("/sys/fs/cgroup/freezer").glob(f"lxc.payload.{container}/lxc.payload.airlock_*/freezer.state"):
        state.write_text("THAWED")


def _kill_processes() -> bool:
    """Kill what runs in the lab's namespace, and tell whether nothing did. Containers die with their monitors."""
    thaw("host*")
    pids = run("ip", "netns", "pids", NAMESPACE).split() if os.path.ismount(_NAMESPACE_FILE) else []
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    return not pids
