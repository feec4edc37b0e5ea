"""Drives the lab from tests and benchmarks, as root. Every command must succeed unless it is given `check=False`."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .labctl import hosts, world
from .labctl.layout import CHECKOUT, CONTROLLER, LAB, ipv4, ipv6
from .labctl.vm import VirtualMachine

T = TypeVar("T")

_DECOY = ipv4(66)


@dataclass(frozen=True)
class Result:
    """What a command did."""

    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def json(self) -> Any:
        return json.loads(self.stdout)

    @property
    def recap(self) -> dict[str, int]:
        """A playbook's closing counts, such as `changed` and `failed`, summed over its hosts."""
        totals: dict[str, int] = {}
        for name, count in re.findall(r"(\w+)=(\d+)", self.stdout.partition("PLAY RECAP")[2]):
            totals[name] = totals.get(name, 0) + int(count)
        return totals


@dataclass
class Sightings:
    """What reached the world from this host during a `with lab.watch()` block. Filled as the block ends."""

    questions: list[str] = field(default_factory=list)  # Every name that was looked up.
    decoy: list[str] = field(default_factory=list)  # Packets to the decoy, and questions about it.


def eventually(condition: Callable[[], T], seconds: float = 60, longest_pause: float = 3) -> T:
    """Poll until `condition` gives something true, and return that. Each try costs CPU, so a long wait has fewer."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still {value!r} after {seconds} s"
        time.sleep(min(0.2 + waited / 5, longest_pause, seconds - waited))
    return value


def _run(
    command: Sequence[str | Path],
    *,
    stdin: str,
    check: bool,
    env: Mapping[str, str] | None = None,
    timeout: float = 1800,
) -> Result:
    done = subprocess.run(
        command,
        input=stdin,
        env={**os.environ, "ANSIBLE_NOCOLOR": "1", **(env or {})},
        cwd=CHECKOUT,
        capture_output=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )
    result = Result(done.returncode, done.stdout, done.stderr)
    assert result.ok or not check, f"{shlex.join(map(str, command))}: {result.status}\n{result.output}"
    return result


class Lab:
    """One lab host and the world."""

    def __init__(self, name: str = "") -> None:
        self._host = host = hosts.selected(name)
        self.name = host.name
        self.address = ipv4(host.number)
        self.address6 = ipv6(host.number)
        self.image = "images:debian/13" if isinstance(host, VirtualMachine) else "lab/debian"

    def command(
        self,
        *arguments: str | Path,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = 1800,
    ) -> Result:
        """Run `tests/lab/lab` with these arguments, from the top of the checkout."""
        env = {"LAB_HOST": self.name, **(env or {})}
        return _run([LAB / "lab", *arguments], stdin=stdin, env=env, check=check, timeout=timeout)

    def host(self, script: str, *, stdin: str = "", check: bool = True) -> Result:
        """Run a shell command on the host, as root."""
        return _run(self._host.command("bash", "-c", script), stdin=stdin, check=check)

    def world(self, script: str, *, stdin: str = "", check: bool = True) -> Result:
        """Run a shell command in the world, as root."""
        return _run(world.CONTAINER.command("bash", "-c", script), stdin=stdin, check=check)

    def guest(self, name: str, script: str, *, root: bool = False, stdin: str = "", check: bool = True) -> Result:
        """Run a shell command in a sandbox, through `airlock exec`."""
        airlock = ["airlock", "exec", *(["--root"] if root else []), name]
        return _run(self._host.command(*airlock, "--", "bash", "-c", script), stdin=stdin, check=check)

    @contextmanager
    def background(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """Run `tests/lab/lab` with these arguments for the length of the block, with its output on a pipe."""
        command = ["env", f"LAB_HOST={self.name}", str(LAB / "lab"), *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def play(
        self,
        variables: Mapping[str, object] | None = None,
        *options: str,
        playbook: str | Path = "site.yml",
        install: bool = False,
        env: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> Result:
        """Run a playbook against the host, with `variables` over those of the lab's inventory.

        site.yml skips the roles that install, unless `install` is set or the options choose their own tags.
        """
        if playbook == "site.yml" and not install and not any(option.startswith("--tags") for option in options):
            options += ("--skip-tags=install",)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(variables or {}, file, default=os.fspath)
            file.flush()
            return self.command("playbook", playbook, f"--extra-vars=@{file.name}", *options, env=env, check=check)

    @contextmanager
    def sandboxes(self, *instances: Mapping[str, object], **variables: object) -> Iterator[Result]:
        """Have these sandboxes for the length of the block. They get the lab's image unless they name a Spec."""
        present = [instance if "spec" in instance else {"image": self.image, **instance} for instance in instances]
        try:
            yield self.play({**variables, "sandbox_instances": present})
        finally:
            existing = {status["name"] for status in json.loads(self.host("airlock list --json").stdout)}
            for name in existing & {instance["name"] for instance in instances}:
                self.host(f"airlock rm {name}")

    @contextmanager
    def zone(self, records: str) -> Iterator[None]:
        """Serve DNS records, as lines of a zone file, for the length of the block. An inner block's names win."""
        path = f"/etc/lab/zones/0-{2**63 - time.time_ns()}.zone"  # The first file that has a name answers for it.
        lines = "\n".join(line.strip() for line in records.splitlines())
        self.world(f"cat > {path}.new && mv {path}.new {path}", stdin=lines)
        try:
            yield
        finally:
            self.world(f"rm {path}")

    @contextmanager
    def log(self, name: str) -> Iterator[list[str]]:
        """Give a list that, once the block ends, holds what the world's /var/log/lab/NAME.log gained during it."""
        path = f"/var/log/lab/{name}.log"
        size = int(self.world(f"stat --format=%s {path}").stdout)
        lines: list[str] = []
        yield lines
        lines += self.world(f"tail --bytes=+{size + 1} {path}").stdout.splitlines()

    @contextmanager
    def watch(self) -> Iterator[Sightings]:
        """Record this host's DNS questions, and whatever it sends to the decoy."""
        seen = Sightings()
        with self.log("dns") as questions, self.log("decoy") as packets:
            yield seen
            self._flush_decoy()
        ours = (self.address, self.address6)
        seen.questions = [line.split()[-1] for line in questions if line.split()[0] in ours]
        seen.decoy = [line for line in packets if any(re.search(rf" {re.escape(own)}\b", line) for own in ours)]
        seen.decoy += [name for name in seen.questions if name.endswith("decoy.lab.test")]

    def _flush_decoy(self) -> None:
        """Send the decoy a packet from the controller and wait for its line, so that an empty log means silence."""
        log = "/var/log/lab/decoy.log"
        start = int(self.world(f"stat --format=%s {log}").stdout) + 1
        self.command("run", "bash", "-c", f"echo > /dev/udp/{_DECOY}/9")
        eventually(lambda: f"IP {ipv4(CONTROLLER)}." in self.world(f"tail --bytes=+{start} {log}").stdout)
