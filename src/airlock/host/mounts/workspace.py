"""The mount policy, applied to a workspace that is copied into the guest and never mounted."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from airlock.host.handles import walked
from airlock.host.mounts.planning import MountChecker, reported_at
from airlock.host.mounts.sources import Refused, as_owner
from airlock.host.owner import Owner
from airlock.library.profile import Mount, Sandbox


def workspace_folder(sandbox: Sandbox, owner: Owner, create: bool = True) -> Path:
    """Its canonical path, checked afresh. Raises Invalid. `create` makes one that is missing and may be made."""
    assert sandbox.workspace
    checker = MountChecker(sandbox, owner)
    with reported_at(sandbox.workspace, "workspace"), as_owner(owner):
        share = checker.workspace(sandbox.workspace)
        if share.is_new and not create:
            return share.source
        with walked(share.source, create=share.is_new):
            return share.source


def history_check(sandbox: Sandbox, owner: Owner) -> Callable[[Iterable[Path]], None]:
    """For the owner's own process, which can no longer read the host's state."""
    assert sandbox.workspace
    return partial(_require_copyable, MountChecker(sandbox, owner), sandbox.workspace, owner)


def _require_copyable(checker: MountChecker, workspace: Mount, owner: Owner, folders: Iterable[Path]) -> None:
    """Raises Invalid unless the policy permits these real paths, which hold the workspace's history."""
    for folder in folders:
        with reported_at(workspace, "workspace"):
            try:
                with as_owner(owner):
                    checker.check_copyable(folder)
            except Refused as refusal:
                cause = str(refusal).rpartition("; ")[0]
                cure = "make the workspace a clone of its own, or permit that folder in mountPolicy"
                raise Refused(f"its history lies in {folder}, and {cause}; {cure}") from None
