"""Prints the bytes that this host holds apart from its guests, by what holds them, as JSON.

A process counts with its proportional size, in which a page that several share is divided among them. The kernel's
part is what the host's control group is charged, less what the guests' are.
"""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

KINDS = {"airlock-guard@": "Guard", "airlock-dhcp@": "dnsmasq", "airlock-watchdog": "the watchdog"}
KINDS |= {"lxc.monitor": "Incus", "incus.service": "Incus", "lxc.payload": ""}


def processes() -> Counter[str]:
    sizes = Counter[str]()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            groups = (process / "cgroup").read_text()
            kind = next((KINDS[mark] for mark in reversed(KINDS) if mark in groups), "other processes")
            if kind and int(process.name) != os.getpid():
                sizes[kind] += 1024 * field(process / "smaps_rollup", "Pss:")
    return sizes


def kernel() -> int:
    """Sockets, rulesets, links, page tables, and cached names of files."""
    if (top := Path("/sys/fs/cgroup/memory")).exists():
        charged = [int((group / "memory.kmem.usage_in_bytes").read_text()) for group in with_guests(top)]
    else:
        charged = [field(group / "memory.stat", "kernel") for group in with_guests(top.parent)]
    return charged[0] - sum(charged[1:])


def with_guests(top: Path) -> list[Path]:
    return [top, *top.glob("lxc.payload.*")]


def field(file: Path, name: str) -> int:
    return int(re.findall(rf"(?m)^{name} +(\d+)", file.read_text())[0])


run = os.statvfs("/run")
print(json.dumps({**processes(), "the kernel": kernel(), "files in /run": (run.f_blocks - run.f_bfree) * run.f_frsize}))
