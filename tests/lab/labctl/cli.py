"""The `lab` command."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import apt_mirror, daemon, hosts, lima, machine, npm_mirror, pip_mirror, world
from .container import Container
from .hosts import Host
from .layout import CHECKOUT, LAB, ipv4
from .steps import LabError, say
from .up import add, up
from .vm import VirtualMachine

USAGE = """\
usage: lab VERB …    (LAB_HOST selects the host: host1 by default; vm1 is a virtual machine)

  up [--all]               bring up the world and the host; --all adds the heavy services and packages
  fill apt|pip|npm FILE    serve the packages in a list file too
  add SERVICE              deploy a service of the world that even --all leaves out
  lima                     offer the host Lima, QEMU and a guest image for them
  tools                    install what tests/wire needs on this machine
  down                     remove the whole lab, every host included; the cache stays
  reset                    replace the host with a pristine one
  copy HOST                replace the host with a copy of HOST, which is shut down
  reboot [--hard]          reboot the host and wait for it; --hard gives it no time to shut down
  cut                      cut a virtual machine's power; `up` boots it again
  rm                       remove the host
  play [OPTION…]           run site.yml against the host
  playbook FILE [OPTION…]  run another playbook against it
  host CMD…                run a command on the host, as root
  world CMD…               run a command in the world, as root
  run CMD…                 run a command of this machine on the lab's network
"""

_MIRRORS: dict[str, Callable[[Path], None]] = {"apt": apt_mirror.fill, "pip": pip_mirror.fill, "npm": npm_mirror.fill}


def main(arguments: list[str]) -> int:
    """Run the command line and return its exit status."""
    if arguments in ([], ["-h"], ["--help"]):
        sys.stdout.write(USAGE)
        return 0
    try:
        if os.geteuid():
            _become(["sudo", "--preserve-env", "--set-home", sys.executable, str(LAB / "lab"), *arguments])
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.umask(0o022)
        _dispatch(arguments, hosts.selected())
    except (LabError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _dispatch(arguments: list[str], host: Host) -> None:
    match arguments:
        case ["up"] | ["up", "--all"]:
            up(host, everything="--all" in arguments)
            say(f"{host.name} is up at {ipv4(host.number)}")
        case ["tools"]:
            machine.prepare("tests.list")
        case ["down"]:
            daemon.stop()
        case ["rm"]:
            hosts.delete(host)
        case ["reset"]:
            hosts.delete(host)
            up(host)
        case _:
            _use(arguments, host)


def _use(arguments: list[str], host: Host) -> None:
    """Run one of the verbs that need the lab to be up."""
    if not daemon.is_up():
        raise LabError(f"the lab is not up: run `{sys.argv[0]} up`")
    match arguments:
        case ["reboot"] | ["reboot", "--hard"]:
            hosts.reboot(host, hard="--hard" in arguments)
        case ["cut"] if isinstance(host, VirtualMachine):
            host.cut()
        case ["copy", source]:
            hosts.replace_with_copy(host, hosts.selected(source))
        case ["add", service]:
            add(service)
        case ["lima"] if isinstance(host, Container):
            lima.offer(host)
        case ["fill", kind, file] if kind in _MIRRORS:
            _MIRRORS[kind](Path(file).resolve())
        case ["play", *options]:
            _play(host, str(CHECKOUT / "site.yml"), options)
        case ["playbook", playbook, *options]:
            _play(host, playbook, options)
        case ["host" | "world" as where, *command] if command:
            _become((host if where == "host" else world.CONTAINER).command(*command))
        case ["run", *command] if command:
            _become(daemon.inside(*command))
        case _:
            raise LabError(USAGE.rstrip())


def _play(host: Host, playbook: str, options: list[str]) -> NoReturn:
    ansible = CHECKOUT / ".venv/bin/ansible-playbook"
    if not ansible.exists():
        raise LabError(f"{ansible} is missing: run `make setup`")
    os.environ.setdefault("ANSIBLE_CONFIG", str(CHECKOUT / "ansible.cfg"))
    inventory = LAB / ("vm/inventory" if isinstance(host, VirtualMachine) else "inventory")
    _become(daemon.inside(ansible, "--inventory", inventory, playbook, *options))


def _become(command: list[str]) -> NoReturn:
    os.execvp(command[0], command)
