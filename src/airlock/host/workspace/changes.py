"""What the guest changed in the files, and which of those changes a person should read first."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from airlock.host.workspace.mirror import Mirror
from airlock.library.agents import AGENTS

LINK, EXECUTABLE, SUBMODULE = "120000", "100755", "160000"

# Anything in these folders, at any depth, and these files.
_RUN_UNASKED = (
    r"\.(envrc|direnv|mise|mise\.toml|rtx\.toml|venv)|mise\.toml",  # on entering the folder
    r"\.(vscode|idea|zed|devcontainer|devcontainer\.json|exrc|nvim\.lua|dir-locals\.el)|[^/]*\.code-workspace",
    r"\.(husky|githooks|git-hooks|hooks|lefthook|pre-commit-config\.ya?ml)|\.?lefthook(-local)?\.(ya?ml|toml|json)",
    r"\.(gitattributes|gitconfig|gitmodules|lfsconfig)",
    *(re.escape(name) for agent in AGENTS.values() for name in agent.project_files),
    r"\.(github|gitea|forgejo)/(workflows|actions)|\.(circleci|buildkite|gitlab-ci\.yml|travis\.yml)|jenkinsfile",
    r"(azure|bitbucket)-pipelines\.yml",
    r"\.(npmrc|yarnrc|yarnrc\.yml|yarn|pnpmfile\.cjs|cargo)|node_modules|build\.rs",  # by package managers and editors
)


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    old: Entry | None
    new: Entry | None

    @property
    def letter(self) -> str:
        return "M" if self.old and self.new else "A" if self.new else "D"


def changes(mirror: Mirror, old: str, new: str) -> list[Change]:
    def entry(mode: str, blob: str) -> Entry | None:
        return Entry(mode, blob) if int(mode) else None

    fields = mirror.git.fields("diff-tree", "-r", "-z", old, new)
    rows = zip((header.lstrip(":").split() for header in fields[::2]), fields[1::2], strict=True)
    return [Change(path, entry(was, before), entry(now, after)) for (was, now, before, after, _), path in rows]


def entries(mirror: Mirror, tree: str) -> dict[str, Entry]:
    """By path."""
    rows = (row.split("\t", 1) for row in mirror.git.fields("ls-tree", "-r", "-z", tree))
    return {path: Entry(*header.split()[::2]) for header, path in rows}


def run_unasked(found: Iterable[Change], hooks: str) -> list[str]:
    """Those that tools run or obey without being told to. `hooks` is the owner's core.hooksPath."""
    own = (re.escape(posixpath.normpath(hooks)),) if hooks else ()
    pattern = re.compile(rf"(^|/)({'|'.join((*_RUN_UNASKED, *own))})(/|$)", re.IGNORECASE)
    return [change.path for change in found if pattern.search(change.path)]


def links(found: Iterable[Change]) -> list[str]:
    """Later tools follow them, wherever they lead."""
    return [change.path for change in found if change.new and change.new.mode == LINK]
