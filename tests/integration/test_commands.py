"""The `airlock` command and the modules around it, as root and as owners."""

import shlex
from contextlib import contextmanager

import pytest
import yaml

from tests.lab.driver import eventually

VALUE = 'two words, a "quote" and a \\'
HERS = {"name": "cmd-hers", "owner": "cmd-ann", "env": {"NOTE": VALUE}, "overrides": {"packages": ["openssh-server"]}}
HERS |= {"home_files": ["~/.claude/skills", "~/.claude/settings.json", "~/.bashrc"]}
HIS = {"name": "cmd-his", "owner": "cmd-bob"}

# Runs a command on a terminal, types at it until the awaited text shows, and prints the screen.
TERMINAL = """
import os, pty, select, sys, time
keys, awaited, *command = sys.argv[1:]
pid, terminal = pty.fork()
if not pid:
    os.execvp(command[0], command)
screen, deadline = b"", time.monotonic() + 90
while awaited.encode() not in screen and time.monotonic() < deadline:
    if select.select([terminal], [], [], 2)[0]:
        screen += os.read(terminal, 4096)
    else:
        os.write(terminal, keys.encode() + b"\\r")
os.kill(pid, 15)
print(screen.decode(errors="replace"))
"""


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    lab.host("for user in cmd-ann cmd-bob; do id $user || useradd -m -s /bin/bash $user; done")
    with lab.sandboxes(HERS, HIS):
        yield
    lab.host("userdel -rf cmd-ann; userdel -rf cmd-bob")


def as_ann(lab, script, check=True):
    return lab.host(f"runuser -l cmd-ann -c {shlex.quote(script)}", check=check)


def run_tasks(lab, folder, *tasks):
    playbook = folder / "tasks.yml"
    playbook.write_text(yaml.safe_dump([{"hosts": "sandbox_hosts", "gather_facts": False, "tasks": list(tasks)}]))
    return lab.play(playbook=playbook)


def test_exec_passes_on_input_arguments_and_status(lab):
    done = lab.host(
        "airlock exec cmd-his -- sh -c 'id -un; cat; echo \"$1\"; exit 42' - '--root $x'", stdin="in\n", check=False
    )
    assert (done.status, done.stdout) == (42, "agent\nin\n--root $x\n")
    assert lab.guest("cmd-his", "id -un", root=True).stdout == "root\n"
    assert lab.host("airlock exec nobody-has-this -- true", check=False).status == 125


def test_shell_and_console_work_on_an_owners_terminal(lab):
    ann = ("runuser", "-u", "cmd-ann", "--", "/usr/local/bin/airlock")
    keys = "echo $USER-$((6 * 7))-$(tty | cut -c1-8)"
    screen = lab.command("host", "python3", "-c", TERMINAL, keys, "agent-42-", *ann, "shell", "cmd-hers").stdout
    assert "agent-42-/dev/pts" in screen
    assert "login:" in lab.command("host", "python3", "-c", TERMINAL, "", "login:", *ann, "console", "cmd-hers").stdout


def test_an_owner_uses_her_own_sandbox_without_root_or_incus(lab):
    refused = as_ann(lab, "incus list || cat /var/lib/airlock/sandboxes/cmd-hers/secrets.json", check=False)
    assert not refused.ok
    assert "permissions to talk to the incus daemon" in refused.stderr
    assert "secrets.json: Permission denied" in refused.stderr
    assert [each["name"] for each in as_ann(lab, "airlock list --json").json()] == ["cmd-hers"]
    assert as_ann(lab, "airlock stop cmd-hers && airlock status cmd-hers --json").json()["state"] == "stopped"
    assert as_ann(lab, "airlock start cmd-hers && airlock exec cmd-hers -- hostname").stdout == "cmd-hers\n"
    assert "stopped" in as_ann(lab, "airlock logs cmd-hers").stdout


def test_an_owner_can_touch_no_other_sandbox_and_widen_none(lab):
    on_his = ("status", "stop", "logs", "shell", "snapshot create", "quarantine", "ssh-config")
    attempts = [f"airlock {verb} cmd-his" for verb in on_his]
    attempts += [
        "airlock exec cmd-his -- true",
        "airlock cp cmd-his:/etc/passwd .",
        "airlock status ../sandboxes/cmd-his",
    ]
    attempts += [
        "airlock rm cmd-hers",
        "airlock open cmd-hers --for 1m",
        "airlock release cmd-hers",
        "airlock host halt",
    ]
    attempts += ["sudo -n /usr/local/bin/airlock list", "sudo -n SUDO_UID=0 /opt/airlock/as-owner list"]
    script = "\n".join(f"{attempt} </dev/null >&2 && echo {shlex.quote(attempt)}" for attempt in attempts)
    tried = as_ann(lab, f"{script}\ntrue")
    assert tried.stdout == ""
    assert tried.stderr.count("you have no sandbox") == 10
    assert tried.stderr.count("only root can") == 4
    assert {each["state"] for each in lab.host("airlock list --json").json() if "cmd-" in each["name"]} == {"open"}


def test_cp_carries_a_tree_both_ways_with_the_callers_own_rights(lab):
    as_ann(
        lab, "mkdir -p 'my tree/sub' && cd 'my tree' && seq 9999 > sub/a && ln -s sub/a link && install /bin/true run"
    )
    as_ann(lab, "airlock cp 'my tree' cmd-hers: && airlock cp 'cmd-hers:my tree' back && diff -r 'my tree' back")
    assert as_ann(lab, "back/run && readlink back/link && stat -c %U back/sub/a").stdout == "sub/a\ncmd-ann\n"
    assert as_ann(lab, "airlock cp cmd-hers:/etc/passwd . && grep -c ^agent: passwd").stdout == "1\n"
    as_ann(lab, "ln -s back planted")
    for arguments, error in {
        "planted cmd-hers:": "planted is a link",
        "planted/run cmd-hers:": "planted is a link",
        "cmd-hers:/etc/passwd planted": "planted is a link",
        "/etc/shadow cmd-hers:": "you may not read it",
        "cmd-hers:/etc/passwd /etc/planted": "you cannot write",
        "cmd-hers:missing .": "No such file or directory",
    }.items():
        refused = as_ann(lab, f"airlock cp {arguments}", check=False)
        assert not refused.ok and error in refused.stderr, refused


def test_cp_merges_a_folders_contents_and_a_fifo_replaces_nothing(lab):
    as_ann(lab, "mkdir -p in/util out && chmod 700 in/util && echo deep > in/util/a && echo mine | tee out/a out/pipe")
    as_ann(lab, "airlock cp in/. cmd-hers:/tmp/merged && airlock exec cmd-hers -- mkfifo /tmp/merged/pipe")
    done = as_ann(lab, "airlock cp cmd-hers:/tmp/merged/. out", check=False)
    assert done.status == 1 and "out/pipe: in the guest it is a FIFO" in done.stderr
    assert as_ann(lab, "cd out && cat a pipe util/a && stat -c %a util").stdout == "mine\nmine\ndeep\n700\n"


def test_real_ssh_gets_in_with_the_sandboxs_environment_and_no_agent(lab):
    as_ann(lab, "airlock ssh-config cmd-hers > config && mv config ~/.ssh/config")
    session = """ssh-agent ssh cmd-hers.airlock 'id -un; echo "$NOTE"; echo "agent: $SSH_AUTH_SOCK"'"""
    assert as_ann(lab, session).stdout.splitlines() == ["agent", VALUE, "agent: "]
    assert as_ann(lab, "scp -q cmd-hers.airlock:/etc/passwd by-scp && grep -c ^agent: by-scp").stdout == "1\n"
    bare = lab.host(
        "airlock ssh-config cmd-his > /tmp/ssh-config; ssh -F /tmp/ssh-config cmd-his.airlock true", check=False
    )
    assert "openssh-server" in bare.stderr


def test_her_home_files_arrive_at_a_start_as_the_guests_users_own_and_no_key_does(lab):
    as_ann(
        lab, "mkdir -p dots .claude && ln -s ../dots .claude/skills && echo brief > dots/a && echo '#hers' >> .bashrc"
    )
    as_ann(lab, """echo '{"env": {"ANTHROPIC_API_KEY": "real"}}' > .claude/settings.json && ln -s /etc/shadow dots/b""")
    said = as_ann(lab, "airlock stop cmd-hers && airlock start cmd-hers").stderr
    assert "~/.claude/settings.json is left out: line 1" in said and "skills/b is left out: Permission denied" in said
    found = lab.guest("cmd-hers", "cd && find .claude -type f -user agent && cat .claude/skills/a && tail -n1 .bashrc")
    assert found.stdout.split() == [".claude/skills/a", "brief", "#hers"]


def test_her_shell_completes_her_own_sandboxes_and_a_strangers_stays_silent(lab):
    script = ". /usr/local/share/bash-completion/completions/airlock; COMP_WORDS=(airlock stop cmd-) COMP_CWORD=2"
    script += '; _airlock_completion airlock; echo "${COMPREPLY[@]}"'
    assert as_ann(lab, script).output == "cmd-hers\n"
    assert lab.host(f"runuser -u nobody -- bash -c {shlex.quote(script)}").output == "\n"


@contextmanager
def her_port(lab):
    """`airlock port` in the background, to an SSH server on the guest's loopback. It must close after the block."""
    lab.guest("cmd-hers", "mkdir -p /run/sshd && /usr/sbin/sshd -o ListenAddress=127.0.0.1:3000", root=True)
    as_ann(lab, "airlock port cmd-hers 18022:3000 </dev/null >port.log 2>&1 & echo $! >port.pid")
    eventually(lambda: greeting(lab).startswith("SSH-2.0"))
    yield
    eventually(lambda: "Connection refused" in greeting(lab))


def greeting(lab):
    return lab.host("timeout 10 bash -c 'head -n1 </dev/tcp/127.0.0.1/18022'", check=False).output


def test_port_lasts_until_it_is_killed_or_the_sandbox_is_quarantined_or_stopped(lab):
    before = lab.host("airlock audit cmd-hers --json").json()["seq"]
    assert "Permission denied" in as_ann(lab, "airlock port cmd-hers 80:3000", check=False).stderr
    with her_port(lab):
        as_ann(lab, "kill -KILL $(cat port.pid)")
    with her_port(lab):
        report = as_ann(lab, "airlock quarantine cmd-hers --json").json()["incident_report"]
    lab.host("airlock release cmd-hers")
    eventually(lambda: "since cmd-hers was quarantined" in as_ann(lab, "cat port.log").stdout)
    assert "was quarantined at" in as_ann(lab, f"cat {report}").stdout
    assert "Permission denied" in lab.host(f"runuser -u cmd-bob cat {report}", check=False).stderr
    with her_port(lab):
        as_ann(lab, "airlock stop cmd-hers")
    journal = as_ann(lab, f"airlock start cmd-hers && airlock logs cmd-hers --after={before}").stdout
    assert [journal.count(f"{reason} (by cmd-ann)") for reason in ("port_opened", "port_closed")] == [3, 3]


def test_doctor_passes_a_sound_host_and_names_what_is_wrong_with_another(lab):
    eventually(lambda: lab.host("airlock doctor", check=False).ok)
    ill = lab.host("systemctl stop airlock-watchdog; airlock doctor --json", check=False)
    lab.host("systemctl start airlock-watchdog")
    failed = {each["subject"]: each["detail"] for each in ill.json() if each["verdict"] == "fail"}
    assert ill.status == 1
    assert "site.yml" in failed["airlock-watchdog.service"]
    assert "watchdog does not answer" in failed["sandbox cmd-his"]


def test_the_modules_exec_inspect_and_snapshot(lab, tmp_path):
    def execute(script, **more):
        return {"airlock.sandbox.sandbox_exec": {"name": "cmd-his", "argv": ["sh", "-c", script]}, **more}

    def snapshot(state, expected, **more):
        options = {"name": "cmd-his", "snapshot": "clean", "state": state}
        return {
            "airlock.sandbox.sandbox_snapshot": options,
            "register": "r",
            "failed_when": f"r.msg is defined or r.changed != {expected}",
            **more,
        }

    run_tasks(
        lab,
        tmp_path,
        snapshot("present", True, check_mode=True),
        snapshot("present", True),
        snapshot("present", False),
        execute(
            r"touch ~/later; printf '\173\173 6 * 7 \175\175'; exit 3",
            register="hostile",
            failed_when="hostile.rc != 3",
        ),
        {"ansible.builtin.assert": {"that": "'6 * 7' in seen"}, "vars": {"seen": "{{ hostile.stdout }}"}},
        snapshot("restored", True),
        execute("! test -e ~/later"),
        snapshot("absent", True),
        {
            "airlock.sandbox.sandbox_info": {"name": "cmd-his"},
            "register": "i",
            "failed_when": "i.sandboxes[0].owner != 'cmd-bob'",
        },
    )
    assert lab.host("airlock snapshot list cmd-his --json").json() == []


def test_destroy_needs_names_and_removes_only_those(lab):
    assert "Name the sandboxes" in lab.play(playbook="playbooks/destroy.yml", check=False).output
    assert "sandboxes remain" in lab.play(playbook="playbooks/uninstall.yml", check=False).output
    lab.play({"sandbox_names": "cmd-his, never-existed"}, playbook="playbooks/destroy.yml")
    assert [each["name"] for each in lab.host("airlock list --json").json() if "cmd-" in each["name"]] == ["cmd-hers"]
