"""The `airlock` command and the modules around it, as root and as owners."""

import shlex
from contextlib import contextmanager

import pytest
import yaml

from tests.lab.driver import eventually
from tests.lab.terminal import CTRL_C, CTRL_Z, DETACH, Terminal

VALUE = 'two words, a "quote" and a \\'
HERS = {"name": "cmd-hers", "owner": "cmd-ann", "env": {"NOTE": VALUE}, "overrides": {"packages": ["openssh-server"]}}
HERS |= {"home_files": ["~/.claude/skills", "~/.claude/settings.json", "~/.bashrc"]}
LONG = "x" * (96 * 1024 - len("LONG= "))
HIS = {"name": "cmd-his", "owner": "cmd-bob", "env": {"LONG": LONG}}
IN_GUEST = "agent@cmd-hers"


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


def test_exec_takes_a_folder_and_a_commands_options_and_names_what_is_missing(lab):
    script = """
        airlock exec cmd-hers mkdir -p web; airlock exec cmd-hers --cwd web pwd -P
        airlock exec --cwd wbe cmd-hers -- pwd; echo $?
        airlock exec cmd-hers claud --version; echo $?
        airlock exec cmd-hers sh -c 'exit 255'; echo $?
    """
    done = as_ann(lab, script)
    assert done.stdout.split() == ["/home/agent/web", "125", "127", "255"]
    assert "cannot enter the folder /home/agent/wbe" in done.stderr
    assert "claud: no such command" in done.stderr


def test_the_longest_env_that_a_play_accepts_reaches_a_command(lab):
    assert lab.guest("cmd-his", "echo ${#LONG}").stdout == f"{len(LONG)}\n"


def test_the_user_has_its_groups_and_subordinate_ids_that_can_be_mapped(lab):
    script = """
        groupadd late && usermod --append --groups late agent
        unshare --user sleep 30 & until [ "$(readlink /proc/$!/ns/user)" != "$(readlink /proc/$$/ns/user)" ]; do :; done
        for kind in uid gid; do awk -F: '$1 == "agent" { print $2, $2, $3 }' /etc/sub$kind > /proc/$!/${kind}_map; done
        cat /proc/$!/[ug]id_map; kill $!
    """
    assert lab.guest("cmd-his", script, root=True).stdout.split() == ["1", "1", "999", "1001", "1001", "64535"] * 2
    assert set(lab.guest("cmd-his", "id -Gn").stdout.split()) == {"agent", "docker", "late"}


def test_exec_at_the_process_limit_says_so(lab):
    limit = "incus --project airlock config set cmd-his limits.processes"
    before = lab.host(f"{limit.replace(' set ', ' get ')}; {limit}=1").stdout.strip()
    try:
        refused = lab.guest("cmd-his", "true", check=False)
    finally:
        lab.host(f"{limit}={before}")
    assert refused.status == 125 and "at its limit of processes" in refused.stderr
    assert lab.guest("cmd-his", "true").ok


def test_a_user_with_no_sudo_rule_gets_help_and_is_told_how_to_get_one(lab):
    script = "airlock exec --help | grep -c Usage; airlock exec cmd-his true; echo $?; airlock list; echo $?"
    done = lab.host(f"runuser -u nobody -- env PATH=$PATH sh -c {shlex.quote(script)}")
    assert done.stdout.split() == ["1", "125", "1"]
    assert done.stderr.count("no template lists you") == 2 and "password" not in done.stderr


def sleepers(lab):
    """The arguments of each `sleep` in a guest that these tests started."""
    return set(lab.host("ps -C sleep -o args= | grep -o '70[0-9]$' || true").stdout.split())


@pytest.mark.parametrize("signal", ["KILL", "TERM"])
def test_killing_an_owners_exec_ends_its_processes_but_not_its_daemons(lab, signal):
    work = "setsid sleep 701 >/dev/null 2>&1 & echo $! > daemon; sleep 702 & echo started; sleep 703"
    as_ann(lab, f"coproc {{ exec airlock exec cmd-hers sh -c '{work}'; }}; read -u $COPROC; kill -{signal} $!")
    eventually(lambda: sleepers(lab) == {"701"})
    lab.guest("cmd-hers", "kill $(cat daemon)")


def test_a_shell_outlives_its_terminal_and_attach_returns_to_it(lab):
    with Terminal(lab, "cmd-ann", TERM="xterm-ghostty", COLORTERM="truecolor") as terminal:
        terminal.enter("airlock shell cmd-hers")
        terminal.expect(IN_GUEST)
        terminal.enter("kept=$((6 * 7)); clear && echo $USER $TERM $COLORTERM $(stty size) $(tty | cut -c1-8)")
        terminal.expect("agent xterm-256color truecolor 30 100 /dev/pts")
        terminal.enter(r"printf '\e[?1000h\e[6n'; echo asleep-$kept; sleep 704")
        terminal.expect("asleep-42")
    assert "detached" in eventually(lambda: as_ann(lab, "airlock attach --list cmd-hers | grep det || true").stdout)

    with Terminal(lab, "cmd-ann") as terminal:
        terminal.resize(40, 120)
        terminal.enter("airlock attach cmd-hers")
        terminal.expect("asleep-42")
        terminal.type(CTRL_Z)
        terminal.expect("Stopped")
        terminal.enter("kill -KILL %1; echo $kept $(stty size)")
        terminal.expect("42 40 120")
        assert b"\x1b[?1000h" in terminal.output and b"\x1b[6n" not in terminal.output
        terminal.type(DETACH)
        terminal.expect("`airlock attach cmd-hers` returns to it")
        assert terminal.status() == 0 and b"\x1b[?1000l" in terminal.output

        terminal.enter("airlock attach cmd-hers")
        terminal.expect("42 40 120")
        terminal.enter("exit 7")
        assert terminal.status() == 7
        terminal.enter("airlock attach cmd-hers")
        terminal.expect("has no session")
        assert terminal.status() == 125


def test_the_console_works_on_an_owners_terminal(lab):
    with Terminal(lab, "cmd-ann") as terminal:
        terminal.enter("airlock console cmd-hers")
        terminal.expect("To detach from the console")
        terminal.enter_until("login:")
        terminal.type("\x01q")


def test_exec_on_a_terminal_is_a_job_and_ends_with_the_terminal(lab):
    with Terminal(lab, "cmd-ann") as terminal:
        work = 'sleep 708 & trap "kill $!; echo back-$((6 * 7))" CONT; echo up-$((6 * 7)); wait; exec cat -n'
        terminal.enter(f"airlock exec cmd-hers sh -c '{work}'")
        terminal.expect("up-42")
        terminal.type(CTRL_Z)
        assert terminal.status() == 148
        terminal.enter("fg")
        terminal.expect("back-42")
        terminal.enter("again")
        terminal.expect("1 again")
        terminal.type(CTRL_C)
        assert terminal.status() == 130
        terminal.enter("airlock exec cmd-hers sh -c 'trap \"\" HUP; sleep 705 & echo up-$((6 * 7)); sleep 706'")
        terminal.expect("up-42")
        eventually(lambda: sleepers(lab) == {"705", "706"})
    eventually(lambda: not sleepers(lab))


def test_a_quarantine_and_a_stop_say_why_they_end_a_session_and_an_exec(lab):
    def both_are_told(order, words):
        piped.enter("airlock exec cmd-hers sh -c 'echo up-$((6 * 7)); sleep 707' < /dev/null")
        piped.expect("up-42")
        session.expect(IN_GUEST)
        lab.host(order)
        for terminal in (session, piped):
            terminal.expect(words)
            assert terminal.status() == 125

    with Terminal(lab, "cmd-ann") as session, Terminal(lab, "cmd-ann") as piped:
        session.enter("airlock shell cmd-hers")
        both_are_told("airlock quarantine cmd-hers --reason odd", "cmd-hers was quarantined by root (odd)")
        lab.host("airlock release cmd-hers")
        eventually(lambda: not sleepers(lab))
        session.enter("airlock attach cmd-hers")
        both_are_told("runuser -l cmd-ann -c 'airlock stop cmd-hers'", "because cmd-hers was stopped by cmd-ann")
    assert as_ann(lab, "airlock start cmd-hers >&2 && airlock attach --list cmd-hers").stdout == ""
    eventually(lambda: "airlock-session-cmd-hers" not in lab.host("systemctl list-units --all 'airlock-s*'").stdout)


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
    on_his = ("status", "stop", "logs", "shell", "attach", "snapshot create", "quarantine", "ssh-config")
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
    assert tried.stderr.count("you have no sandbox") == 11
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


def test_cp_takes_absolute_paths_once_the_guest_has_lost_the_folder_in_which_commands_start(lab):
    lab.host("airlock exec --root cmd-his mv /home/agent /home/gone")
    try:
        lab.host("airlock cp /etc/passwd cmd-his:/tmp/there && airlock cp cmd-his:/tmp/there /tmp/back")
        assert "cannot enter the folder" in lab.host("airlock cp cmd-his:there /tmp/back", check=False).stderr
    finally:
        lab.host("airlock exec --root cmd-his mv /home/gone /home/agent")
    lab.host("cmp /etc/passwd /tmp/back && rm /tmp/back")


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
    with Terminal(lab, "cmd-bob") as terminal:
        terminal.enter("airlock shell cmd-his")
        terminal.expect("agent@cmd-his")
        lab.play({"sandbox_names": "cmd-his, never-existed"}, playbook="playbooks/destroy.yml")
        terminal.expect("because cmd-his is being removed by the playbook")
    assert [each["name"] for each in lab.host("airlock list --json").json() if "cmd-" in each["name"]] == ["cmd-hers"]
