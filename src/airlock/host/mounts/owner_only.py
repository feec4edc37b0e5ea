"""A staged mount in which the host's root has no more rights than the owner.

Incus serves a VM's mounts with virtiofsd, which runs as root and leaves the checks of permission to the guest's kernel.
So guest root could read and change any file in them, and make one of root's setuid. But in an id-mapped mount, no
capability applies to a file whose user or group is not mapped, and nobody can change that file. Here only the owner is
mapped, with every group but root's.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airlock.host.mounts.calls import map_ids
from airlock.host.mounts.sources import Refused
from airlock.host.owner import Owner

_UNUSED = 2**32 - 2  # stands for root, since the kernel lets no unmapped user rename a file


def confine(target: Path, owner: Owner, *, read_only: bool) -> None:
    """Raises Refused if the folder's file system has no such mounts, or the folder would be of no use."""
    with _user_namespace(users=f"{owner.uid} {owner.uid} 1", groups=f"1 1 {_UNUSED - 1}") as namespace:
        try:
            map_ids(target, namespace)
        except OSError as error:
            raise Refused(
                f"a VM needs an id-mapped mount of it, which failed ({error.strerror});"
                " keep the folder on ext4, xfs or btrfs, or use type: container"
            ) from None
    if not os.access(target, os.X_OK | (os.R_OK if read_only else os.W_OK)):
        raise Refused(
            "a VM changes only files that are the owner's, and reads only those and what everybody may read;"
            " give it to the owner and the owner's group with chown -R, or use type: container"
        )


@contextmanager
def _user_namespace(users: str, groups: str) -> Iterator[int]:
    """A process holds it only while its maps are written."""
    command = ["unshare", "--user", "sh", "-c", "echo && read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Refused("a VM's mounts need a user namespace; raise the sysctl user.max_user_namespaces")
        process = Path("/proc", str(holder.pid))
        (process / "uid_map").write_text(f"{users}\n{_UNUSED} 0 1\n")
        (process / "gid_map").write_text(f"{groups}\n{_UNUSED} 0 1\n")
        with (process / "ns/user").open() as namespace:
            yield namespace.fileno()
