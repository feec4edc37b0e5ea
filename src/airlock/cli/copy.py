"""airlock cp. The host's side runs with the caller's own rights, and the guest's side through `airlock exec`."""

from __future__ import annotations

import os
import re
import shutil
import stat
import subprocess
import tarfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

import click

from airlock.host import paths
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure

_IN_GUEST = re.compile(r"([A-Za-z][A-Za-z0-9-]*):(.*)", re.DOTALL)
_PACK = 'cd "$(dirname -- "$1")" && exec tar -cf - "./$(basename -- "$1")"'
_UNPACK = """set -e; work=$(mktemp -d); trap 'rm -rf "$work"' EXIT; tar -xf - -C "$work"; cp -RPf -- "$work/$2" "$1" """


@click.command()
@click.argument("source")
@click.argument("target")
def cp(source: str, target: str) -> None:
    """Copy a file or folder into or out of a sandbox. Write the sandbox's side as NAME:PATH."""
    leaving, entering = _IN_GUEST.fullmatch(source), _IN_GUEST.fullmatch(target)
    if leaving and not entering:
        _copy_out(leaving[1], leaving[2] or ".", Path(target))
    elif entering and not leaving:
        _copy_in(Path(source), entering[1], entering[2] or ".")
    else:
        raise click.UsageError("write exactly one side as NAME:PATH; ./ in front keeps a name with a colon local")


def _exec(name: str, script: str, *arguments: str) -> list[str]:
    return [paths.COMMAND, "exec", name, "--", "/bin/sh", "-c", script, "airlock", *arguments]


def _copy_in(source: Path, name: str, target: str) -> None:
    label = Path(os.path.abspath(source)).name  # noqa: PTH100 - resolve() would follow links
    with ExitStack() as stack:
        folder = _descend(stack, source.parent.parts)
        if stat.S_ISLNK(os.lstat(source.name or ".", dir_fd=folder).st_mode):
            raise _link_refused(source.name)
        guest = stack.enter_context(
            subprocess.Popen(_exec(name, _UNPACK, target, label), stdin=subprocess.PIPE, bufsize=0)
        )
        with suppress(BrokenPipeError), tarfile.open(fileobj=guest.stdin, mode="w|") as archive:
            _pack(archive, folder, source.name or ".", label)
    if guest.returncode:
        raise Failure(f"could not copy to {name}:{target}")


def _pack(archive: tarfile.TarFile, folder: int, leaf: str, label: str) -> None:
    """By descriptor, since a guest that can write here may swap a file for a link at any moment."""
    with ExitStack() as stack:
        handle = os.open(leaf, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        stack.callback(os.close, handle)
        status, member = os.fstat(handle), tarfile.TarInfo(label)
        member.mode, member.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
        if stat.S_ISLNK(status.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink("", dir_fd=handle)
            archive.addfile(member)
        elif stat.S_ISREG(status.st_mode):
            member.size = status.st_size
            archive.addfile(member, stack.enter_context(Path(f"/proc/self/fd/{handle}").open("rb")))
        elif stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
            archive.addfile(member)
            for child in Path(f"/proc/self/fd/{handle}").iterdir():
                _pack(archive, handle, child.name, f"{label}/{child.name}")


def _descend(stack: ExitStack, parts: Iterable[str]) -> int:
    """A folder, reached from the current one with no link followed."""
    folder = None
    for part in (".", *parts):
        folder = os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        stack.callback(os.close, folder)
        if stat.S_ISLNK(os.fstat(folder).st_mode):
            raise _link_refused(part)
    assert folder is not None
    return folder


def _link_refused(name: str) -> Failure:
    return Failure(f"{name} is a link, which a guest may have made; if you trust it, give the path that it leads to")


def _copy_out(name: str, source: str, target: Path) -> None:
    label = PurePosixPath(source).name
    into = target / label if target.is_dir() and label != ".." else target
    with subprocess.Popen(_exec(name, _PACK, source), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
        try:
            with tarfile.open(fileobj=guest.stdout, mode="r|") as archive:
                unpack(archive, into, skip=int(bool(label)))
        except tarfile.TarError:
            raise Failure(f"could not copy {name}:{source}") from None
    if guest.returncode:
        raise Failure(f"could not copy all of {name}:{source}")


def unpack(archive: tarfile.TarFile, into: Path, skip: int) -> None:
    """The guest wrote the archive and may write in the target too, so no link is followed and no mode is trusted."""

    def place(name: str, stack: ExitStack) -> tuple[int, str]:
        parts = PurePosixPath(name).parts
        if name.startswith("/") or ".." in parts:
            raise Failure(f"the guest sent the path {name!r}, which leads out of the target")
        path = into.joinpath(*parts[skip:])
        return _descend(stack, path.parent.parts), path.name or "."

    for member in archive:
        with ExitStack() as stack:
            folder, leaf = place(member.name, stack)
            if member.isdir():
                with suppress(FileExistsError):
                    os.mkdir(leaf, dir_fd=folder)
                continue
            with suppress(FileNotFoundError):
                os.unlink(leaf, dir_fd=folder)
            if member.issym():
                os.symlink(member.linkname, leaf, dir_fd=folder)
            elif member.islnk():
                twin_folder, twin = place(member.linkname, stack)
                os.link(twin, leaf, src_dir_fd=twin_folder, dst_dir_fd=folder, follow_symlinks=False)
            elif content := archive.extractfile(member):  # devices and pipes are left out
                made = os.open(leaf, os.O_CREAT | os.O_EXCL | os.O_WRONLY, member.mode & 0o755, dir_fd=folder)
                with os.fdopen(made, "wb") as file:
                    shutil.copyfileobj(content, file)


COMMANDS = [cp]
