"""The README's commands for one's own host, typed as they are printed, by a user with sudo on a new Debian 13."""

import json
import re

import pytest

from tests.host import PASSWORD, USER
from tests.lab.driver import eventually
from tests.lab.labctl import hosts, steps, stock_images, vm, vm_supplies
from tests.lab.labctl.layout import CHECKOUT, STATE
from tests.lab.refusals import NOT_RESOLVED, is_refused
from tests.lab.terminal import CTRL_C, PROMPT, Terminal

HOME = f"/home/{USER}"
KEY = "lab-model-key"
LONG = 3000  # An emulated `make install` takes over half an hour.
SHELL = {"PATH": f"{HOME}/miniforge3/bin:/usr/local/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY": KEY}

_SECTION = (CHECKOUT / "README.md").read_text().partition("## On your own host")[2].partition("\n## ")[0]
PRINTED = [line for block in re.findall(r"```sh\n(.*?)```", _SECTION, re.DOTALL) for line in block.splitlines()]
TYPED = []

# The stand-in internet has addresses that are reserved for documentation.
BOUNDARY = {"guard_boundary": {"public_cidrs": ["203.0.113.0/24", "2001:db8:113::/64"]}}
MANUAL_MODE = {"permissions": {"allow": ["Bash"], "disableAutoMode": "disable"}}  # in auto mode the provider decides
PREPARE = f"""
mkdir -p .claude src/app
echo '{json.dumps(MANUAL_MODE)}' > .claude/settings.json
git config --global user.name {USER} && git config --global user.email {USER}@lab.test
cd src/app && printf 'test:\\n\\t@echo tested as $$(id -un); exit 3\\n' > Makefile
git init --quiet --initial-branch=main && git add . && git commit --quiet --message=first
"""


def enter(terminal, start):
    """Type the README's line that starts so, comment and all."""
    (line,) = (line for line in PRINTED if line.startswith(start))
    TYPED.append(line)
    terminal.enter(line)


def status(terminal):
    terminal.expect(PROMPT, LONG)
    terminal.enter("")
    return terminal.status()


def unpack(lab, folder, target, names):
    archive = STATE / f"{lab.name}.tar"
    steps.run("tar", "--create", "--file", archive, "--null", "--files-from=-", stdin=names.encode(), cwd=folder)
    script = f"mkdir {target} && tar --extract --directory {target}"
    hosts.selected(lab.name).run("runuser", "-l", USER, "-c", script, stdin=archive.read_bytes())
    archive.unlink()


@pytest.fixture(scope="module", autouse=True)
def new_host(lab):
    if lab.host(f"test -e {HOME}/airlock", check=False).ok:
        lab.command("reset")
    unpack(lab, CHECKOUT, "airlock", steps.run("git", "-c", "safe.directory=*", "ls-files", "-z", cwd=CHECKOUT))
    unpack(lab, vm_supplies.other_python(), "miniforge3", ".")
    lab.host(f"runuser -l {USER} -c 'sh -e'", stdin=PREPARE)
    variables = dict(BOUNDARY)
    if vm.is_emulated():  # The other modules still start from the stock image.
        stock_images.fill("dev")
        variables["base_image"] = "images:debian/13/dev"
    script = "mkdir airlock/inventory/host_vars && cat > airlock/inventory/host_vars/localhost.json"
    lab.host(f"runuser -l {USER} -c '{script}'", stdin=json.dumps(variables))


def test_the_host_is_what_users_have_and_has_no_incus(lab):
    facts = lab.host(
        ". /etc/os-release; echo $VERSION_ID; systemd-detect-virt --container; stat -fc %T /sys/fs/cgroup;"
        " aa-enabled; readlink -f /etc/resolv.conf; command -v incus || echo absent"
    )
    assert facts.stdout.split() == ["13", "none", "cgroup2fs", "Yes", "/run/systemd/resolve/stub-resolv.conf", "absent"]


def test_make_install_works_with_a_password_and_another_python_first_on_the_path(lab):
    with Terminal(lab, USER, **SHELL) as terminal:
        terminal.enter("cd airlock && command -v python3")
        terminal.expect("miniforge3/bin/python3")
        assert status(terminal) == 0
        enter(terminal, "make install")
        terminal.expect("BECOME password", LONG)
        terminal.enter(PASSWORD)
        assert status(terminal) == 0, terminal.text
        assert "airlock run claude" in terminal.text
    assert "miniforge3" in lab.host(f"readlink -f {HOME}/airlock/.venv/bin/python").stdout
    assert lab.host("readlink -f /opt/airlock/venv/bin/python").stdout.startswith("/usr/bin/python3")
    assert all(line.startswith("ok") for line in lab.host("airlock doctor").stdout.splitlines())


def test_claude_code_takes_a_turn_without_the_key_and_outlives_its_terminal(lab):
    with Terminal(lab, USER, **SHELL) as terminal:
        enter(terminal, "cd ~/src/app && airlock run claude")
        terminal.expect("mode on", LONG)
        terminal.type("\x1b[200~RUN[echo $((6 * 7)) | tee answer]\x1b[201~")
        terminal.expect("tee answer]", LONG)
        terminal.enter("")
        terminal.expect("The tool said: 42", LONG)
    assert lab.guest("claude-app", "printenv ANTHROPIC_API_KEY").stdout.strip() not in ("", KEY)
    with Terminal(lab, USER, **SHELL) as terminal:
        enter(terminal, "airlock attach")
        terminal.expect("The tool said: 42", LONG)


def test_a_denial_shows_in_the_watch_and_a_grant_ends_it(lab):
    fetch = "curl -fsS --insecure https://docs.rs/1k"  # the stand-in has no certificate for that name
    with lab.zone("docs.rs. A 203.0.113.10"), Terminal(lab, USER, **SHELL) as terminal:
        enter(terminal, "airlock watch")
        terminal.expect("claude-app", LONG)
        with lab.watch() as seen:
            assert is_refused(lab.guest("claude-app", fetch, check=False), NOT_RESOLVED)
        assert "docs.rs" not in seen.questions
        terminal.expect("docs.rs", LONG)
        terminal.type(CTRL_C)
        terminal.expect(PROMPT, LONG)
        enter(terminal, "sudo airlock allow")
        terminal.expect(f"password for {USER}", LONG)
        terminal.enter(PASSWORD)
        assert status(terminal) == 0, terminal.text
        assert len(eventually(lambda: lab.guest("claude-app", fetch, check=False).stdout)) == 1024


def test_the_work_is_shown_and_fetched_and_the_folder_stays_as_it_was(lab):
    with Terminal(lab, USER, **SHELL, PAGER="cat") as terminal:
        terminal.enter("cd src/app")
        terminal.expect(PROMPT)
        enter(terminal, "airlock diff")
        terminal.expect("+42", LONG)
        assert status(terminal) == 0
        terminal.enter("airlock fetch claude-app && ls && git show airlock/claude-app:answer")
        terminal.expect("Makefile 42", LONG)
        assert status(terminal) == 0
        assert not lab.host(f"test -e {HOME}/src/app/answer", check=False).ok
        terminal.enter("airlock rm claude-app")
        assert status(terminal) == 0, terminal.text


def test_a_temporary_run_gives_the_commands_status_and_leaves_no_sandbox(lab):
    with Terminal(lab, USER, **SHELL) as terminal:
        terminal.enter("cd src/app")
        terminal.expect(PROMPT)
        enter(terminal, "airlock run shell --rm")
        terminal.expect("tested as agent", LONG)
        assert status(terminal) == 2  # make's, for a recipe that fails
    assert lab.host("airlock list --json").json() == []


def test_every_printed_line_was_typed():
    assert sorted(TYPED) == sorted(PRINTED)
