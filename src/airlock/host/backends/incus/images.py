"""Prepared images on Incus: stopped instances with no network device, which are copied."""

import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING
from urllib.parse import quote

from airlock.host import files, layout
from airlock.host.backends.incus import config, id_ranges, unfinished
from airlock.host.backends.interface import Images, Machine
from airlock.library.backend import PROJECT, query

if TYPE_CHECKING:
    from airlock.host.backends.incus.backend import Incus

_PROTECTED = "security.protection.delete"
_IDLE = {"raw.lxc": "lxc.init.cmd = /bin/sleep 600"}


class IncusImages(Images):
    def __init__(self, incus: "Incus") -> None:
        self._incus = incus

    def instances(self) -> list[str]:
        listed = (url.partition("?")[0].rpartition("/")[2] for url in query(f"/instances?project={PROJECT}") or ())
        return sorted({*listed, *unfinished.names()})

    def local_digest(self, image: str) -> str:
        alias = image.removeprefix("local:")
        found = None if ":" in alias else query(f"/images/aliases/{quote(alias)}?project={PROJECT}")
        return str(found["target"]) if found and re.fullmatch("[0-9a-f]{64}", found["target"]) else ""

    def is_protected(self, name: str) -> bool:
        found = query(_path(name))
        return bool(found) and found["config"].get(_PROTECTED) == "true"

    def keep(self, builder: str, name: str) -> None:
        # At each copy's first start, templates would write /etc/hosts and the like over what was prepared.
        metadata = query(_path(builder, "/metadata"))
        if metadata.get("templates"):
            query(_path(builder, "/metadata"), "PUT", metadata | {"templates": {}})
        self._shelve(builder, {})
        self._rename(builder, name)

    def copy(self, image: str, machine: Machine) -> None:
        self._incus.require_possible(machine)
        self._copy(image, machine.name, config.definition(machine), machine.virtual)

    def make_spare(self, image: str, draft: str, name: str) -> None:
        """A container's first start may have to give each file a new owner. None of the guest's services runs in it."""
        source = query(_path(image))
        is_container = source["type"] == "container"
        self._copy(image, draft, config.shelved(source, _IDLE if is_container else {}), not is_container)
        if is_container:
            query(_path(draft, "/state"), "PUT", {"action": "start"})
            query(_path(draft, "/state"), "PUT", {"action": "stop", "force": True})
            self._shelve(draft, {})
        with _renaming_a_spare():
            self._incus.delete(name)  # what a power cut left of the last one
            self._rename(draft, name)

    def take(self, spare: str, machine: Machine) -> bool:
        self._incus.require_possible(machine)
        with _renaming_a_spare():
            if not self._incus.power(spare):
                return False
            self._rename(spare, machine.name)
        return True

    def _copy(self, source: str, name: str, definition: config.Instance, virtual: bool) -> None:
        """Incus fills in from the source whatever `definition` leaves out."""
        settings = {**definition["config"], _PROTECTED: ""}
        origin = {"type": "copy", "source": source, "instance_only": True}
        kind = "virtual-machine" if virtual else "container"
        body = {**definition, "config": settings, "name": name, "type": kind, "source": origin}
        target = f"&target={quote(member)}" if (member := self._incus.member()) else ""
        with unfinished.changing(name), id_ranges.choosing():
            query(f"/instances?project={PROJECT}{target}", "POST", body)

    def _shelve(self, name: str, more: dict[str, str]) -> None:
        instance = query(_path(name))
        query(_path(name), "PUT", config.with_definition(instance, config.shelved(instance, more)))

    def _rename(self, name: str, new_name: str) -> None:
        with unfinished.changing(name, new_name):
            query(_path(name), "POST", {"name": new_name})


def _renaming_a_spare() -> AbstractContextManager[object]:
    """Incus would begin two renames of one instance."""
    return files.locked(layout.RUN / ".take-spare.lock")


def _path(name: str, part: str = "") -> str:
    return f"/instances/{name}{part}?project={PROJECT}"
