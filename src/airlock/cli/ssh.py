"""airlock ssh-config. SSH rides on `airlock exec`, so the guest needs no port and no running server."""

from pathlib import Path

import click

from airlock.host import layout
from airlock.host.backends.interface import GUEST_USER
from airlock.library.backend import call
from airlock.library.profile import parse_name


@click.command("ssh-config")
@click.argument("name", type=parse_name)
def ssh_config(name: str) -> None:
    """Print an entry for ~/.ssh/config, for editors, rsync and ssh. The guest needs the package openssh-server."""
    call(layout.COMMAND, "status", name)
    key = Path("~/.ssh/airlock_ed25519").expanduser()
    if not key.exists():
        key.parent.mkdir(mode=0o700, exist_ok=True)
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "airlock", "-f", str(key))
    public = " ".join(call("ssh-keygen", "-y", "-f", str(key)).split()[:2])
    # The host key proves nothing here: the channel is local, and the guest owns the key.
    click.echo(f"""\
Host {name}.airlock
  User {GUEST_USER}
  ProxyCommand {layout.COMMAND} ssh-serve {name} '{public}'
  IdentityFile "{key}"
  IdentitiesOnly yes
  IdentityAgent none
  ForwardAgent no
  ForwardX11 no
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR""")
