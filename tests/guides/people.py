"""What the guides take for granted: accounts, a clone of this repository and a project."""

import json
import shlex
from contextlib import ExitStack, contextmanager

import yaml

from tests.lab.labctl import hosts, steps
from tests.lab.labctl.layout import CHECKOUT, LAB
from tests.lab.reader import PASSWORD, PS1, Shell
from tests.lab.terminal import Terminal

KEY = "lab-model-key"
STAND_INS = {"sk-ant-your-key": KEY}

_LAB = yaml.safe_load((LAB / "inventory/group_vars/sandbox_hosts.yml").read_text())
# How a lab host differs from a real one. These go in host_vars, and so win over what a guide prints.
LAB_VARIABLES = {name: value for name, value in _LAB.items() if name.startswith(("incus_", "guard_"))}
LAB_VARIABLES["base_image"] = "images:debian/13/dev"  # has most packages of the profile dev, which saves minutes

_ACCOUNT = """
useradd --create-home --shell /bin/bash --groups {group} {user} && echo {user}:{password} | chpasswd
runuser -l {user} -c 'git config --global user.name {user} && git config --global user.email {user}@lab.test'
"""
# The lab's model does what RUN says, wherever in a request that is. It cannot play the provider's part in auto mode.
_PROJECT = r"""
git clone --quiet https://github.com/octo/app.git {folder} && cd {folder} && mkdir .claude
echo 'RUN[sed -i s/-/+/ app.py]' > CLAUDE.md
echo '{{"permissions": {{"allow": ["Bash"], "disableAutoMode": "disable"}}}}' > .claude/settings.json
printf 'def add(a, b):\n    return a - b\n' > app.py
printf 'import unittest, app\nclass T(unittest.TestCase):\n def test(_): assert app.add(1, 2) == 3\n' > test_app.py
printf 'test:\n\tpython3 -m unittest\n' > Makefile
printf '.env\n__pycache__\n' > .gitignore && echo SECRET=1 > .env
git add . && git commit --quiet --message='Add a test'
"""


def as_user(lab, user, script, **options):
    return lab.host(f"runuser -l {user} -c {shlex.quote(f'bash -ec {shlex.quote(script)}')}", **options)


@contextmanager
def accounts(lab, **groups):
    """Users, each with one group. At the end they go, and so do all sandboxes."""
    for user, group in groups.items():
        lab.host(f"groupadd --force {group}" + _ACCOUNT.format(user=user, group=group, password=PASSWORD))
    try:
        yield
    finally:
        for sandbox in json.loads(lab.host("airlock list --json || echo []").stdout):
            lab.host(f"incus --project airlock delete --force {sandbox['name']}; airlock rm {sandbox['name']}")
        for user in groups:
            lab.host(f"loginctl terminate-user {user}; userdel --remove --force {user}")


@contextmanager
def shells(lab, *users):
    with ExitStack() as stack:
        yield [Shell(stack.enter_context(Terminal(lab, user, PS1=PS1))) for user in users]


def give_clone(lab, user, host_variables):
    """~/airlock: the checkout as it is now, with these variables for each host."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", ":!tests")
    names = steps.run("git", "-c", "safe.directory=*", *listing, cwd=CHECKOUT)
    pack = f"tar --create --null --files-from=- | {shlex.join(hosts.selected(lab.name).command('runuser', '-l', user))}"
    unpack = "mkdir airlock && tar --extract --directory airlock"
    steps.run("sh", "-c", f"{pack} -c '{unpack}'", stdin=names.encode(), cwd=CHECKOUT)
    for host, variables in host_variables.items():
        path = f"airlock/inventory/host_vars/{host}.json"
        as_user(lab, user, f"mkdir -p airlock/inventory/host_vars; cat > {path}", stdin=json.dumps(variables))


def give_project(lab, user, folder):
    """With a test that fails, and that the agent will mend."""
    as_user(lab, user, _PROJECT.format(folder=folder))


def reaches(lab, sandbox, url="https://docs.python.org"):
    return lab.guest(sandbox, f"curl -fsS {url}", check=False).ok
