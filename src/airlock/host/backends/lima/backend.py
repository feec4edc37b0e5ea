"""Lima behind the Backend interface."""

import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from airlock.host import files
from airlock.host.backends.interface import Backend, Degraded, Drift, HealthChecks, Machine, Power, Snapshot
from airlock.host.backends.lima import config, images, keys, unit
from airlock.host.backends.lima.config import Settings
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure, call

_BOOT_SECONDS = 600
_STOP_SECONDS = 60
# The namespace, not a host key, says who answers. No file of the owner's or the guest's is read.
_SSH = (
    *("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "EscapeChar=none", "LogLevel=ERROR"),
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"),
    *("ControlMaster=auto", "ControlPersist=10m", "ConnectTimeout=30", f"Port={config.SSH_PORT}"),
)
_REMARK = re.compile(r"(Shared c|C)onnection to \S+ closed\.$|ControlSocket |mux_client_request_session: ")


class Lima(Backend):
    runs_as_owner = True

    def health_checks(self) -> HealthChecks:
        return {"Lima": _check_version}

    def power(self, name: str) -> Power | None:
        return unit.power(SandboxPaths(name)) if files.exists(_settings_file(name)) else None

    def image_digest(self, image: str, virtual: bool) -> tuple[str, str]:
        return images.pinned(image)

    def enforces_disk_size(self) -> bool:
        return True

    def require_free(self, name: str) -> None:
        """No other host shares these names."""

    def create(self, machine: Machine) -> None:
        """It exists once its settings do, and they are written last."""
        folder, settings = SandboxPaths(machine.name).lima, Settings.of(machine)
        self.delete(machine.name)
        folder.mkdir(mode=0o700, parents=True)
        try:
            for inner in ("share/vm", "snapshots"):
                (folder / inner).mkdir(parents=True)
            images.install(machine.image, folder / "share/vm", settings.disk)
        except BaseException:
            shutil.rmtree(folder)
            raise
        files.flush_file_system(folder)
        self.define(machine)

    def drift(self, machine: Machine) -> list[Drift]:
        return config.drift(_settings(machine.name), machine)

    def undeclared_devices(self, name: str) -> list[str]:
        """None can be added: each start writes Lima's whole configuration."""
        return []

    def define(self, machine: Machine) -> None:
        keys.ensure(SandboxPaths(machine.name).lima)
        files.save(_settings_file(machine.name), Settings.of(machine))

    def label(self, name: str, policy_hash: str) -> None:
        files.update(SandboxPaths(name).lima / "policy-hash", f"{policy_hash}\n")

    def start(self, name: str) -> None:
        paths, deadline = SandboxPaths(name), time.monotonic() + _BOOT_SECONDS
        unit.launch(paths, _settings(name))
        while not self._is_ready(name):
            if self.power(name) is Power.STOPPED:
                raise Failure(f"Lima could not run the VM; `journalctl -u {unit.name(paths)}` says why")
            if paths.quarantine.exists():
                raise Failure("it was quarantined as it booted")
            if time.monotonic() > deadline:
                raise Failure("the VM did not come up; its image needs cloud-init, sshd, sudo, ip and, for mounts, 9p")
            time.sleep(1)

    def stop(self, name: str, force: bool = False) -> None:
        """The guest gets time to shut down, but no say in it."""
        deadline = time.monotonic() + _STOP_SECONDS
        if not force and self.power(name) is Power.RUNNING:
            with suppress(Failure):
                self.run(name, ["poweroff"], timeout=_STOP_SECONDS)
            self._wait_while_running(name, deadline)
        unit.stop(SandboxPaths(name))

    def freeze(self, name: str) -> None:
        """By signal, which unlike a request to QEMU needs no consent from it."""
        unit.signal(SandboxPaths(name), "STOP")
        if not self._wait_while_running(name, time.monotonic() + _STOP_SECONDS):
            raise Failure("the VM's processes did not stop")

    def thaw(self, name: str) -> None:
        unit.signal(SandboxPaths(name), "CONT")

    def delete(self, name: str) -> None:
        paths = SandboxPaths(name)
        if paths.lima.exists():
            unit.stop(paths)
            files.remove(_settings_file(name))
            shutil.rmtree(paths.lima)

    def snapshots(self, name: str) -> list[Snapshot]:
        taken = sorted((path.stat().st_mtime, path.name) for path in _snapshots(name).glob("[!.]*"))
        return [Snapshot(label, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))) for at, label in taken]

    def take_snapshot(self, name: str, snapshot: str) -> None:
        """A copy of the disk, out of QEMU's reach. `limactl snapshot` saves nothing while a folder is mounted."""
        running = self.power(name) is Power.RUNNING
        if running:
            with suppress(Failure):
                self.run(name, ["sync"], timeout=30)
            self.freeze(name)
        try:
            images.copy(_disk(name), _snapshots(name) / snapshot)
        finally:
            if running:
                self.thaw(name)

    def restore_snapshot(self, name: str, snapshot: str) -> None:
        images.copy(_snapshots(name) / snapshot, _disk(name))

    def delete_snapshot(self, name: str, snapshot: str) -> None:
        (_snapshots(name) / snapshot).unlink()

    def command(
        self, name: str, argv: Sequence[str], env: Mapping[str, str], user: int, cwd: str, piped: bool = False
    ) -> list[str]:
        terminal = "-T" if piped else "-t"
        paths = SandboxPaths(name)
        options = (f"-o{line}" for line in (*_SSH, f"IdentityFile={paths.lima}/key", f"ControlPath={paths.lima}/ssh"))
        client = ["ssh", "-F", "none", terminal, *options, f"{config.LOGIN}@127.0.0.1"]
        return ["nsenter", f"--net={paths.vm_namespace}", *client, config.remote_command(argv, env, user, cwd)]

    def has_failed(self, status: int, errors: str) -> bool:
        """SSH also remarks on connections that work, and fails only with 255."""
        return errors.startswith("nsenter:") or (status == 255 and not all(map(_REMARK.match, errors.splitlines())))

    def console_command(self, name: str) -> list[str]:
        raise Failure(f"a Lima sandbox has no console; use `airlock shell {name}`")

    def _wait_while_running(self, name: str, deadline: float) -> bool:
        while self.power(name) is Power.RUNNING:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.3)
        return True

    def _is_ready(self, name: str) -> bool:
        with suppress(Failure):
            return not self.run(name, ["test", "-e", config.READY]).status
        return False


def _check_version() -> str:
    version = call("runuser", "-u", "nobody", "--", "limactl", "--version").split()[-1]
    if not unit.has_kvm():
        raise Degraded(f"{version}, with no usable /dev/kvm: VMs are emulated, which is slow and isolates less")
    return version


def _settings_file(name: str) -> Path:
    return SandboxPaths(name).lima / "settings.json"


def _settings(name: str) -> Settings:
    if settings := files.load(_settings_file(name), Settings):
        return settings
    raise Failure(f"the instance {name} is gone; run site.yml to create it again")


def _disk(name: str) -> Path:
    return SandboxPaths(name).lima / "share/vm/diffdisk"


def _snapshots(name: str) -> Path:
    return SandboxPaths(name).lima / "snapshots"
