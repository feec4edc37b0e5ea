"""A container of the lab's daemon, with a fixed address."""

from dataclasses import dataclass
from pathlib import Path

from .daemon import INCUS, incus, thaw
from .layout import ipv4, mac, networkd_file
from .steps import locked, run, succeeds, wait_until

_READY = "user.lab.ready"


@dataclass(frozen=True)
class Container:
    """A host or the world. `number` is the last part of its addresses."""

    name: str
    number: int

    def command(self, *command: str | Path) -> list[str]:
        """Return `command`, wrapped to run in the container as root."""
        return [*INCUS, "exec", self.name, "--", *map(str, command)]

    def run(self, *command: str | Path, stdin: bytes = b"") -> str:
        """Return the output of a command run in the container."""
        return run(*self.command(*command), stdin=stdin)

    def ensure(self, image: Path, shared: Path, shared_at: str) -> None:
        """Have it running, made from `image` if it is new, with the folder `shared` mounted read-only."""
        status = self._status()
        if status == "RUNNING,true":
            return
        if not status.endswith(",true"):
            self.delete()
            self._create(image, shared, shared_at)
        self._start()

    def copy_from(self, source: "Container") -> None:
        """Have it running as a copy of `source`, which is shut down for that and stays so."""
        with locked(source.name):
            if source._status().startswith("RUNNING"):
                incus("stop", source.name)
            incus("copy", source.name, self.name, f"--config={_READY}=false")
        self._set_addresses()
        self._start()

    def delete(self) -> None:
        """Remove it, if it exists."""
        if self._status():
            thaw(self.name)
            incus("delete", "--force", self.name)

    def reboot(self, *, hard: bool) -> None:
        """Shut it down cleanly, or kill all that runs in it, and boot it again."""
        if hard:
            thaw(self.name)
        incus("restart", "--force" if hard else "--timeout=180", self.name)
        self._wait_for_boot()

    def _wait_for_boot(self) -> None:
        """Wait until it has its address and sshd listens."""
        check = f"ip -brief address | grep -qF {ipv4(self.number)}/ && systemctl is-active --quiet ssh"
        wait_until(lambda: succeeds(*self.command("sh", "-c", check)), f"{self.name} to boot")

    def _start(self) -> None:
        incus("start", self.name)
        self._wait_for_boot()
        incus("config", "set", self.name, f"{_READY}=true")

    def _status(self) -> str:
        return incus("list", f"^{self.name}$", "--format=csv", f"--columns=s,{_READY}").strip()

    def _create(self, image: Path, shared: Path, shared_at: str) -> None:
        # The first use of an image unpacks it, which two callers must not do at once.
        with locked("images"):
            if not succeeds(*INCUS, "image", "show", image.name):
                incus("image", "import", image / "image.tar", "--alias", image.name)
            incus("create", image.name, self.name)
        device = ("shared", "disk", f"source={shared}", f"path={shared_at}", "readonly=true")
        incus("config", "device", "add", self.name, *device)
        self._set_addresses()

    def _set_addresses(self) -> None:
        incus("config", "set", self.name, f"volatile.eth0.hwaddr={mac(self.number)}")
        file, content = f"{self.name}/etc/systemd/network/eth0.network", networkd_file(self.number).encode()
        incus("file", "push", "--mode=0644", "--uid=0", "--gid=0", "-", file, stdin=content)
