"""The mount policy: which of a sandbox's mounts may be made on this host. Changes nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath

from airlock.host import layout
from airlock.host.backends.interface import GUEST_USER
from airlock.host.handles import LinkInPath, is_folder, walked
from airlock.host.mounts.calls import acting_as
from airlock.host.mounts.checkouts import git_paths, refuse_git_folder
from airlock.host.mounts.sources import Refused, as_owner, canonical, guest_written, listing
from airlock.host.owner import STAND_IN, Owner
from airlock.library.profile import AGENT_LOGINS, CREDENTIALS, Invalid, Mount, Problem, Sandbox, expand, with_name
from airlock.text import printable

# Whoever writes these configures the next sandbox.
BACKEND_STATE = (
    *("~/.lima", "~/.local/share/incus", "~/.config/incus", "~/.config/agentctl"),
    *("/var/lib/incus", "/var/cache/incus", "/var/log/incus", "/run/incus", "/etc/airlock"),
)
KERNEL = ("/proc", "/sys")

# In the guest, nothing is mounted on or in the first, and nothing on the second.
GUEST_SYSTEM = ("/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/dev", "/proc", "/sys")
GUEST_RESERVED = ("/", "/var", "/root", "/run", "/home", f"/home/{GUEST_USER}")


@dataclass(frozen=True)
class Share:
    """A mount that the policy permits."""

    mount: Mount
    source: Path  # canonical
    guest_path: PurePosixPath
    read_only_paths: tuple[PurePath, ...] = ()  # relative to the source
    hidden: frozenset[PurePath] = frozenset()  # likewise
    is_new: bool = False  # the source is missing, and may be created


def plan(sandbox: Sandbox, owner: Owner, workspace: Mount | None = None) -> list[Share]:
    """Raises Invalid with every mount that is refused. A `workspace` to be copied is checked among them."""
    if not sandbox.profile.mounts and not workspace:
        return []
    shares: list[Share] = []
    problems: list[Problem] = []
    checker = MountChecker(sandbox, owner)
    cases = [(mount, checker.share, "mount") for mount in sandbox.profile.mounts]
    cases += [(workspace, checker.workspace, "workspace")] if workspace else []
    for mount, decide, kind in cases:
        try:
            with reported_at(mount, kind), as_owner(owner):
                share = decide(mount)
        except Invalid as invalid:
            problems += invalid.problems
        else:
            problems += [_problem(mount, kind, cause) for earlier in shares for cause in _overlaps(earlier, share)]
            shares.append(share)
    if problems:
        raise Invalid(problems)
    return shares


@contextmanager
def reported_at(mount: Mount, kind: str = "mount") -> Iterator[None]:
    """Turns a refusal into a problem at the line where the mount was written."""
    try:
        yield
    except (Refused, LinkInPath) as refusal:
        raise Invalid([_problem(mount, kind, str(refusal))]) from None
    except OSError as error:
        cause = ": ".join(str(part) for part in (error.filename, error.strerror) if part)
        cure = "name a folder that the sandbox's owner can open"
        raise Invalid([_problem(mount, kind, f"{cause}; {cure}")]) from None


def goes_to_stand_in(folder: int, owner: Owner) -> bool:
    """An empty folder of root's is given to root's stand-in. One that holds files is never changed."""
    return owner.name == "root" and os.fstat(folder).st_uid == 0 and not listing(folder)


class MountChecker:
    """Its methods raise Refused or OSError, and are called as the owner."""

    def __init__(self, sandbox: Sandbox, owner: Owner) -> None:
        self._name = sandbox.name
        self._policy = sandbox.profile.mount_policy
        self._owner = owner
        self._home = _real(owner.home)
        self._untrusted = guest_written()
        self._denied = dict.fromkeys(denied_paths(self._policy.deny_paths, sandbox.name, owner), "denyPaths")
        built_in = (*CREDENTIALS, *AGENT_LOGINS, *host_state())
        self._denied |= dict.fromkeys(denied_paths(built_in, sandbox.name, owner), "the built-in list")

    def share(self, mount: Mount) -> Share:
        written = self._expand(mount.host_path)
        source = canonical(written, self._untrusted)
        self._check_reach(source, mount)
        hidden = self._check_denied(source)
        self._check_roots(source)
        guest_path = self._expand(mount.guest_path) if mount.guest_path else written
        _check_guest_path(guest_path)
        if mount.writable and mount.read_only_paths is None:
            refuse_git_folder(source)
        if not source.exists():
            self._check_missing(source, mount)
            return Share(mount, source, guest_path, hidden=hidden, is_new=True)
        with walked(source) as folder:
            self._check_access(source, folder, mount)
            inner = self._read_only_paths(mount, source, folder) if mount.writable else ()
        return Share(mount, source, guest_path, inner, hidden)

    def workspace(self, mount: Mount) -> Share:
        """The owner copies it and the guest never touches it, so only the owner's own rights count."""
        source = canonical(self._expand(mount.host_path), self._untrusted)
        self.check_copyable(source)
        guest_path = self._expand(mount.guest_path)
        if not source.exists():
            self._check_missing(source, mount)
            return Share(mount, source, guest_path, is_new=True)
        with walked(source) as folder:
            if not is_folder(folder):
                raise Refused(f"{source} is not a folder; name the folder that holds it")
            if not os.access(".", os.R_OK | os.X_OK, dir_fd=folder, effective_ids=True):
                raise Refused(f"{self._owner.name} cannot read {source}; set owner to the folder's user")
        return Share(mount, source, guest_path)

    def check_copyable(self, source: Path) -> None:
        """A copy cannot hide the denied paths, as a mount of the home folder does."""
        if source == self._home:
            raise Refused(f"{source} is the owner's home, which is never copied; name a folder inside it")
        self._check_denied(source)
        self._check_roots(source)

    def _expand(self, text: str) -> PurePosixPath:
        return expand(text, self._name, self._owner.home)

    def _check_reach(self, source: Path, mount: Mount) -> None:
        if source == Path("/"):
            raise Refused("/ is never mounted; name the folder that the sandbox needs")
        if source == self._home and not self._policy.allow_home:
            raise Refused(f"{source} is the owner's home; name a folder inside it, or set mountPolicy.allowHome")
        if source == self._home and mount.writable:
            raise Refused(f"{source} is the owner's home, which mounts only read-only; remove writable")

    def _check_denied(self, source: Path) -> frozenset[PurePath]:
        """Gives what must be hidden, which only the home folder can hold."""
        for denied, listed_in in self._denied.items():
            if source.is_relative_to(denied):
                raise Refused(f"{source} is denied, by {denied} in {listed_in}; name another folder")
            if denied.is_relative_to(source) and source != self._home:
                raise Refused(f"{source} contains {denied}, which {listed_in} denies; name a folder further down")
        return frozenset(denied.relative_to(source) for denied in self._denied if denied.is_relative_to(source))

    def _check_roots(self, source: Path) -> None:
        for layer in self._policy.allowed_roots:
            if not any(self._is_under(source, root) for root in layer.paths):
                raise Refused(
                    f"{source} is outside the allowedRoots at {layer.origin}; name a folder under"
                    f" {' or '.join(layer.paths)}"
                )

    def _is_under(self, source: Path, root: str) -> bool:
        try:
            return source.is_relative_to(canonical(self._expand(root), self._untrusted))
        except (Refused, OSError):  # a planted link, or a root that is closed to this owner, admits nothing
            return False

    def _check_missing(self, source: Path, mount: Mount) -> None:
        if mount.must_exist:
            raise Refused(f"{source} does not exist; correct the path, or create the folder")
        if not self._policy.create_missing or (mount.writable and mount.read_only_paths):
            also = " and its readOnlyPaths" if self._policy.create_missing else ", or set mountPolicy.createMissing"
            raise Refused(f"{source} does not exist; create it{also}")
        nearest = next(filter(Path.exists, source.parents))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK, effective_ids=True):
            raise Refused(f"{source} does not exist, and {self._owner.name} cannot create it in {nearest}; create it")

    def _check_access(self, source: Path, folder: int, mount: Mount) -> None:
        if not is_folder(folder):
            raise Refused(f"{source} is not a folder; mount the folder that holds it")
        if mount.writable and goes_to_stand_in(folder, self._owner):
            return
        verb, mode = ("write to", os.W_OK) if mount.writable else ("read", os.R_OK)
        with acting_as(self._owner.uid, self._owner.gid):  # no other group is mapped into the guest
            if os.access(".", mode | os.X_OK, dir_fd=folder, effective_ids=True):
                return
        user = STAND_IN if self._owner.name == "root" else self._owner.name
        raise Refused(
            f"the guest acts as {user} on this host, who cannot {verb} {source};"
            f" set owner to the folder's user, or give it to {user} with chown -R or setfacl"
        )

    def _read_only_paths(self, mount: Mount, source: Path, folder: int) -> tuple[PurePath, ...]:
        if mount.read_only_paths is None:
            # In a built-in profile's scratch folder, what lies further down is the agent's own clones.
            return git_paths(source, folder, self._owner, nested=not mount.built_in)
        inner = tuple(PurePath(with_name(text, self._name)) for text in mount.read_only_paths)
        for path in inner:
            if not _exists(path, folder):
                raise Refused(f"{source / path} in readOnlyPaths does not exist, so a guest could make it; create it")
        return inner


def _exists(path: PurePath, folder: int) -> bool:
    """Refuses a path with a link in it."""
    with suppress(FileNotFoundError), walked(path, folder):
        return True
    return False


def _check_guest_path(path: PurePosixPath) -> None:
    if str(path) in GUEST_RESERVED or any(map(path.is_relative_to, GUEST_SYSTEM)):
        raise Refused(f"in the guest it would shadow {path}; set guestPath to a path such as /workspace or /mnt/data")


def _overlaps(first: Share, second: Share) -> Iterator[str]:
    sides = (("host", first.source, second.source), ("guest", first.guest_path, second.guest_path))
    for side, one, other in sides:
        if one.is_relative_to(other) or other.is_relative_to(one):
            cause = f"its {side} path {other} overlaps {one}, of the mount at {first.mount.origin}"
            yield f"{cause}; keep one, or move them apart"


def denied_paths(written: Iterable[str], name: str, owner: Owner) -> list[Path]:
    """Each denied path as the entry that bears its name, and as what that leads to."""
    entries = [_real(path.parent) / path.name for path in (expand(text, name, owner.home) for text in written)]
    return [*entries, *map(_real, entries)]


def host_state() -> tuple[str, ...]:
    """The kernel's, the backends' and Airlock's own paths, which no guest sees."""
    anyone = layout.SandboxPaths("any")
    parents = (anyone.staging, anyone.guard_state, anyone.namespace, Path(layout.OWNER_COMMAND))
    own = (layout.STATE, layout.LOGS, layout.RUN, *(path.parent for path in parents))
    return (*BACKEND_STATE, *KERNEL, *map(str, own))


def _real(path: PurePath | str) -> Path:
    return Path(os.path.realpath(path))


def _problem(mount: Mount, kind: str, message: str) -> Problem:
    return Problem.at(mount.origin, f"{kind} {mount.host_path}", printable(message))
