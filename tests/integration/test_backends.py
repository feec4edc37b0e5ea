"""The same promises on Incus and on Lima, then what is Lima's alone. All share one VM, since emulation is slow."""

import shlex

import pytest

from tests.lab.driver import eventually
from tests.lab.refusals import NOT_RESOLVED, denial_page, is_refused

FETCH = "curl -sSf --max-time 60 -o /dev/null https://files.lab.test/1k"
PORTS = {"incus": 18110, "lima": 18120}
PROXY = "https_proxy=http://proxy.lab.test:3128"
VM = "both-lima"
SERVERS = """
mkdir -p /srv/www && echo from-the-guest > /srv/www/index.html
systemd-run -q python3 -c 'import socket, socketserver as s, threading as t, http.server as h, os
os.chdir("/srv/www")
for at in ("127.0.0.1", 8080), ("127.0.0.1", 8071), ("0.0.0.0", 8072):
    t.Thread(target=s.TCPServer(at, h.SimpleHTTPRequestHandler).serve_forever).start()
u = socket.socket(type=socket.SOCK_DGRAM); u.bind(("127.0.0.1", 8053))
while True: data, peer = u.recvfrom(99); u.sendto(data.upper(), peer)'
"""


def sandbox(backend, cpus=1, packages=(), **keys):
    port = PORTS[backend]
    return {
        "name": f"both-{backend}",
        "backend": backend,
        "image": "lab/debian",
        "owner": "both",
        **keys,
        "env": {"GREETING": 'it\'s "quoted" $HOME `id`'},
        "overrides": {
            "resources": {"cpuCores": cpus, "memory": "768MiB"} | ({"diskSize": "3GiB"} if backend == "lima" else {}),
            "packages": list(packages),
            "mounts": [
                {"hostPath": f"/srv/both/{backend}", "guestPath": "/shared", "writable": True},
                {"hostPath": "/srv/both/reference", "guestPath": "/srv/it's $mine"},
            ],
            "network": {
                "allow": ["files.lab.test:443", "apt.lab.test:80"],
                "ports": [{"host": port, "guest": 8080}, {"host": port, "guest": 8053, "protocol": "udp"}],
            },
        },
    }


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    lab.command("lima", timeout=1800)
    lab.host(
        "id both || useradd --uid 1501 --create-home both; rm -rf /srv/both;"
        " mkdir -p /srv/both/{incus,lima}/.git/hooks /srv/both/{app,reference,private}; cd /srv/both;"
        f" echo fact | tee reference/fact private/fact; chown -R both: .; systemctl set-environment {PROXY}"
    )
    declared = [sandbox(backend) for backend in PORTS]
    try:
        lab.play({"sandbox_instances": declared}, "--tags=all", "--skip-tags=sandboxes")
        as_owner(lab, "git init -q; echo first > notes; git add .; git -c user.name=B -c user.email=b commit -qm first")
        with lab.sandboxes(*declared):
            for backend in PORTS:
                lab.guest(f"both-{backend}", SERVERS, root=True)
            yield
    finally:
        lab.host("systemctl unset-environment https_proxy")
    assert lab.host("ls /run/netns /var/lib/airlock/lima | grep both-; pgrep -u both", check=False).stdout == ""
    assert lab.host("cat /srv/both/reference/fact; rm -r /srv/both; userdel -r both").stdout == "fact\n"


@pytest.fixture(params=PORTS)
def backend(request):
    return request.param


@pytest.fixture
def name(backend):
    return f"both-{backend}"


def as_owner(lab, script):
    return lab.host(f"cd /srv/both/app && runuser -u both -- sh -ec {shlex.quote(script)}").stdout


def served(lab, port):
    return lab.host(f"curl -s --max-time 10 http://127.0.0.1:{port}/", check=False).stdout


def qemu(lab):
    return lab.host("pgrep -u both qemu-system").stdout.strip()


def test_a_second_play_changes_nothing(lab):
    assert lab.play({"sandbox_instances": [sandbox(backend) for backend in PORTS]}).recap["changed"] == 0


def test_check_mode_shows_a_change_and_makes_none(lab):
    before = qemu(lab)
    result = lab.play({"sandbox_instances": [sandbox(backend, cpus=2) for backend in PORTS]}, "--check", "--diff")
    assert "sets limits.cpu: 1 -> 2" in result.stdout
    assert "sets cpus: 1 -> 2" in result.stdout
    assert qemu(lab) == before


def test_packages_and_a_workspace_arrive_with_no_restart(lab):
    before = qemu(lab)
    grown = [sandbox(backend, packages=["jq"], workspace="/srv/both/app") for backend in PORTS]
    lab.play({"sandbox_instances": grown})
    assert [lab.guest(f"both-{backend}", "jq -n 6*7").stdout for backend in PORTS] == ["42\n", "42\n"]
    assert qemu(lab) == before


def test_the_guest_has_its_cpus_and_memory(lab, name):
    assert lab.guest(name, "nproc").stdout == "1\n"
    assert lab.guest(name, "python3 -c 'b\"x\" * 16 * 2**20'").ok
    greedy = lab.guest(name, "python3 -c 'b\"x\" * 1024 * 2**20'", check=False)
    assert greedy.status == 137 or "MemoryError" in greedy.stderr, greedy  # killed, or refused the memory at once


def test_exec_runs_as_the_user_and_passes_on_streams_and_status(lab, name):
    script = 'id -un; sudo id -u; pwd; echo "$GREETING"; cat; echo complaint >&2; exit 7'
    result = lab.guest(name, script, stdin="input\n", check=False)
    assert result.stdout.splitlines() == ["agent", "0", "/workspace", 'it\'s "quoted" $HOME `id`', "input"]
    assert (result.status, result.stderr) == (7, "complaint\n")


def test_the_owner_gets_a_shell_on_a_terminal(lab, name):
    drive = f"import pty; pty.spawn(['airlock', 'shell', '{name}'])"
    typed = 'test -t 0 && echo "terminal of $(id -un)"; exit\n'
    assert "terminal of agent" in lab.host(f"runuser -u both -- python3 -c {shlex.quote(drive)}", stdin=typed).stdout


def test_the_owner_owns_what_the_guest_writes(lab, backend, name):
    lab.guest(name, "cd /shared && mkdir made && echo hello > made/file && ln -s file made/link")
    seen = lab.host(f"cd /srv/both/{backend}/made; stat -c %U:%G . file; cat link")
    assert seen.stdout.split() == ["both:both", "both:both", "hello"]


def test_the_workspace_is_a_copy_whose_work_comes_back_when_the_owner_asks(lab, backend, name):
    lab.guest(name, f"echo work >> notes && git commit -qam {backend} && printf '\\0\\r\\n\\4' > {backend}.bin")
    assert as_owner(lab, "cat notes") == "first\n"
    as_owner(lab, f"airlock fetch {name}")
    shown = f"git log -1 --format=%s airlock/{name}~; git show airlock/{name}:{backend}.bin | od -An -c"
    assert as_owner(lab, shown).split() == [backend, "\\0", "\\r", "\\n", "004"]
    as_owner(lab, f"git push -q airlock::{name} HEAD:refs/heads/sent")
    assert lab.guest(name, "git log --format=%s sent").stdout == "first\n"


def test_read_only_folders_hold_against_root(lab, backend, name):
    script = """
        cd "/srv/it's \\$mine"; cat fact; mount -o remount,rw "$PWD"
        echo changed > fact; echo planted > /shared/.git/hooks/pre-commit
    """
    assert lab.guest(name, script, root=True, check=False).stdout == "fact\n"
    assert lab.host(f"cat /srv/both/reference/fact; ls /srv/both/{backend}/.git/hooks").stdout == "fact\n"


def test_only_what_the_policy_names_is_reached(lab, name):
    with lab.watch() as seen:
        assert lab.guest(name, FETCH).ok
        for target, refusal in (("decoy.lab.test", NOT_RESOLVED), ("203.0.113.66", denial_page("host_not_allowed"))):
            assert is_refused(lab.guest(name, f"curl -sS --max-time 30 http://{target}/", check=False), refusal)
    assert seen.decoy == []
    assert "decoy.lab.test" in lab.host(f"airlock logs {name} --denied").stdout


def test_published_ports_reach_the_guests_loopback(lab, backend):
    assert eventually(lambda: served(lab, PORTS[backend]) == "from-the-guest\n")
    echo = f"exec 3<>/dev/udp/127.0.0.1/{PORTS[backend]}; printf hello >&3; timeout 5 dd bs=99 count=1 status=none <&3"
    assert eventually(lambda: lab.host(echo, check=False).stdout) == "HELLO"


def test_no_other_port_of_the_guest_appears_on_the_host(lab, name):
    for port in (8071, 8072):
        eventually(lambda port=port: lab.guest(name, f"curl -sf http://127.0.0.1:{port}/", check=False).ok)
        assert served(lab, port) == ""
    listeners = lab.host("ss -Hlntu; ip -all netns exec ss -Hlntu").stdout
    assert ":18120" in listeners
    assert ":807" not in listeners


def test_the_hosts_proxy_variables_stay_out_of_the_guest(lab, name):
    look = "env; cat /etc/environment /mnt/lima-cidata/etc_environment; true"
    seen = lab.host(f"{PROXY} airlock exec --root {name} -- sh -c '{look}'").stdout
    assert "GREETING=" in seen
    assert "proxy.lab.test" not in seen


def test_quarantine_cuts_and_freezes_until_release(lab, backend, name):
    lab.guest(name, "systemd-run -q --unit=tick sh -c 'while sleep 0.2; do echo >> /shared/ticks; done'", root=True)
    count = f"wc -l < /srv/both/{backend}/ticks"
    eventually(lambda: lab.host(count, check=False).ok)
    lab.host(f"airlock quarantine {name}")
    try:
        status = lab.host(f"airlock status {name} --json").json()
        assert (status["state"], status["power"]) == ("quarantined", "frozen")
        before, after = lab.host(f"{count}; sleep 2; {count}").stdout.split()
        assert before == after
        assert served(lab, PORTS[backend]) == ""
        assert lab.guest(name, "true", check=False).status == 125
        assert "incident-" in lab.host(f"airlock snapshot list {name}").stdout
    finally:
        lab.host(f"airlock release {name}")
    eventually(lambda: lab.host(count).stdout.strip() != after)
    lab.guest(name, "systemctl stop tick", root=True)
    assert eventually(lambda: lab.guest(name, FETCH, check=False).ok)


def test_the_vms_disk_has_its_size(lab):
    assert lab.guest(VM, "cat /sys/block/vda/size").stdout == f"{3 * 2**30 // 512}\n"


def test_qemu_runs_as_the_owner_and_sees_only_the_sandboxs_folders(lab):
    process = qemu(lab)
    inside = f"/proc/{process}/root"
    assert lab.host(f"cat {inside}/mnt/1/fact; ls {inside}/mnt").stdout.split() == ["fact", "0", "1"]
    assert lab.host(f"find {inside}/{{srv,home,var,root}} -mindepth 1 -not -type d", check=False).stdout == ""
    assert lab.host(f"find /var/lib/airlock/lima/{VM} -user both -printf '%f\n'").stdout == "diffdisk\n"
    assert not lab.host(f"runuser -u both -- ls /var/lib/airlock/lima/{VM} {inside}/", check=False).stdout
    addresses = lab.host(f"nsenter --net=/proc/{process}/ns/net ip -oneline address").stdout.splitlines()
    assert {line.split()[1] for line in addresses} == {"lo"}


def test_a_vm_has_no_console(lab):
    assert "a Lima sandbox has no console" in lab.host(f"airlock console {VM}", check=False).stderr


def test_a_snapshot_of_a_running_guest_brings_its_files_back(lab, backend, name):
    """The stopped guest's disk is searched, to spare a boot."""
    disk = {
        "incus": f"/var/lib/incus/storage-pools/airlock/containers/airlock_{name}/rootfs/home",
        "lima": f"/var/lib/airlock/lima/{name}/share/vm/diffdisk",
    }[backend]

    def notes():
        return set(lab.host(f"grep -rahoE 'NOTED-(BEFORE|AFTER)' {disk}").stdout.split())

    lab.guest(name, "echo noted-before | tr a-z A-Z > ~/first")
    lab.host(f"airlock snapshot create {name} good")
    lab.guest(name, "echo noted-after | tr a-z A-Z > ~/second; echo late > late")
    lab.play({"sandbox_instances": [sandbox(backend, state="stopped")]})  # with no workspace, so its work is kept
    assert "+late\n" in as_owner(lab, f"airlock diff {name}")
    assert notes() == {"NOTED-BEFORE", "NOTED-AFTER"}
    lab.host(f"airlock snapshot restore {name} good && airlock snapshot delete {name} good")
    assert notes() == {"NOTED-BEFORE"}
    assert "good" not in lab.host(f"airlock snapshot list {name}").stdout
