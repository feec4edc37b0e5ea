"""Running git on the host, so that it starts no other program and its memory is bounded."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from airlock.host.owner import is_stand_in
from airlock.library.backend import Failure

CHUNK = 1 << 20
LARGE = 8 << 20  # git streams a file of more than this
_LIMITS = ("prlimit", f"--data={2 << 30}", "--cpu=3600")  # a small pack can claim to hold anything
_MAX_COMPLAINT = 600
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",  # not even for what a partial clone lacks
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
# Only plumbing runs in the owner's repositories, and these two are all the programs that it would start.
_NO_PROGRAMS = ("core.fsmonitor=false", "core.hooksPath=/dev/null")
_STREAMING = (
    f"core.bigFileThreshold={LARGE}",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=32m",
    "pack.threads=2",
)
# Old tools wrote these faults into the history of well-known projects, and none can do harm.
_FORGIVEN = (
    *("badDate", "badEmail", "badName", "badTimezone", "missingEmail", "missingNameBeforeEmail"),
    *("missingSpaceBeforeDate", "missingSpaceBeforeEmail", "zeroPaddedDate", "zeroPaddedFilemode"),
)


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    holding: tuple[int, ...] = ()  # locks of ours that a git keeps if it outlives us

    @classmethod
    def owners(cls, folder: Path) -> Git:
        """For the owner's own repository, with the owner's settings."""
        home = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        is_roots = os.geteuid() == 0 and is_stand_in(folder.stat().st_uid)
        return cls(folder, home, ("safe.directory=*",) if is_roots else ())

    @classmethod
    def bare(cls, folder: Path) -> Git:
        """For a repository of Airlock's, with nobody's settings."""
        return cls(folder, {"GIT_DIR": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"})

    @classmethod
    def new(cls, folder: Path, object_format: str = "sha1") -> Git:
        """The same, made in an empty folder."""
        git = cls.bare(folder)
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        return git

    def using(self, **env: str | Path) -> Git:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def within(self, folder: Path, index: Path) -> Git:
        """With that folder as its working tree."""
        return replace(self, cwd=folder).using(GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)

    def command(self, *arguments: str) -> list[str]:
        options = (part for setting in (*_NO_PROGRAMS, *_STREAMING, *self.settings) for part in ("-c", setting))
        return [*_LIMITS, "git", *options, *arguments]

    @property
    def environment(self) -> dict[str, str]:
        return {**_ENVIRONMENT, **self.env}

    def attempt(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
        command, given = self.command(*arguments), os.fsencode(stdin)
        return subprocess.run(
            command, input=given, capture_output=True, cwd=self.cwd, env=self.environment, pass_fds=self.holding
        )

    def run(self, *arguments: str, stdin: str = "") -> str:
        """What it prints, less the last newline."""
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode:
            raise self._failure(arguments, done.stderr)
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *arguments: str) -> str:
        """The same for a question that may have no answer."""
        return os.fsdecode(self.attempt(*arguments).stdout).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """For a command with -z."""
        return self.run(*arguments).split("\0")[:-1]

    @contextmanager
    def running(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Its input and output, for what is too large to hold."""
        with tempfile.TemporaryFile() as complaint:
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                self.command(*arguments), stdin=pipe, stdout=pipe, stderr=complaint, cwd=self.cwd, env=self.environment
            )
            assert process.stdin and process.stdout
            try:
                yield process.stdin, process.stdout
            except BaseException:
                process.kill()
                raise
            finally:
                with suppress(BrokenPipeError):
                    process.stdin.close()
                process.wait()
                process.stdout.close()
            if process.returncode:
                complaint.seek(max(0, complaint.tell() - _MAX_COMPLAINT))
                raise self._failure(arguments, complaint.read())

    def object_format(self) -> str:
        return self.run("rev-parse", "--show-object-format")

    def empty_tree(self) -> str:
        return self.run("hash-object", "-t", "tree", "--stdin")

    def kinds(self, objects: Iterable[str]) -> dict[str, str]:
        """The type of each of these objects that the repository has."""
        answers = self.run("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=lines(objects))
        return {name: kind for name, kind in map(str.split, answers.splitlines()) if kind != "missing"}

    def take_pack(self, chunks: Iterable[bytes], partial: bool) -> None:
        """Checks every object, as from a stranger. A partial clone's trees may name files that nobody has."""
        check = "--fsck-objects" if partial else "--strict=" + ",".join(f"{fault}=ignore" for fault in _FORGIVEN)
        with self.running("index-pack", "--stdin", check) as (pack, _), suppress(BrokenPipeError):
            pack.writelines(chunks)

    def require_whole(self, tips: Iterable[str], known: Iterable[str], partial: bool) -> None:
        """Fails unless all that the tips lead to is there."""
        missing = ("--missing=allow-any",) if partial else ()
        self.run("rev-list", "--objects", "--quiet", *missing, "--stdin", stdin=beyond(tips, known))

    def _failure(self, arguments: tuple[str, ...], complaint: bytes) -> Failure:
        said = " ".join(complaint[-_MAX_COMPLAINT:].decode(errors="replace").split())
        return Failure(f"git {arguments[0]} failed in {self.cwd}: {said}")


def lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def beyond(tips: Iterable[str], known: Iterable[str]) -> str:
    """A range for --stdin: what the tips lead to, and the known objects do not."""
    return lines(tips) + lines(f"^{name}" for name in known)


def quoted(text: str) -> str:
    """As git reads a value in its settings, or a path in a list of paths."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def is_checkout(folder: Path) -> bool:
    return (folder / ".git/HEAD").exists() or (folder / ".git").is_file()
