"""The Incus backend, through the daemon's API and the `incus` client."""

import functools
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airlock.host import files, layout
from airlock.host.backends.incus import config, id_ranges, leftovers, unfinished
from airlock.host.backends.incus.config import HASH, MANAGED, Instance
from airlock.host.backends.interface import Backend, Degraded, Drift, HealthChecks, Images, Machine, Power, Snapshot
from airlock.library.backend import (
    POOL,
    PROJECT,
    Failure,
    call,
    incus_folder,
    members_without_pool,
    pool_folder,
    proxy_variables,
    query,
)

if TYPE_CHECKING:
    from airlock.host.backends.incus.pool import Pool

_CLIENT = ("incus", "--project", PROJECT)
_POOLS_WITH_QUOTAS = ("btrfs", "zfs", "lvm", "lvmcluster", "ceph")
_VIRTIOFSD = "/usr/libexec/virtiofsd"
_BOOT_SECONDS = 600
_CLEAR_UP_SECONDS = 20
_IDS_PER_GUEST = 65536


class Incus(Backend):
    runs_as_owner = False

    @property
    def images(self) -> Images:
        from airlock.host.backends.incus.images import IncusImages  # not at the top, since `airlock exec` would wait

        return IncusImages(self)

    def health_checks(self) -> HealthChecks:
        from airlock.host.backends.incus.confinement import CHECKS

        return {"Incus": self._check_version, "pool": self._check_pool, "id ranges": _check_id_ranges, **CHECKS}

    def power(self, name: str) -> Power | None:
        if unfinished.is_marked(name) or not (instance := self._find(name)):
            return None
        return {"Stopped": Power.STOPPED, "Frozen": Power.FROZEN}.get(instance["status"], Power.RUNNING)

    def image_digest(self, image: str, virtual: bool) -> tuple[str, str]:
        info = call(*_CLIENT, "image", "info", *(["--vm"] if virtual else []), "--", image, env=proxy_variables())
        digest = re.findall(r"\b[0-9a-f]{64}\b", info)[0]
        remote, colon, _ = image.rpartition(":")
        return digest, f"{remote}{colon}{digest}"

    def enforces_disk_size(self) -> bool:
        """Setting a quota takes the machine's real root, which a host that is itself a container lacks."""
        is_nested = Path("/proc/self/uid_map").read_text().split()[2] != "4294967295"
        return not is_nested and self._pool_driver in _POOLS_WITH_QUOTAS

    def making_room(self, name: str) -> AbstractContextManager[object]:
        return self._pool.lending(name) if self._pool else nullcontext()

    def is_full(self, name: str) -> bool:
        return bool(self._pool and self._pool.is_full(name))

    def tend_disks(self) -> None:
        if self._pool:
            self._pool.tend()

    def require_free(self, name: str) -> None:
        if (instance := self._look_up(name)) and not self._is_here(instance):
            raise Failure(
                f"the cluster member {instance['location']} holds the name {name}, and a cluster has one set of names;"
                " choose another, or remove it there"
            )

    def require_possible(self, machine: Machine) -> None:
        if machine.virtual and machine.uid is not None:
            self._require_mapped_mounts()

    def member(self) -> str:
        """Where a new instance must go in a cluster: here, beside its airlock. Nothing outside a cluster."""
        if not self._server["server_clustered"]:
            return ""
        self._require_pool()
        return str(self._server["server_name"])

    def create(self, machine: Machine) -> None:
        self.require_possible(machine)
        options = ["--no-profiles", "--quiet", *(["--vm"] if machine.virtual else [])]
        if member := self.member():
            options += ["--target", member]
        wanted = config.definition(machine)
        without_ids = {key: value for key, value in wanted["config"].items() if key not in id_ranges.SETTINGS}
        definition = json.dumps(wanted | {"config": without_ids})
        try:
            with leftovers.unpacking(machine.name, member), unfinished.changing(machine.name):
                self._change("create", *options, "--", machine.image, f"local:{machine.name}", stdin=definition)
        except Failure:
            self.require_free(machine.name)  # another member may have taken it this moment
            raise
        self.define(machine)  # as each start does, so one that is killed here never runs without its own range

    def drift(self, machine: Machine) -> list[Drift]:
        return config.drift(self._instance(machine.name), machine)

    def undeclared_devices(self, name: str) -> list[str]:
        return config.undeclared_devices(self._instance(name))

    def define(self, machine: Machine) -> None:
        if machine.virtual and machine.disks:
            self._require_mapped_mounts()
        if machine.uid is not None:
            _delegate_ids(machine)
        if config.drift(instance := self._instance(machine.name), machine):
            body = config.redefined(instance, machine)
            with self._writing(machine.name), id_ranges.changing(instance["config"], body["config"]):
                query(f"/instances/{machine.name}?project={PROJECT}", "PUT", body)

    def label(self, name: str, policy_hash: str) -> None:
        if self._instance(name)["config"].get(HASH) != policy_hash:
            with self._writing(name):
                query(f"/instances/{name}?project={PROJECT}", "PATCH", {"config": {HASH: policy_hash}})

    def start(self, name: str) -> None:
        instance = self._instance(name)
        virtual = instance["type"] == "virtual-machine"
        _detach_folders(name)  # it may have shut itself down
        with self.making_room(name), id_ranges.starting(instance["config"]):
            query(f"/instances/{name}/state?project={PROJECT}", "PUT", {"action": "start"})
        if virtual:
            self._await_agent(name)

    def _await_agent(self, name: str) -> None:
        """Guest root can keep it from starting, and must not hold up its own quarantine by that."""
        started = time.monotonic()
        while self.run(name, ["true"]).status:
            if layout.SandboxPaths(name).quarantine.exists():
                raise Failure("it was quarantined as it booted")
            if (waited := time.monotonic() - started) > _BOOT_SECONDS:
                raise Failure(
                    "the VM's Incus agent did not start; its image must boot by UEFI and load the agent."
                    f" `less /var/log/incus/{PROJECT}_{name}/console.log` shows how far it got"
                )
            time.sleep(min(1 + waited / 10, 5))  # on a slow host, asking takes the time that the guest needs

    def stop(self, name: str, force: bool = False) -> None:
        """The guest gets time to shut down, but no say in it."""
        if not force and self.power(name) is Power.RUNNING:
            with suppress(Failure), self._writing(name):
                self._change("stop", "--timeout", "20", f"local:{name}")
        if self.power(name) in (Power.RUNNING, Power.FROZEN):
            try:
                with self._writing(name):
                    self._change("stop", "--force", f"local:{name}")
            except Failure:
                if not self._ends_by_itself(name):
                    raise
        _detach_folders(name)

    def freeze(self, name: str) -> None:
        self._change("pause", f"local:{name}")

    def thaw(self, name: str) -> None:
        self._change("start", f"local:{name}")

    def settle(self, name: str) -> None:
        """Incus goes on with a copy or a start whose caller is gone, and refuses every other change meanwhile."""
        for operation in (query(f"/operations?recursion=1&project={PROJECT}") or {}).get("running", ()):
            urls = (operation["resources"] or {}).get("instances", ())
            if operation["class"] == "task" and f"/1.0/instances/{name}" in (url.partition("?")[0] for url in urls):
                with suppress(Failure):
                    query(f"/operations/{operation['id']}/wait?timeout={_BOOT_SECONDS}")

    def flush(self, name: str) -> None:
        if self._instance(name)["type"] == "virtual-machine":
            super().flush(name)
        unfinished.flush(name)

    def delete(self, name: str) -> None:
        self.settle(unfinished.former_name(name))
        if unfinished.is_marked(name):
            leftovers.clear(name, self.member())
        elif self.power(name):
            with self._writing(name), unfinished.changing(name):
                self._change("delete", "--force", f"local:{name}")

    def snapshots(self, name: str) -> list[Snapshot]:
        found = query(f"/instances/{name}/snapshots?recursion=1&project={PROJECT}") or []
        return [Snapshot(snapshot["name"], snapshot["created_at"]) for snapshot in found]

    def take_snapshot(self, name: str, snapshot: str) -> None:
        with self._writing(name):
            self._change("snapshot", "create", f"local:{name}", snapshot)

    def restore_snapshot(self, name: str, snapshot: str) -> None:
        taken = query(f"/instances/{name}/snapshots/{snapshot}?project={PROJECT}") or {}
        with self._writing(name), id_ranges.changing(self._instance(name)["config"], taken.get("config", {})):
            self._change("snapshot", "restore", f"local:{name}", snapshot)

    def delete_snapshot(self, name: str, snapshot: str) -> None:
        with self._writing(name):
            self._change("snapshot", "delete", f"local:{name}", snapshot)

    def command(
        self, name: str, argv: Sequence[str], env: Mapping[str, str], user: int, cwd: str, piped: bool = False
    ) -> list[str]:
        variables = [f"--env={key}={value}" for key, value in env.items()]
        identity = [f"--user={user}", f"--group={user}", f"--cwd={cwd}"]
        return [*_CLIENT, "exec", f"local:{name}", *identity, *variables, "--", *argv]

    def console_command(self, name: str) -> list[str]:
        return [*_CLIENT, "console", f"local:{name}"]

    def _ends_by_itself(self, name: str) -> bool:
        """Incus refuses to kill a guest that has just ended by itself, and takes a moment to clear up after it."""
        deadline = time.monotonic() + _CLEAR_UP_SECONDS
        while self.power(name) in (Power.RUNNING, Power.FROZEN):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        return True

    def _check_version(self) -> str:
        version: str = self._server["server_version"]
        if int(version.split(".")[0]) < 6:
            raise Failure(f"{version} is too old; install 6.0 or later")
        return version

    def _check_pool(self) -> str:
        from airlock.host.backends.incus.pool import check_space

        space = check_space(self._pool_driver)
        if not self.enforces_disk_size():
            raise Degraded("no quotas, so a guest can fill it; use btrfs, zfs or lvm on a host that is not a container")
        return "; ".join(["enforces disk sizes", space, *([self._pool.check()] if self._pool else [])])

    def _writing(self, name: str) -> AbstractContextManager[object]:
        return self._pool.changing(name) if self._pool else nullcontext()

    def _change(self, *arguments: str, stdin: str = "") -> None:
        call(*_CLIENT, *arguments, stdin=stdin, timeout=3600, env=proxy_variables())

    def _instance(self, name: str) -> Instance:
        if instance := self._find(name):
            return instance
        self.require_free(name)
        raise Failure(f"the instance {name} is gone; run site.yml to create it again")

    def _find(self, name: str) -> Instance | None:
        """Another member's instance is not this host's to see, start or delete."""
        instance = self._look_up(name)
        if instance is None or not self._is_here(instance):
            return None
        if instance["config"].get(MANAGED) != "true":
            raise Failure(f"Airlock did not create the instance {name} and will not change it; choose another name")
        return instance

    def _look_up(self, name: str) -> Instance | None:
        instance: Instance | None = query(f"/instances/{name}?project={PROJECT}")
        return instance

    def _is_here(self, instance: Instance) -> bool:
        return instance["location"] in ("none", "") or instance["location"] == self._server["server_name"]

    def _require_pool(self) -> None:
        if lacking := members_without_pool():
            raise Failure(f"the cluster's pool {POOL} awaits {', '.join(lacking)}; run the role incus on every member")

    @functools.cached_property
    def _server(self) -> Mapping[str, Any]:
        return dict(query("")["environment"])

    @functools.cached_property
    def _pool(self) -> "Pool | None":
        """Only btrfs can change a running guest's limits either way."""
        from airlock.host.backends.incus import pool  # not at the top, since `airlock exec` would wait

        has_quotas = pool_folder().exists() and self.enforces_disk_size()
        return pool.Pool() if has_quotas and self._pool_driver == "btrfs" else None

    @functools.cached_property
    def _pool_driver(self) -> str:
        return str(query(f"/storage-pools/{POOL}")["driver"])

    def _require_mapped_mounts(self) -> None:
        """Without id mapping, guest root would write the owner's folder as host root."""
        version = tuple(map(int, re.findall(r"\d+", self._server["server_version"])))
        with suppress(Failure):
            new_enough = (6, 0, 4) <= version < (6, 1) or version >= (6, 11)
            if new_enough and "--translate-uid" in call(_VIRTIOFSD, "--help"):
                return
        raise Failure(
            "mounts in a VM need Incus 6.0.4 and a virtiofsd with --translate-uid, as on Debian 13; "
            "use type: container, or no mounts"
        )


def _detach_folders(name: str) -> None:
    """Of a stopped VM. Incus fails to unmount a folder that has mounts below it, and then refuses the next start."""
    for folder in (incus_folder() / "devices" / f"{PROJECT}_{name}").glob("disk.*"):
        with suppress(Failure):  # it was detached before
            call("umount", "--lazy", str(folder))


def _delegate_ids(machine: Machine) -> None:
    """Let root map the owner's two ids into a guest."""
    for path, number in ((Path("/etc/subuid"), machine.uid), (Path("/etc/subgid"), machine.gid)):
        with files.locked(layout.RUN / ".subids.lock"):
            lines = path.read_text().splitlines()
            if f"root:{number}:1" not in lines:
                files.write(path, "\n".join([*lines, f"root:{number}:1", ""]), 0o644)


def _check_id_ranges() -> str:
    counts = (re.findall(r"(?m)^root:\d+:(\d+)$", Path(f"/etc/sub{kind}id").read_text()) for kind in "ug")
    room = min(max(map(int, found), default=0) for found in counts) // _IDS_PER_GUEST - 1
    if room <= len(layout.sandboxes()) + 2 * len(list(layout.images().glob("*.json"))):  # each may have a spare
        raise Failure("no room for another container; widen root's range in /etc/subuid and /etc/subgid")
    return f"room for {room:,} containers"
