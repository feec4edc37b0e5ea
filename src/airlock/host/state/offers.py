"""Who may run each template. This is the part of its document that can be read without the policy code."""

import grp
import os
import pwd
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from airlock.host import files, layout
from airlock.host.owner import Owner
from airlock.library.backend import Failure
from airlock.library.codec import WrongShape, decode


@dataclass(frozen=True)
class Offer:
    name: str = ""
    users: tuple[str, ...] = ()  # accounts, and groups as %NAME
    max_sandboxes: int = 0
    command: str = ""  # its agent's
    key_variable: str = ""  # where a user may give the agent's key
    refused: str = ""  # why this host did not take the template's last change, and so runs it for nobody
    login: str = ""  # its agent, if that has a login that stays on the host
    key_parts: tuple[str, ...] = ()  # the variables that go with that one, as an AWS key's secret with its id

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.key_variable, *self.key_parts) if self.key_variable else ()

    def admits(self, user: Owner) -> bool:
        """Asked at each run, so that leaving a group counts at once."""
        groups = {group_id(name[1:]) for name in self.users if name.startswith("%")}
        with suppress(KeyError):
            account = pwd.getpwnam(user.name)
            return account.pw_uid in map(user_id, self.users) or bool(
                groups and groups & set(os.getgrouplist(user.name, account.pw_gid))
            )
        return False

    def sudo_users(self) -> list[str]:
        """As numbers, so that no name is ever part of a sudoers file."""
        return [found for name in self.users if (found := sudo_user(name))]


def user_id(name: str) -> int | None:
    with suppress(KeyError):
        return pwd.getpwnam(name).pw_uid
    return None


def group_id(name: str) -> int | None:
    with suppress(KeyError):
        return grp.getgrnam(name).gr_gid
    return None


def sudo_user(name: str) -> str:
    """Nothing for an account or group that this host does not have."""
    mark, number = ("%#", group_id(name[1:])) if name.startswith("%") else ("#", user_id(name))
    return "" if number is None else f"{mark}{number}"


def load(name: str) -> Offer:
    path = layout.template(name)
    try:
        return decode(Offer, (files.load(path, dict) or {}).get("offer", {}))
    except WrongShape as error:
        raise files.Damaged(path, str(error)) from None


def all_offers() -> list[Offer]:
    return [offer for name in layout.templates() if (offer := files.unless_damaged(partial(load, name)))]


def offered_to(user: Owner) -> list[Offer]:
    return [offer for offer in all_offers() if offer.admits(user)]


def require(name: str, user: Owner) -> Offer:
    """`name` is the user's text, and is never part of a path unless it is one of this host's templates."""
    offer = load(name) if name in layout.templates() else Offer()
    if not offer.admits(user):
        names = ", ".join(each.name for each in offered_to(user))
        cure = f"choose from {names}" if names else "ask the operator to list you under users in sandbox_templates"
        raise Failure(f"this host offers {user.name} no template {name!r}; {cure}")
    if offer.refused:
        raise Failure(f"site.yml could not apply the template {name}, so the operator must mend it:\n{offer.refused}")
    return offer
