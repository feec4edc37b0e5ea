"""A container of the lab's daemon, with a fixed address."""

from dataclasses import dataclass
from pathlib import Path

from .daemon import INCUS, incus, thaw
from .layout import WORLD, ipv4, ipv6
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

    def wait_for_boot(self) -> None:
        """Wait until it has its address and sshd listens."""
        check = f"ip -brief address | grep -qF {ipv4(self.number)}/ && systemctl is-active --quiet ssh"
        wait_until(lambda: succeeds(*self.command("sh", "-c", check)), f"{self.name} to boot")

    def _start(self) -> None:
        incus("start", self.name)
        self.wait_for_boot()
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
        # A successor keeps the hardware address, so that its neighbours' caches stay right.
        incus("config", "set", self.name, f"volatile.eth0.hwaddr=02:00:00:00:00:{self.number:02x}")
        network = f"{self.name}/etc/systemd/network/eth0.network"
        incus("file", "push", "--mode=0644", "--uid=0", "--gid=0", "-", network, stdin=self._network().encode())

    def _network(self) -> str:
        lines = ["[Match]", "Name=eth0", "[Network]", "IPv6AcceptRA=no", "IPv6DuplicateAddressDetection=0"]
        lines += [f"Address={ipv4(self.number)}/24", f"Address={ipv6(self.number)}/64"]
        if self.number != WORLD:  # The world forwards nothing: it is the gateway for its addresses in other ranges.
            lines += [f"Gateway={ipv4(WORLD)}", f"Gateway={ipv6(WORLD)}"]
        return "\n".join(lines) + "\n"
