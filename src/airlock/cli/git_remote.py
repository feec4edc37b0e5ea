"""git-remote-airlock, which git runs for an address such as airlock::NAME or airlock::NAME/PATH.

A fetch is served from the mirror, so it brings only what has been checked. A push goes to git in the guest.
"""

import codecs
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import IO

import click

from airlock.cli._mirrors import current
from airlock.host import layout
from airlock.host.workspace.fetch import view
from airlock.library.backend import Failure
from airlock.library.profile import WORKSPACE

_MOST_FROM_A_PUSH = 64 << 20  # the guest's list of refs, and its answer
_PROTOCOL = "\0\1\2\3\t\n\r"


@click.command("git-remote", hidden=True)
@click.argument("remote")
@click.argument("address")
def git_remote(remote: str, address: str) -> None:
    name, _, path = address.partition("/")
    with open(0, "rb", buffering=0, closefd=False) as asked:  # unbuffered, since what follows `connect` is not ours
        while command := asked.readline().split():
            match command:
                case [b"capabilities"]:
                    os.write(1, b"connect\n\n")
                case [b"connect", b"git-upload-pack"]:
                    sys.exit(_serve_fetch(name, f"{path.strip('/')}/".removeprefix("/")))
                case [b"connect", b"git-receive-pack"]:
                    sys.exit(_relay_push(name, path))
                case _:
                    raise Failure("airlock:: addresses are for git fetch, pull, clone and push")


def _serve_fetch(name: str, path: str) -> int:
    with view(current(name, with_history=True), path) as git:
        os.write(1, b"\n")
        return subprocess.run(git.command("upload-pack", "."), cwd=git.cwd, env=git.environment).returncode


def _relay_push(name: str, path: str) -> int:
    repository = str(PurePosixPath(WORKSPACE, path))
    command = [layout.COMMAND, "exec", "--cwd=/", "--", name, "git", "receive-pack", repository]
    os.write(1, b"\n")
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as guest,
        ThreadPoolExecutor() as pool,
    ):
        assert guest.stdout and guest.stderr
        pool.submit(_relay, guest.stderr, sys.stderr.buffer)
        _relay(guest.stdout, sys.stdout.buffer)
    return guest.returncode


def _relay(source: IO[bytes], target: IO[bytes]) -> None:
    """Git prints the guest's messages as they come. Each byte of a control character becomes ?, so lengths stay."""
    decoder, left = codecs.getincrementaldecoder("utf-8")("surrogateescape"), _MOST_FROM_A_PUSH
    with source:
        while (chunk := os.read(source.fileno(), 65536)) and (left := left - len(chunk)) > 0:
            target.write(b"".join(map(_harmless, decoder.decode(chunk))))
            target.flush()


def _harmless(character: str) -> bytes:
    encoded = character.encode(errors="surrogateescape")
    return encoded if character.isprintable() or character in _PROTOCOL else b"?" * len(encoded)
