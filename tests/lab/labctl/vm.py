"""A host with a kernel and a disk of its own: QEMU on the lab's network."""

import base64
import os
import shlex
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .daemon import inside
from .layout import BRIDGE, LAB, NAMESPACE, STATE, WORLD, ipv4, mac, networkd_file
from .steps import LabError, locked, progress, run, succeeds, wait_until

_QEMU = ("qemu-system-x86_64", "-machine", "q35", "-nodefaults", "-display", "none")
_KVM = ("-accel", "kvm", "-cpu", "host")
# The features left out are slow to emulate. `max` has AMD's virtualisation, so the host has a /dev/kvm of its own.
_EMULATED = ("-accel", "tcg,tb-size=1024", "-cpu", "max,la57=off,erms=off,fsrm=off,smap=off,pku=off,pks=off")
# The emulator translates code anew for each address, so without norandmaps for each process.
_EMULATED_KERNEL = "mitigations=off cryptomgr.notests norandmaps init_on_alloc=0 systemd.default_timeout_start_sec=900"
_PATIENCE = 900


@dataclass(frozen=True)
class VirtualMachine:
    """`number` is the last part of its addresses."""

    name: str
    number: int

    @property
    def _folder(self) -> Path:
        return STATE / self.name

    def command(self, *command: str | Path) -> list[str]:
        """Return `command`, wrapped to run in the machine as root."""
        return [*self._ssh("root"), "--", shlex.join(map(str, command))]

    def run(self, *command: str | Path, stdin: bytes = b"") -> str:
        """Return the output of a command run in the machine."""
        return run(*self.command(*command), stdin=stdin)

    def ensure(self, image: Path) -> None:
        """Have it running, made from `image` if it is new."""
        disk = self._folder / "disk.qcow2"
        if not disk.exists():
            self.delete()
            self._folder.mkdir()
            (self._folder / "image").symlink_to(image)
            run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image / "disk.img", disk)
        self._start()

    def copy_from(self, source: "VirtualMachine") -> None:
        """Have it running as a copy of `source`, which is shut down for that and stays so."""
        with locked(source.name):
            source._shut_down()
            run("cp", "--archive", source._folder, self._folder)
        self._start()

    def reboot(self, *, hard: bool) -> None:
        """Shut it down cleanly, or cut its power, and boot it again."""
        self.cut() if hard else self._shut_down()
        self._start()

    def cut(self) -> None:
        """Cut the power: whatever its kernel has not handed to the disk is lost."""
        if pid := self._pid():
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not self._pid(), f"{self.name} to end")
        for user in ("root", "alice"):  # Or they would wait for an answer that never comes.
            succeeds(*self._ssh(user), "-O", "exit")

    def delete(self) -> None:
        """Remove it, if it exists."""
        self.cut()
        succeeds("ip", "-netns", NAMESPACE, "link", "delete", self.name)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _ssh(self, user: str) -> list[str]:
        options = ("BatchMode=yes", "ConnectTimeout=60", "ControlMaster=auto", "ControlPersist=30m", "LogLevel=error")
        return [str(LAB / "ssh"), *(f"-o{option}" for option in options), f"{user}@{ipv4(self.number)}"]

    def _pid(self) -> int:
        """QEMU's, or 0. The file outlives a kill, and the number may be another process's by now."""
        file = self._folder / "pid"
        with suppress(OSError, ValueError):
            pid = int(file.read_text())
            if bytes(file) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
        return 0

    def _shut_down(self) -> None:
        if self._pid():
            succeeds(*self.command("systemctl", "poweroff"))
            wait_until(lambda: not self._pid(), f"{self.name} to shut down", _PATIENCE)
        self.cut()

    def _start(self) -> None:
        if self._pid() and succeeds(*self.command("true")):
            return
        with progress(f"booting {self.name}"):
            if not self._pid():
                self._plug_in()
                run(*inside(*self._qemu()))
            wait_until(self._answers, f"{self.name} to boot", _PATIENCE)

    def _answers(self) -> bool:
        if not self._pid():
            raise LabError(f"{self.name} ended as it booted: see {self._folder}/console.log")
        return succeeds(*self.command("true"))

    def _plug_in(self) -> None:
        if not succeeds("ip", "-netns", NAMESPACE, "link", "show", self.name):
            commands = f"tuntap add {self.name} mode tap\nlink set {self.name} master {BRIDGE} up\n"
            run("ip", "-netns", NAMESPACE, "-batch", "-", stdin=commands.encode())

    def _qemu(self) -> list[str | Path]:
        folder, image = self._folder, self._folder / "image"
        # Its name and address are not on its disk, so that a copy needs no change.
        network = base64.b64encode(f"{networkd_file(self.number)}DNS={ipv4(WORLD)}\n".encode()).decode()
        kernel = f"root=/dev/vda ro console=ttyS0 quiet net.ifnames=0 systemd.hostname={self.name}"
        kernel += f" systemd.set_credential_binary=network.network.50-lab:{network}"
        processor, tuning = (_KVM, "") if _kvm_boots(image / "kernel") else (_EMULATED, _EMULATED_KERNEL)
        return [
            *(*_QEMU, *processor, "-smp", "2", "-m", "4096", "-device", "virtio-rng-pci"),
            *("-kernel", image / "kernel", "-initrd", image / "initrd", "-append", f"{kernel} {tuning}"),
            *("-drive", f"file={folder}/disk.qcow2,if=virtio,discard=unmap"),
            *("-netdev", f"tap,id=lab,ifname={self.name},script=no,downscript=no"),
            *("-device", f"virtio-net-pci,netdev=lab,mac={mac(self.number)},romfile="),
            *("-chardev", f"file,id=log,path={folder}/console.log,append=on", "-serial", "chardev:log"),
            *("-D", folder / "qemu.log", "-pidfile", folder / "pid", "-daemonize"),
        ]


def is_emulated() -> bool:
    """Tell how the lab's virtual machines run. One of them must have been started."""
    return (STATE / "kvm").read_text() != "works"


def _kvm_boots(kernel: Path) -> bool:
    """Some clouds have a /dev/kvm that no stock kernel boots on. With no root disk, one that boots ends at once."""
    if not (STATE / "kvm").exists():
        probe = ("timeout", "10", *_QEMU, *_KVM, "-kernel", kernel, "-append", "panic=-1", "-no-reboot")
        (STATE / "kvm").write_text("works" if succeeds(*probe) else "fails")
    return not is_emulated()
