"""On the default pool, no guest passes its diskSize, fills the host's disk or stops a neighbour's writes."""

import pytest

from tests.host import PACKAGES
from tests.lab.driver import eventually
from tests.lab.refusals import NOT_RESOLVED, is_refused

MiB, GiB = 2**20, 2**30
POOL, FILE, BALLAST = "/var/lib/incus/storage-pools/airlock", "/var/lib/incus/disks/airlock.img", "/var/tmp/ballast"
FULL = "Disk quota exceeded"
HOG = {"name": "hog", "overrides": {"packages": PACKAGES}}  # of the default 20GiB
SMALL = {"name": "small", "overrides": {"packages": PACKAGES, "resources": {"diskSize": "1GiB"}}}
# Each of the four ioctls that make a subvolume, and then open_by_handle_at, which Incus itself refuses.
ESCAPES = """perl -le 'open D, "/root"; for (1, 14, 23, 24) { $name = "\\0" x 8 . "own" . "\\0" x 4085;
    ioctl D, 0x50009400 + $_, $name; print $! } syscall 304, 0, 0, 0; print $!'"""
ALLOCATE = "for size in 128M 8M; do while fallocate -l $size /root/$size-$((n += 1))-$$; do :; done; done"
SMALL_FILES = (
    """perl -e 'for (1 .. 100000) { open F, ">/root/$$-$_" or die $!; print F "x" x 1500; close F or die $! }'"""
)
# Waits until the limits have been set anew, by a pass that began after now.
A_PASS = "for _ in 1 2; do touch /run/then; until [ /run/airlock/.disks-shared -nt /run/then ]; do sleep 2; done; done"


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    with lab.sandboxes(HOG, SMALL):
        yield
        lab.host(f"rm -f {BALLAST}")


def play(lab, **small):
    return lab.play({"sandbox_instances": [{"image": lab.image, **each} for each in (HOG, SMALL | small)]})


def free(lab):
    return int(lab.host("df --output=avail --block-size=1 /").stdout.split()[1])


def leave_free(lab, size):
    lab.host(f"rm -f {BALLAST}")
    lab.host(f"fallocate -l {free(lab) - size} {BALLAST} && {A_PASS}")


def held(lab, name):
    shown = lab.host(f"btrfs qgroup show --sync --raw -f {POOL}/containers/airlock_{name}")
    return int(shown.stdout.splitlines()[-1].split()[1])


def pool_finding(lab):
    (found,) = (each for each in lab.host("airlock doctor --json", check=False).json() if each["subject"] == "pool")
    return f"{found['verdict']}: {found['detail']}"


def test_the_pools_file_fits_its_disk(lab):
    size, disk = map(int, lab.host(f"stat -c %s {FILE}; df --output=size --block-size=1 / | tail -1").stdout.split())
    assert disk / 2 < size < disk * 4 / 5


def test_root_can_make_no_subvolume(lab):
    said = lab.guest("small", ESCAPES, root=True).stdout.splitlines()
    assert said == [*["Inappropriate ioctl for device"] * 4, "Function not implemented"]


def test_a_hog_on_a_small_disk_leaves_room_for_the_host_and_its_neighbour(lab):
    leave_free(lab, 2 * GiB + 700 * MiB)
    for _ in range(3):  # each pass may give it more
        assert FULL in lab.guest("hog", "cat /dev/zero >>/root/zeros", root=True, check=False).stderr
        lab.host(f"sync -f {POOL}; {A_PASS}")
    assert FULL in lab.guest("hog", ALLOCATE, root=True, check=False).stderr
    assert 100 * MiB < int(lab.guest("hog", "stat -c %s /root/zeros", root=True).stdout) < 700 * MiB
    assert free(lab) > 2 * GiB
    lab.guest("small", "dd if=/dev/zero of=written bs=1M count=20 conv=fsync")


def test_doctor_fails_while_the_disk_under_the_pool_is_nearly_full(lab):
    leave_free(lab, GiB)
    assert pool_finding(lab).startswith(f"fail: the disk under {FILE} is nearly full")
    assert FULL in lab.guest("hog", "dd if=/dev/zero of=more bs=1M count=20", check=False).stderr
    lab.host(f"rm {BALLAST}; {A_PASS}")
    assert pool_finding(lab).startswith("ok")
    lab.guest("hog", "dd if=/dev/zero of=more bs=1M count=20")


def test_a_guest_that_is_full_of_small_files_starts_and_takes_a_new_policy(lab):
    assert FULL in lab.guest("small", f"{ALLOCATE}; {SMALL_FILES}", root=True, check=False).stderr
    assert 900 * MiB < held(lab, "small") <= GiB
    fetch = "printenv NEW; curl -fsS https://files.lab.test/1k | wc -c"
    assert is_refused(lab.guest("small", "curl -fsS https://files.lab.test/1k", check=False), NOT_RESOLVED)
    lab.host("airlock restart small")
    allowing = SMALL["overrides"] | {"network": {"allow": ["files.lab.test:443"]}}
    assert "its disk is full" not in play(lab, overrides=allowing, env={"NEW": "yes"}).output
    assert lab.guest("small", fetch).stdout.split() == ["yes", "1024"]
    assert held(lab, "small") <= GiB


def test_a_guest_with_nothing_left_to_lend_starts_is_snapshotted_and_fails_no_play(lab):
    """As one that an earlier release let fill all of its size."""
    lab.host(f"airlock stop small && fallocate -l 100M {POOL}/containers/airlock_small/rootfs/root/beyond")
    assert held(lab, "small") > GiB
    assert "its disk is full" in play(lab, env={"NEW": "again"}).output
    assert is_refused(lab.guest("small", "curl -fsS https://files.lab.test/1k", check=False), NOT_RESOLVED)
    incident = lab.host("airlock quarantine small --json").json()["incident"]
    assert incident in lab.host("airlock snapshot list small && airlock release small").stdout

    lab.guest("small", "rm /root/128M-*; sync -f /", root=True)
    assert "its disk is full" not in play(lab, env={"NEW": "again"}).output
    assert lab.guest("small", "printenv NEW").stdout == "again\n"


def test_doctor_fails_for_a_pool_that_went_read_only_until_the_host_has_room_and_is_rebooted(lab):
    """The host's root fills the disk to the last block, and then writes in the pool."""
    lab.host(
        f"fstrim {POOL}; for size in 8G 256M 8M 256K 4K; do while fallocate -l $size {BALLAST}-$((n += 1)); do :; done;"
        f" done; for n in $(seq 30); do cp -r /etc {POOL}/custom/$n; sync -f {POOL}; touch {POOL}/custom || break;"
        f" done; rm {BALLAST}-*"
    )
    said = pool_finding(lab)
    assert said.startswith("fail: the pool airlock is read-only") and "reboot" in said
    lab.command("reboot")
    lab.host(f"systemctl start airlock.service; rm -rf {POOL}/custom/[0-9]*")
    eventually(lambda: pool_finding(lab).startswith("ok"), seconds=300, longest_pause=10)
    lab.guest("hog", "dd if=/dev/zero of=more bs=1M count=20 conv=fsync")
