"""Packs the home files as their owner, and hands the archive to receive.sh in the guest.

Root only passes the archive on. Of the guest's answer it believes nothing but which of those files were kept.
"""

import base64
import hashlib
import io
import json
import tarfile
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import PurePosixPath

from airlock.host import unprivileged
from airlock.host.backends.interface import GUEST_ID, Backend
from airlock.host.guest.shell import HOME, GuestError, quoted
from airlock.host.home import keys, settings
from airlock.host.home.reading import HomeFile, HomeReader
from airlock.host.mounts.sources import guest_written
from airlock.host.owner import Owner
from airlock.library.backend import capture
from airlock.library.profile import Sandbox

READ_SECONDS = 30
_RECEIVE_SECONDS = 300


@dataclass(frozen=True)
class Packed:
    left_out: dict[str, str] = field(default_factory=dict)  # by path in the home: why
    paths: list[str] = field(default_factory=list)
    archive: str = ""  # a tar file in base64


@dataclass(frozen=True)
class Received:
    copied: list[str]
    kept: list[str]  # the guest has its own version of these


def pack(sandbox: Sandbox, owner: Owner, secrets: Collection[str], seeded: Mapping[str, str]) -> Packed:
    """`seeded` has the files that Airlock writes in the guest's home, by path."""
    untrusted = guest_written()
    with tempfile.TemporaryFile("w+") as result:

        def job() -> str:
            left_out: dict[str, str] = {}
            reader = HomeReader(sandbox, owner, untrusted, lambda path, why: left_out.update({str(path): why}))
            found = {each.path: each for entry in _entries(sandbox) for each in reader.read(entry)}
            ready = [fit for each in found.values() if (fit := _checked(each, secrets, seeded, left_out))]
            archive = _archive(ready, seeded) if ready else ""
            json.dump(vars(Packed(left_out, [str(each.path) for each in ready], archive)), result)
            result.flush()
            return ""

        unprivileged.run_as(owner, job, READ_SECONDS)
        result.seek(0)
        return Packed(**json.load(result))


def send(backend: Backend, sandbox: Sandbox, packed: Packed) -> Received:
    script = (files(__package__) / "receive.sh").read_text()
    argv = ["/bin/sh", "-c", script, "airlock", *map(str, _entries(sandbox))]
    command = backend.command(sandbox.name, argv, {"HOME": HOME}, GUEST_ID, "/", piped=True)
    result = capture(command, packed.archive, _RECEIVE_SECONDS)
    if result.status:
        raise GuestError(f"it needs tar, base64, sha256sum and room in its home, and said: {quoted(result.stderr)}")
    kept, copied = (
        {line.removeprefix(f"{word} ./") for line in result.stdout.splitlines()} for word in ("kept", "copied")
    )
    return Received([path for path in packed.paths if path in copied], [path for path in packed.paths if path in kept])


def _entries(sandbox: Sandbox) -> list[PurePosixPath]:
    return [PurePosixPath(entry).relative_to("~") for entry in sandbox.home_files]


def _checked(
    file: HomeFile, secrets: Collection[str], seeded: Mapping[str, str], left_out: dict[str, str]
) -> HomeFile | None:
    path = str(file.path)
    if line := keys.line_with_key(file.path, file.content, secrets):
        left_out[path] = f"line {line} seems to hold a key, which the guest must not have; move the key out of it"
        return None
    try:
        return replace(file, content=settings.fitted(path, file.content, seeded.get(path, "")))
    except (ValueError, RecursionError) as error:
        left_out[path] = f"its settings cannot be read ({error}); correct it"
        return None


def _archive(ready: list[HomeFile], seeded: Mapping[str, str]) -> str:
    members = [replace(each, path="files" / each.path) for each in ready]
    lists = {
        "new": {str(each.path): each.content for each in ready},
        "seeded": {path: text.encode() for path, text in seeded.items()},
    }
    for name, contents in lists.items():
        lines = (f"{hashlib.sha256(content).hexdigest()}  ./{path}\n" for path, content in contents.items())
        members.append(HomeFile(PurePosixPath(name), "".join(lines).encode(), False))
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as archive:
        for each in members:
            header = tarfile.TarInfo(str(each.path))
            header.size, header.mtime = len(each.content), int(time.time())
            header.mode = 0o755 if each.executable else 0o644
            archive.addfile(header, io.BytesIO(each.content))
    return base64.encodebytes(buffer.getvalue()).decode()
