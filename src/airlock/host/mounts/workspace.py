"""The mount policy, applied to a workspace that is copied into the guest and never mounted."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from airlock.host.mounts.planning import Judge, blaming
from airlock.host.mounts.sources import Refused, as_owner, walked
from airlock.host.owner import Owner
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.sandbox import Sandbox


def workspace_folder(sandbox: Sandbox, owner: Owner) -> Path:
    """Its canonical path, judged afresh, and created if it is missing and may be. Raises Invalid."""
    assert sandbox.workspace
    judge = Judge(sandbox, owner)
    with blaming(sandbox.workspace, "workspace"), as_owner(owner):
        share = judge.workspace(sandbox.workspace)
        with walked(share.source, create=share.is_new):
            return share.source


def require_copyable(sandbox: Sandbox, owner: Owner, folders: Iterable[Path]) -> None:
    """Raises Invalid unless the policy permits these real paths, which hold the workspace's history."""
    assert sandbox.workspace
    judge = Judge(sandbox, owner)
    for folder in folders:
        with blaming(sandbox.workspace, "workspace"):
            try:
                with as_owner(owner):
                    judge.check_copyable(folder)
            except Refused as refusal:
                cause = str(refusal).rpartition("; ")[0]
                cure = "make the workspace a clone of its own, or permit that folder in mountPolicy"
                raise Refused(f"its history lies in {folder}, and {cause}; {cure}") from None
