"""A Profile's `spec`: one layer of a sandbox's settings, or the merge of several."""

from __future__ import annotations

from dataclasses import dataclass, field

from .. import _agents
from .files import Files
from .mounts import Mount, MountPolicy, read_mount_policy, read_mounts
from .network import NETWORK_FIELDS, Network, read_network
from .node import Node
from .packages import parse_package
from .sizes import read_size

AGENTS = tuple(_agents.AGENTS)
SPEC_FIELDS = ("network", "resources", "mounts", "mountPolicy", "console", "packages", "agents")
SPEC_LAYOUT = {"network": NETWORK_FIELDS, "resources": ("cpuCores", "memory", "diskSize", "processes")}
VIEWERS = ("spice", "vnc", "native")
MAX_CPU_CORES = 8192  # the most that Linux supports
MAX_PROCESSES = 1 << 22  # likewise


@dataclass(frozen=True)
class Resources:
    """Zero is unset."""

    cpu_cores: int = 0
    memory: int = 0  # bytes
    disk_size: int = 0  # bytes
    processes: int = 0
    disk_built_in: bool = field(default=False, compare=False)  # no person wrote disk_size

    def over(self, base: Resources) -> Resources:
        return Resources(
            self.cpu_cores or base.cpu_cores,
            self.memory or base.memory,
            self.disk_size or base.disk_size,
            self.processes or base.processes,
            (self if self.disk_size else base).disk_built_in,
        )

    def with_defaults(self) -> Resources:
        return self.over(Resources(2, memory=4 << 30, disk_size=20 << 30, processes=4096, disk_built_in=True))


@dataclass(frozen=True)
class Console:
    viewer: str = ""


@dataclass(frozen=True)
class ProfileSpec:
    network: Network = field(default_factory=Network)
    resources: Resources = Resources()
    mounts: tuple[Mount, ...] = ()
    mount_policy: MountPolicy = field(default_factory=MountPolicy)
    console: Console = Console()
    packages: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()  # none means any
    agents_origin: str = field(default="", compare=False)
    first_boot_packages: tuple[str, ...] = ()  # of a built-in profile: only a new guest gets them

    @property
    def new_guest_packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.packages, *self.first_boot_packages]))


def read_spec(node: Node, files: Files | None = None) -> ProfileSpec:
    fields = node.fields(*SPEC_FIELDS, within=SPEC_LAYOUT)
    viewer = fields["console"].fields("viewer")["viewer"]
    return ProfileSpec(
        network=read_network(fields["network"], files),
        resources=_read_resources(fields["resources"]),
        mounts=read_mounts(fields["mounts"]),
        mount_policy=read_mount_policy(fields["mountPolicy"]),
        console=Console(viewer.choice(VIEWERS) if viewer.value != "" else ""),
        packages=tuple(dict.fromkeys(fields["packages"].each(parse_package))),
        agents=tuple(dict.fromkeys(item.choice(AGENTS) for item in fields["agents"].items())),
        agents_origin=fields["agents"].origin,
    )


def _read_resources(node: Node) -> Resources:
    fields = node.fields(*SPEC_LAYOUT["resources"])
    memory, disk_size = (read_size(fields[key]) if fields[key].value != "" else 0 for key in ("memory", "diskSize"))
    return Resources(
        fields["cpuCores"].integer(0, MAX_CPU_CORES), memory, disk_size, fields["processes"].integer(0, MAX_PROCESSES)
    )
