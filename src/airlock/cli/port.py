"""airlock port."""

import os
import re
import signal
import sys
from pathlib import Path

import click

from airlock.cli._access import actor, caller, sandbox_argument
from airlock.host.layout import SandboxPaths
from airlock.host.operations.port import ADDRESS, publish
from airlock.library.backend import Failure

_CHECK_SECONDS = 0.2


def parse_ports(text: str) -> tuple[int, int]:
    """The host's, and the guest's."""
    if match := re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text):
        host, guest = int(match[1] or match[2]), int(match[2])
        if host <= 65535 and 1 <= guest <= 65535:
            return host, guest
    raise ValueError("give a TCP port of the guest, such as 3000; or the host's port before it, such as 8080:3000")


@click.command()
@sandbox_argument()
@click.argument("ports", metavar="[HOSTPORT:]PORT", type=parse_ports)
def port(paths: SandboxPaths, ports: tuple[int, int]) -> None:
    """Publish a guest's TCP port on 127.0.0.1, until Ctrl-C. A HOSTPORT of 0 is any free one."""
    uid, parent = caller(), os.getppid()
    # An owner's signals go to sudo, which cannot pass SIGKILL on. So this ends when sudo does.
    if uid is not None and not Path(f"/proc/{parent}/comm").read_text().startswith("sudo"):
        raise Failure("the sudo that started this is not there to stop it; keep sudo's use_pty or pam_session on")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, lambda *_: sys.exit(0))
    with publish(paths, *ports, uid or 0, actor()) as published:
        click.echo(f"{ADDRESS}:{published.host_port} leads to port {ports[1]} of {paths.name}. Ctrl-C closes it.")
        while uid is None or os.getppid() == parent:
            if cause := published.why_ended(_CHECK_SECONDS):
                raise Failure(f"the port is closed, since {cause}")
            click.echo(published.remarks(), nl=False, err=True)
