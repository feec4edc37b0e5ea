"""What the members of an Incus cluster share: one project, one pool, and one set of names."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from .incus_api import POOL, PROJECT, query
from .process import Failure

_TURN = "airlock-preparing"
_PATIENCE = 900


def this_member() -> str:
    """Its name in the cluster, or "" for a server that stands alone."""
    return str(query("/cluster")["server_name"])


def members_without_pool() -> list[str]:
    """Incus makes a pool only once every member has said where its part goes."""
    pool = query(f"/storage-pools/{POOL}")
    members = {member["server_name"] for member in query("/cluster/members?recursion=1")}
    return sorted(members - set(pool["locations"] if pool else ()))


@contextmanager
def turn(member: str) -> Iterator[None]:
    """Two members that make a pool at once wait for each other for ever. The caller holds this host's own lock.

    The token is an empty profile, since the cluster's database lets only one of a name be made.
    """
    path = f"/profiles/{_TURN}?project={PROJECT}"
    deadline = time.monotonic() + _PATIENCE
    while (holder := _claim(path, member)) != member:
        if time.monotonic() > deadline:
            raise Failure(
                f"the cluster member {holder} is still preparing Incus, or was interrupted; run site.yml against it,"
                f" or if it is gone, run `incus profile delete --project {PROJECT} {_TURN}`"
            )
        time.sleep(0.5)
    try:
        yield
    finally:
        query(path, "DELETE")


def create_once(collection: str, body: object, path: str) -> None:
    """Another member that gets there first is no failure."""
    try:
        query(collection, "POST", body)
    except Failure:
        if not query(path):
            raise


def _claim(path: str, member: str) -> str | None:
    """Who has the turn now. A member finds its own name there after a run that was killed, and goes on."""
    if not query(path):
        create_once(f"/profiles?project={PROJECT}", {"name": _TURN, "description": member}, path)
    token = query(path)
    return str(token["description"]) if token else None
