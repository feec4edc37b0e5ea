"""A login is deleted once nothing can use it: no sandbox has it, and no template would give it to a new one.

Where a record or a template cannot be read, what might be its login stays.
"""

from contextlib import suppress

from airlock.host import files, layout
from airlock.host.files import Damaged
from airlock.host.owner import Owner
from airlock.host.state import logins, offers
from airlock.host.state.logins import Folder
from airlock.host.state.store import Record, Store
from airlock.library.backend import Failure


def sweep() -> None:
    """A record is stored before its folder is made, so the folders are listed first."""
    if not (folders := logins.folders()):
        return
    records = {paths.name: files.unless_damaged(Store(paths).find_record) for paths in layout.sandboxes()}
    used = {record.declared_login for record in records.values() if record}
    lost = {name for name, record in records.items() if not record}
    for folder in folders:
        may_be_used = bool(lost) if folder.kind == logins.TEMPLATE else folder.name in lost
        if folder in used or may_be_used or _is_offered(folder):
            folder.drop_strays()
        else:
            folder.remove()


def drop_former(record: Record) -> None:
    """That which a sandbox of the inventory had under another owner or agent."""
    for folder in logins.folders():
        if (folder.kind, folder.name) == (logins.SANDBOX, record.sandbox.name) and folder != record.declared_login:
            folder.remove()


def _is_offered(folder: Folder) -> bool:
    if folder.kind != logins.TEMPLATE:
        return False
    try:
        offer = offers.load(folder.name)
    except Damaged:
        return True
    with suppress(Failure):  # the account is gone
        user = Owner.with_uid(folder.uid)
        return folder == Folder.of(logins.TEMPLATE, folder.name, user, offer.login) and offer.admits(user)
    return False
