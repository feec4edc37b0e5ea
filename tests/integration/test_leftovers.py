"""Each state in which a power cut can leave Incus's database and its pool, made by hand on a real daemon."""

import pytest

NAME = "left-over"
POOL = "/var/lib/incus/storage-pools/airlock"
VOLUME = f"{POOL}/containers/airlock_{NAME}"
INCUS = "incus --project airlock"

NO_VOLUME = f"btrfs subvolume delete {VOLUME}"
NO_VOLUME_ROW = f"""incus admin sql global "DELETE FROM storage_volumes WHERE name = '{NAME}'" """
NO_INSTANCE_ROW = f"""incus admin sql global "DELETE FROM instances WHERE name = '{NAME}'" """
SNAPSHOTS = f"{POOL}/containers-snapshots/airlock_{NAME}"
FORGOTTEN_SNAPSHOT = f"mkdir {SNAPSHOTS} && btrfs subvolume snapshot -r {VOLUME} {SNAPSHOTS}/old"

BACKEND = f"""
from airlock.host.backends.incus.backend import Incus
from airlock.host.backends.interface import Machine
incus, name = Incus(), {NAME!r}
machine = Machine(name, "lab/debian", False, 1, 1 << 30, None, 100, "wire", "hash")
"""


def python(lab, code):
    return lab.host("/opt/airlock/venv/bin/python -I -", stdin=BACKEND + code).stdout


def left(lab):
    rows = f"{INCUS} list -f csv -c n; {INCUS} storage volume list airlock -f csv -c n"
    found = lab.host(f"{rows}; ls {POOL}/containers* /var/lib/airlock/unfinished").stdout
    return [line for line in found.split() if NAME in line]


@pytest.mark.parametrize(
    "faults",
    [
        [NO_VOLUME],
        [NO_VOLUME_ROW],
        [NO_INSTANCE_ROW],
        [NO_INSTANCE_ROW, NO_VOLUME],
        [FORGOTTEN_SNAPSHOT, NO_INSTANCE_ROW, NO_VOLUME_ROW],
    ],
    ids=["no-volume", "no-volume-row", "no-instance-row", "only-a-volume-row", "only-volumes"],
)
def test_a_marked_name_counts_as_absent_and_is_cleared_away(lab, faults):
    make = f"{INCUS} create --empty --no-profiles --storage airlock {NAME} -c user.airlock.managed=true"
    lab.host(
        " && ".join([make, *faults, f"mkdir -p /var/lib/airlock/unfinished; touch /var/lib/airlock/unfinished/{NAME}"])
    )
    assert python(lab, "print(incus.power(name)); incus.delete(name)") == "None\n"
    assert left(lab) == []


def test_an_instance_that_is_not_airlocks_outlasts_a_mark(lab):
    lab.host(f"{INCUS} create --empty --no-profiles --storage airlock {NAME}; touch /var/lib/airlock/unfinished/{NAME}")
    python(lab, "incus.delete(name)")
    lab.host(f"test -d {VOLUME} && {INCUS} delete {NAME}")


def test_an_image_that_was_being_unpacked_is_unpacked_again(lab):
    python(lab, "incus.create(machine); incus.delete(name)")
    lab.host(
        f"for image in {POOL}/images/*; do btrfs property set $image ro false; rm $image/rootfs/etc/passwd; done;"
        " echo an earlier boot > /var/lib/airlock/unfinished/.another.unpacking"
    )
    python(lab, "incus.create(machine)")
    is_whole = lab.host(f"test -s {VOLUME}/rootfs/etc/passwd", check=False).ok
    python(lab, "incus.delete(name)")
    assert is_whole and "another" not in lab.host("ls -A /var/lib/airlock/unfinished").stdout
