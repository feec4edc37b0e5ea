"""An Incus virtual machine behind its airlock, from the play that installs QEMU to its fetched work, in that order.

On an emulated host one thing is not as users have it: Incus finds SeaBIOS where it looks for UEFI firmware. OVMF's
interrupt handler writes the register CR8, and QEMU's emulator aborts when a nested guest does so with an interrupt
pending. The instance's own settings are the same on any host.

Two emulators deep, Incus's agent can also miss the five seconds that it gives a command's connections. It has then not
started the command, so these tests give it again.
"""

import shlex

import pytest

from tests.host import USER
from tests.lab import driver
from tests.lab.driver import eventually
from tests.lab.labctl import stock_vm_image, vm
from tests.lab.refusals import NOT_RESOLVED, denial_page, is_refused

NAME, FOLDER = "machine", f"/home/{USER}/machine"
CURL = "curl -sS --max-time 300"
NOT_STARTED = "Timed out waiting for websockets to connect"
SANDBOX = {
    "name": NAME,
    "type": "virtual-machine",
    "owner": USER,
    "overrides": {
        "resources": {"cpuCores": 1, "memory": "768MiB", "diskSize": "2GiB"},
        "network": {"allow": ["files.lab.test:443"]},
        "mounts": [{"hostPath": f"{FOLDER}/shared", "guestPath": "/shared", "writable": True}],
    },
}
COMMIT = "git add . && git -c user.name=a -c user.email=a@lab.test commit --quiet --message"
FILES = f"""
git init --quiet {FOLDER}/shared
git init --quiet {FOLDER}/app && cd {FOLDER}/app && echo question > task && {COMMIT} first
"""
FIRMWARE, DROP_IN = "/usr/share/lab-firmware", "/run/systemd/system/incus.service.d/lab-firmware.conf"
USE_SEABIOS = f"""
set -e
for part in CODE VARS; do install -D -m 644 /usr/share/seabios/bios-256k.bin {FIRMWARE}/OVMF_$part.fd; done
printf '[Service]\\nEnvironment=INCUS_EDK2_PATH={FIRMWARE}\\n' | install -D -m 644 /dev/stdin {DROP_IN}
systemctl daemon-reload; systemctl restart incus
"""


def as_owner(lab, script):
    return lab.host(f"runuser -l {USER} -c {shlex.quote(f'set -e; {script}')}").stdout


@pytest.fixture(scope="module")
def patience():
    def run(command, *, check, once=driver._run, **options):
        for _ in range(5):
            if NOT_STARTED not in (result := once(command, check=False, **options)).output:
                break
        assert result.ok or not check, f"{command}: {result.status}\n{result.output}"
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "_run", run)
        yield


@pytest.fixture(scope="module", autouse=True)
def sandbox(lab, patience):
    stock_vm_image.fill()
    lab.host("rm -rf /var/cache/incus/[0-9a-f]* /root/.cache/incus")  # the list of images may lack it
    lab.play({"incus_virtual_machines": True}, "--tags=install")
    try:
        if vm.is_emulated():
            lab.host(USE_SEABIOS)
        as_owner(lab, FILES)
        with lab.sandboxes(SANDBOX):
            yield
    finally:
        lab.host(f"airlock discard {NAME}; rm -rf {FOLDER} {FIRMWARE} {DROP_IN}", check=False)


def test_it_has_its_own_kernel_and_the_resources_that_were_declared(lab):
    script = "systemd-detect-virt --container; nproc; cat /sys/block/sda/size /proc/sys/kernel/random/boot_id; uname -n"
    container, cores, sectors, boot, name = lab.guest(NAME, script).stdout.split()
    assert (container, cores, int(sectors) * 512, name) == ("none", "1", 2 << 30, NAME)
    assert boot not in lab.host("cat /proc/sys/kernel/random/boot_id").stdout


def test_only_what_the_policy_names_is_reached(lab):
    with lab.watch() as seen:
        assert len(lab.guest(NAME, f"{CURL} --fail https://files.lab.test/1k").stdout) == 1024
        for target, refusal in (("decoy.lab.test", NOT_RESOLVED), ("203.0.113.66", denial_page("host_not_allowed"))):
            assert is_refused(lab.guest(NAME, f"{CURL} http://{target}/", root=True, check=False), refusal)
    assert "files.lab.test" in seen.questions
    assert seen.decoy == []
    assert "decoy.lab.test" in lab.host(f"airlock logs {NAME} --denied").stdout


def test_its_work_stays_in_its_copy_until_the_owner_fetches_it(lab):
    """A workspace from the start would have an image prepared, which is one more boot."""
    lab.play({"sandbox_instances": [SANDBOX | {"image": lab.image, "workspace": f"{FOLDER}/app"}]})
    assert lab.guest(NAME, f"cat task && echo 42 > answer && {COMMIT} second").stdout == "question\n"
    assert as_owner(lab, f"ls {FOLDER}/app") == "task\n"
    as_owner(lab, f"cd {FOLDER}/app; airlock fetch {NAME}")
    assert as_owner(lab, f"git -C {FOLDER}/app show airlock/{NAME}:answer") == "42\n"


def test_a_mounted_checkout_is_written_as_its_owner_and_its_git_folder_not_at_all(lab):
    refused = lab.guest(NAME, "echo work > /shared/new; touch /shared/.git/hooks/pre-commit", check=False)
    assert "pre-commit': Read-only file system" in refused.stderr
    assert lab.host(f"cd {FOLDER}/shared; stat --format=%U new; cat new").stdout == f"{USER}\nwork\n"
    lab.host(f"test ! -e {FOLDER}/shared/.git/hooks/pre-commit")


def test_its_root_has_no_power_over_a_file_of_the_hosts_root_in_a_mount(lab):
    lab.host(f"cd {FOLDER}/shared; echo tool > public; echo secret > private; chmod 755 public; chmod 600 private")
    script = "cd /shared; cat public private; echo changed >> public; chmod u+s public; mv new renamed && echo moved"
    tried = lab.guest(NAME, script, root=True, check=False)
    assert tried.stdout == "tool\nmoved\n", tried.stderr
    assert "private: Permission denied" in tried.stderr
    assert lab.host(f"cd {FOLDER}/shared; stat --format=%a public; cat public").stdout == "755\ntool\n"


def test_quarantine_freezes_it_until_its_release(lab):
    lab.host(f"airlock quarantine {NAME}")
    try:
        status = lab.host(f"airlock status {NAME} --json").json()
        assert (status["state"], status["power"]) == ("quarantined", "frozen")
        assert "incident-" in lab.host(f"airlock snapshot list {NAME}").stdout
    finally:
        lab.host(f"airlock release {NAME}")
    eventually(lambda: lab.guest(NAME, f"{CURL} --fail https://files.lab.test/1k", check=False).ok, 600, 10)


def test_a_stop_leaves_none_of_its_folders_mounted_which_would_fail_the_next_start(lab):
    assert f"/airlock_{NAME}/disk." in lab.host("cat /proc/1/mountinfo").stdout
    lab.host(f"airlock stop {NAME}")
    assert f"/airlock_{NAME}/disk." not in lab.host("cat /proc/1/mountinfo").stdout
