"""One of the owner's repositories, and the part of it that a guest gets."""

import os
import pwd
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from airlock.host.handles import path_of, walked
from airlock.host.workspace.git import Git, quoted
from airlock.library.backend import Failure

_SETTINGS = re.compile(
    r"user\.(name|email)|core\.(autocrlf|eol|filemode)|submodule\..+\.(url|active)"
    r"|remote\..+\.(url|pushurl|fetch|promisor|partialclonefilter)",
)
_PATH_OPTIONS = ("--show-toplevel", "--git-dir", "--git-common-dir")


class Repository:
    def __init__(self, folder: Path, path: str) -> None:
        self.path, self.work_tree = path, folder / path
        self.git = Git.owners(self.work_tree)
        top, self.git_dir, self.common_dir = (self._git_path(option) for option in _PATH_OPTIONS)
        if top != self.work_tree:
            raise Failure(f"the repository in {self.work_tree} has its files in {top}; unset its core.worktree")

    @cached_property
    def head(self) -> str:
        """Empty before the first commit."""
        return self.git.ask("rev-parse", "--quiet", "--verify", "HEAD")

    @cached_property
    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self.git.ask("symbolic-ref", "--quiet", "HEAD")

    @cached_property
    def refs(self) -> dict[str, str]:
        """The current branch, tags and the remotes' branches, but no other sandbox's. `ref: …` names another ref."""
        value = "%(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
        listed = self.git.run("for-each-ref", f"--format=%(refname) {value}", "refs/tags", "refs/remotes")
        pairs = (line.split(" ", 1) for line in listed.split("\n") if line)
        own = {self.branch: self.head} if self.branch and self.head else {}
        return own | {name: value for name, value in pairs if not name.startswith("refs/remotes/airlock/")}

    @property
    def tips(self) -> set[str]:
        return {value for value in (self.head, *self.refs.values()) if value and not value.startswith("ref: ")}

    @cached_property
    def staged(self) -> list[tuple[str, str, str]]:
        """Mode, object and path of each entry in which the index differs from HEAD. Conflicts stay as in HEAD."""
        start = self.head or self.git.empty_tree()
        fields = self.git.fields("diff-index", "--cached", "-z", "--ita-invisible-in-index", start)
        changes = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [(mode, name, path) for (_, mode, _, name, status), path in changes if status != "U"]

    @cached_property
    def config(self) -> list[tuple[str, str]]:
        return read_config(self.git)

    @property
    def is_partial(self) -> bool:
        return any(key.endswith(".promisor") or key == "extensions.partialclone" for key, _ in self.config)

    @property
    def uses_lfs(self) -> bool:
        return bool(self.git.run("ls-files", "--", ":(attr:filter=lfs)"))

    @cached_property
    def _objects(self) -> list[list[str]]:
        counted = self.git.run("-c", "core.quotePath=false", "count-objects", "--verbose")
        return [line.split(": ", 1) for line in counted.split("\n")]

    @property
    def size(self) -> int:
        return sum(int(value) << 10 for key, value in self._objects if key in ("size", "size-pack"))

    @property
    def stores(self) -> set[Path]:
        """Every folder that its history is read from."""
        borrowed = (Path(value) for key, value in self._objects if key == "alternate")
        return {each.resolve() for each in (self.git_dir, self.common_dir, self.common_dir / "objects", *borrowed)}

    @property
    def is_claimed(self) -> bool:
        """Whether its git folder names this working tree, as that of a linked worktree or a submodule does."""
        pointer = read_text(self.git_dir / "gitdir").removesuffix("\n").removesuffix("/.git")
        claimed = pointer or dict(self.config).get("core.worktree")
        return bool(claimed) and (self.git_dir / str(claimed)).resolve() == self.work_tree

    @property
    def shallow_roots(self) -> list[str]:
        return re.findall(r"(?m)^[0-9a-f]{40,64}$", read_text(self.common_dir / "shallow"))

    @property
    def ignored(self) -> str:
        return read_text(self.common_dir / "info/exclude")

    def settings(self) -> Iterator[tuple[str, str]]:
        """Those that name no program and hold no credential."""
        branch = f"branch.{self.branch.removeprefix('refs/heads/')}"
        for key, value in self.config:
            if key.endswith("url") or key == f"{branch}.remote":
                value = without_credentials(value)
            if value and (_SETTINGS.fullmatch(key) or key in (f"{branch}.remote", f"{branch}.merge")):
                yield re.sub(r"//[^/]*@", "//", key), value  # a partial clone's remote may be named by its URL

    def _git_path(self, option: str) -> Path:
        return Path(self.git.run("rev-parse", "--path-format=absolute", option))


def read_config(git: Git) -> list[tuple[str, str]]:
    fields = git.fields("config", "-z", "--list", "--show-scope")
    entries = (
        entry.partition("\n") for scope, entry in zip(fields[::2], fields[1::2], strict=True) if scope != "command"
    )
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def author(config: list[tuple[str, str]]) -> dict[str, str]:
    """The owner's name and address, or else their account's, since git commits nothing without them."""
    account, known = pwd.getpwuid(os.geteuid()).pw_name, dict(config)
    defaults = {"user.name": account, "user.email": f"{account}@localhost"}
    return {key: known.get(key) or default for key, default in defaults.items()}


def config_text(settings: list[tuple[str, str]]) -> str:
    def entry(key: str, value: str) -> str:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        return f"[{section}{' ' + quoted(subsection) if subsection else ''}]\n\t{name} = {quoted(value)}\n"

    return "".join(entry(key, value) for key, value in settings)


def without_credentials(url: str) -> str:
    """SSH keeps its user's name. An address for a remote helper may hold anything, so nothing is left of it."""
    if re.match(r"[\w+.-]*::", url):
        return ""
    if not (parts := re.fullmatch(r"(?s)([\w+.-]+://)(?:(.*)@)?([^?#]*).*", url)):
        return url
    scheme, user, rest = parts.groups()
    return scheme + (f"{user.partition(':')[0]}@" if user and "ssh" in scheme else "") + rest


def read_text(path: Path) -> str:
    """Empty unless it is a plain file. A link that a guest planted must not lead a secret into the copy."""
    with suppress(FileNotFoundError, NotADirectoryError), walked(path) as handle:
        if (opened := path_of(handle)).is_file():
            return opened.read_text("utf-8-sig", "surrogateescape")
    return ""
