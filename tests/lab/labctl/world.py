"""The stand-in internet. Each folder of world/ is one service; world/base/deploy says what a folder may hold."""

from pathlib import Path

from .container import Container
from .layout import CHECKOUT, KEYS, LAB, MIRROR, STATE, WORLD
from .steps import digest, locked, progress, read_list, run

CONTAINER = Container("world", WORLD)

_FIRST = ("base", "dns")  # The others rely on these.
_KEYS = ("ca.crt", "ca.key", "internal-ca.crt", "internal-ca.key", "ssh-client", "ssh-client.pub")


def services(*, everything: bool) -> list[Path]:
    """Return the service folders in the order of deployment. Those with a file `on-request` are left to `lab add`."""
    folders = sorted((LAB / "world").iterdir(), key=lambda folder: (folder.name not in _FIRST, folder.name))
    found = [folder for folder in folders if (folder / "zone").exists() and not (folder / "on-request").exists()]
    return [folder for folder in found if everything or not (folder / "optional").exists()]


def lists(folders: list[Path], name: str) -> list[Path]:
    """Return the list files called `name` that these services have."""
    return [folder / name for folder in folders if (folder / name).exists()]


def ensure(image: Path, folders: list[Path]) -> None:
    """Have the world running, and deploy the services that are new or changed."""
    with locked("world"):
        CONTAINER.ensure(image, MIRROR, "/srv/mirror")
        due = [folder for folder in folders if _is_due(folder)]
        if not due:
            return
        with progress(f"setting up the world: {', '.join(folder.name for folder in due)}"):
            _copy(KEYS, "/etc/lab/keys", *_KEYS)
            for folder in due:
                _copy(folder, f"/opt/lab/{folder.name}", ".")
            CONTAINER.run("/opt/lab/base/install", *read_list(*lists(due, "apt.list")))
            for folder in due:
                CONTAINER.run("/opt/lab/base/deploy", folder.name)
                with _history(folder).open("a") as history:
                    history.write(f"{digest(folder)} {CHECKOUT}\n")


def _history(folder: Path) -> Path:
    return STATE / f"world-{folder.name}.history"


def _is_due(folder: Path) -> bool:
    """Deploy a version never seen before, but do not let an older checkout undo another checkout's newer one."""
    if not _history(folder).exists():
        return True
    versions, checkouts = zip(*(line.split(" ", 1) for line in _history(folder).read_text().splitlines()), strict=True)
    version = digest(folder)
    return version not in versions or (version != versions[-1] and checkouts[-1] == str(CHECKOUT))


def _copy(source: Path, target: str, *names: str) -> None:
    archive = STATE / "world.tar"
    archive.touch(mode=0o600)
    run("tar", "--create", "--file", archive, "--owner=0", "--group=0", *names, cwd=source)
    CONTAINER.run("sh", "-c", 'rm -rf "$0" && mkdir -p "$0" && tar -xC "$0"', target, stdin=archive.read_bytes())
