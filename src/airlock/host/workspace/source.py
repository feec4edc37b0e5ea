"""What is in the owner's folder: its repositories, and the files that git does not ignore. Changes nothing."""

import functools
import os
import re
import stat
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from airlock.host.workspace.git import LARGE, Git, is_checkout, lines
from airlock.host.workspace.repository import Repository, read_config, read_text
from airlock.library.backend import Failure
from airlock.library.profile import format_size

BLOCK = 4096  # what even the smallest file takes on a disk


@dataclass(frozen=True)
class PermittedFolder:
    """The mount policy's word on a folder."""

    folder: Path  # canonical
    require_allowed: Callable[[Collection[Path]], None]  # for history that lies outside it
    guest_written: Collection[Path]

    def was_guests(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.guest_written))


class Source:
    def __init__(self, permitted: PermittedFolder) -> None:
        self._permitted, self.folder = permitted, permitted.folder
        self.repositories: list[Repository] = []
        self.files: list[str] = []
        self.large: list[str] = []  # those among them
        self.as_staged: list[str] = []  # index entries, in place of files whose edits git is told to overlook
        self.empty_submodules: list[str] = []
        self.sparse: dict[str, list[str]] = {}  # by repository, what its sparse checkout leaves out
        self.size = 0  # of the files
        self._is_direct = functools.cache(self._has_no_link)
        with tempfile.TemporaryDirectory() as empty:
            Git.new(Path(empty))
            plain = Git.owners(self.folder).using(GIT_DIR=empty, GIT_WORK_TREE=self.folder)
            self.ignored = _ignored_everywhere(plain)
            if is_checkout(self.folder):
                self._add_repository("")
                self.config = self.repositories[0].config
            else:
                git = self._enclosing_checkout() or plain
                Path(empty, "info").mkdir()
                Path(empty, "info/exclude").write_bytes(os.fsencode(self.ignored))
                self._add_files(git, "")
                self.config = read_config(git)

    @property
    def history_size(self) -> int:
        return sum({each.common_dir: each.size for each in self.repositories}.values())

    @property
    def hooks(self) -> str:
        """Its core.hooksPath, from the top of the folder if it lies within."""
        written = dict(self.config).get("core.hookspath", "")
        return re.sub("^~(?=/)", lambda _: str(Path.home()), written).removeprefix(f"{self.folder}/")

    def require_room(self, needed: int, room: int, where: str, cure: str) -> None:
        if needed > room:
            raise Failure(
                f"a copy of {self.folder} needs about {_size(needed)}, and {where} has {_size(room)};"
                f" {cure}, have git ignore the largest files, or mount the folder with live: true"
            )

    def _enclosing_checkout(self) -> Git | None:
        """For a part of a checkout. What that ignores stays out, and so does its history, which is of all its parts.

        If it ignores this whole folder, its patterns for single names still hold, but for one that matches them all.
        """
        if not (top := next(filter(is_checkout, self.folder.parents), None)):
            return None
        above = (folder / ".gitignore" for folder in reversed(self.folder.parents) if folder.is_relative_to(top))
        patterns = (line for path in (top / ".git/info/exclude", *above) for line in read_text(path).splitlines())
        self.ignored += lines(line for line in patterns if "/" not in line.rstrip("/ ") and line.strip("*/ "))
        is_ignored = Git.owners(top).ask("check-ignore", f"./{self.folder.relative_to(top)}")
        return None if is_ignored else Git.owners(self.folder)

    def _add_repository(self, path: str) -> None:
        repository = Repository(self.folder, path)
        outside = {store for store in repository.stores if not store.is_relative_to(self.folder)}
        self._permitted.require_allowed(outside)
        self._refuse_planted(repository, outside)
        self.repositories.append(repository)
        self._add_files(repository.git, path)

    def _refuse_planted(self, repository: Repository, outside: set[Path]) -> None:
        """A guest that could write here may have pointed the repository at another, to get its history."""
        was_guests = self._permitted.was_guests
        if was_guests(repository.git_dir):
            suspects = [*outside, *(link.resolve() for store in repository.stores for link in _links_in(store))]
        else:
            suspects = list(outside) if was_guests(repository.work_tree) and not repository.is_claimed else []
        for suspect in suspects:
            if not was_guests(suspect) and not suspect.is_relative_to(self.folder):
                raise Failure(
                    f"the repository in {repository.work_tree} leads to {suspect}, and a guest could have arranged"
                    " that, since it has been mounted writable; use a fresh clone as the workspace"
                )

    def _add_files(self, git: Git, prefix: str) -> None:
        unwatched = set()  # by skip-worktree or assume-unchanged, as people hide a key in a file that git tracks
        for entry in dict.fromkeys(git.fields("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard")):
            tag, name = entry[0], entry[2:].rstrip("/")
            status = self._status(path := prefix + name)
            if status is None:
                if tag in "Ss":
                    self.sparse.setdefault(prefix, []).append(name)
            elif stat.S_ISDIR(status.st_mode):
                self._add_folder(path)
            elif tag in "Ssh":
                unwatched.add(name)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                self.files.append(path)
                self.large += [path] if status.st_size > LARGE else []
                self.size += status.st_size + -status.st_size % BLOCK
        staged = (entry.split("\t", 1) for entry in git.fields("ls-files", "-z", "--stage")) if unwatched else ()
        self.as_staged += [f"{header}\t{prefix}{name}" for header, name in staged if name in unwatched]

    def _add_folder(self, path: str) -> None:
        if is_checkout(self.folder / path):
            self._add_repository(f"{path}/")
        else:
            self.empty_submodules.append(path)

    def _status(self, path: str) -> os.stat_result | None:
        """None for a name that only the index still has."""
        try:
            return os.lstat(f"{self.folder}/{path}") if self._is_direct(path.rpartition("/")[0]) else None
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _has_no_link(self, folder: str) -> bool:
        return not folder or (self._is_direct(folder.rpartition("/")[0]) and not (self.folder / folder).is_symlink())


def _ignored_everywhere(plain: Git) -> str:
    """The owner's own list. A repository's settings have no say in which file this is."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    return read_text(Path(plain.ask("config", "--type=path", "core.excludesFile") or default).resolve()) + "\n"


def _links_in(store: Path) -> list[Path]:
    entries = (Path(folder, name) for folder, inner, leaves in os.walk(store) for name in (*inner, *leaves))
    return [entry for entry in entries if entry.is_symlink() and entry.relative_to(store).parts[0] != "hooks"]


def _size(size: int) -> str:
    return format_size(size + -size % (1 << 20))
