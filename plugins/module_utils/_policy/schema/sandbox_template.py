"""One entry of `sandbox_templates`, read and merged: a sandbox that listed users make for themselves."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .sandbox import Sandbox

FOLDER = "the user's folder"  # stands for the workspace, in the template itself and in its plan
MAX_SANDBOXES = 8


@dataclass(frozen=True)
class Template:
    sandbox: Sandbox  # under the template's name, with no owner, and with FOLDER as its private copy
    users: tuple[str, ...] = ()  # accounts, and groups as %NAME; the connecting user, if empty
    max_sandboxes: int = MAX_SANDBOXES  # for each user

    @property
    def name(self) -> str:
        return self.sandbox.name

    def sandbox_for(self, name: str, owner: str, folder: str, live: bool) -> Sandbox:
        """These four are all that a user has a say in."""
        sandbox, profile = replace(self.sandbox, name=name, owner=owner), self.sandbox.profile
        assert sandbox.workspace
        workspace = replace(sandbox.workspace, host_path=folder, writable=live)
        if live:
            return replace(sandbox, profile=replace(profile, mounts=(*profile.mounts, workspace)), workspace=None)
        return replace(sandbox, workspace=workspace)
