"""The user, and the scripts that start its commands, on a root that lacks setpriv."""

import shlex

from airlock.host.guest.provisioning import create_user
from airlock.host.operations import entry


def test_su_gives_the_user_its_groups_and_its_arguments(debian):
    debian.write("/etc/group", "root:x:0:\ndocker:x:101:other\nlate:x:102:agent\n")
    debian.sh("rm /usr/bin/setpriv; : > /etc/subgid")
    debian.write("/etc/terminfo/o/ours", "")
    create_user(debian.shell)
    scripts = ["/bin/sh", "-c", entry._script("enter"), "airlock", "tag", "agent", "", entry._script("launch")]
    command = shlex.join([*scripts, "/etc", "sh", "-c", 'echo "$(id -un) $(id -G) $PWD $TERM $1"', "-", "-x 'y'"])
    assert debian.sh(f"TERM=ours {command}") == "agent 1000 101 102 /etc ours -x 'y'\n"
    assert " xterm-256color " in debian.sh(f"TERM=unknown {command}")
    assert debian.sh("grep docker /etc/group") == "docker:x:101:other,agent\n"
    assert debian.sh("cat /etc/subgid") == "agent:1:999\nagent:1001:64535\n"
